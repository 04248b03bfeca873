/*
 * test_store_every_field.c: every field of a summary comes back from a store: raw, from each level, and after
 * an export and an import. With KVMSTAT_TEST_CLICKHOUSE=URL it runs on new databases of that server.
 */
#include <unistd.h>

#include "common/model/rollup.h"
#include "common/model/subset.h"
#include "tests/unit/every_field.h"
#include "tests/unit/store_fixture.h"

#define SUMMARIES 3
#define NOW_NS (EPOCH_NS + 2 * NS_PER_DAY)

struct world {
	struct arena arena;
	struct scratch scratch;
	struct summary made[SUMMARIES];
	struct strings seen;
};

static struct scratch open_either(struct arena *arena)
{
	static unsigned count;
	const char *server = getenv("KVMSTAT_TEST_CLICKHOUSE");
	struct scratch scratch = { "/tmp/kvmstat-store-XXXXXX" };
	struct store_config config = { mkdtemp(scratch.folder) };

	if (server)
		config.clickhouse_url =
			arena_printf(arena, "%s/every_field_%d_%u", server, getpid(), count++);
	assert_ok(store_open(&scratch.store, &config, STORE_CREATE, &err));
	return scratch;
}

static int make_world(void **state)
{
	struct world *world = *state = xcalloc(1, sizeof(*world));

	world->scratch = open_either(&world->arena);
	for (uint64_t i = 0; i < SUMMARIES; i++) {
		world->made[i] = every_field_summary(EPOCH_NS + i * 10 * NS_PER_S, i + 1, &world->arena);
		for (int again = 0; again < 2; again++) {
			struct arrival arrival = { &world->made[i], ARRIVAL_HISTORY };

			assert_ok(store_put(world->scratch.store, &arrival, 1, NOW_NS, &err));
			assert_int_equal(arrival.is_new, !again);
		}
	}
	return 0;
}

static int free_world(void **state)
{
	struct world *world = *state;

	scratch_close(&world->scratch);
	arena_release(&world->arena);
	free(world);
	return 0;
}

static int see(void *context, const struct summary *summary, struct error *why)
{
	struct world *world = context;

	strings_add(&world->seen, summary_text(summary, &world->arena), &world->arena);
	return 0;
}

/* Of all that has been seen since the last call, in any order. */
static const char *seen_text(struct world *world)
{
	struct strings seen = world->seen;

	world->seen = (struct strings){ 0 };
	if (seen.count)
		qsort(seen.items, seen.count, sizeof(*seen.items), compare_lines);
	return text_join(&world->arena, &seen, "\n\n");
}

/* A backend may hand out a period in several parts, so they are merged before they are compared. */
struct merger {
	struct rollup *rollup;
	struct arena *arena;
	bool keep_vms, has_started;
};

static int merge(void *context, const struct summary *summary, struct error *why)
{
	struct merger *merger = context;

	if (!merger->has_started)
		rollup_start(merger->rollup, summary_copy(summary, merger->arena), merger->keep_vms);
	merger->has_started = true;
	rollup_add(merger->rollup, summary);
	return 0;
}

static const char *merged_text(struct merger *merger)
{
	const char *text =
		merger->has_started ? summary_text(rollup_finish(merger->rollup), merger->arena) : "";

	rollup_free(merger->rollup);
	return text;
}

static void check_level(struct world *world, struct store *store, struct level level)
{
	struct merger stored = { rollup_new(), &world->arena, level.detail == DETAIL_VMS };
	struct merger expected = { rollup_new(), &world->arena, level.detail == DETAIL_VMS };
	const struct scan scan = { level,
				   EPOCH_NS,
				   EPOCH_NS + period_ns(MAX(level.period, PERIOD_MINUTE)),
				   &(struct selection){ 0 },
				   &scan_needs_all,
				   true,
				   merge,
				   &stored };

	for (size_t i = 0; i < SUMMARIES; i++) {
		struct summary summary = world->made[i];

		if (level.detail == DETAIL_GROUPS) {
			summary.host = "";
			summary.labels = level_group_labels(&summary.labels, &world->arena);
		}
		merge(&expected, &summary, &err);
	}
	assert_ok(store_begin_read(store, &err));
	assert_ok(store->backend->scan(store, &scan, &err));
	store_end_read(store);
	assert_string_equal(merged_text(&stored), merged_text(&expected));
}

static void check_levels(struct world *world, struct store *store, enum period finest)
{
	for (int rolled_up = 0; rolled_up < 2; rolled_up++) {
		for (int number = 0; number < LEVEL_COUNT; number++)
			if (level_of_number(number).period >= finest)
				check_level(world, store, level_of_number(number));
		assert_ok(store_compact(store, NOW_NS + NS_PER_DAY, &err));
	}
}

static const char *slow_text(struct world *world, struct store *store, const struct selection *selection,
			     uint64_t since_ns, uint64_t longer_than_ns)
{
	assert_ok(store_scan_slow_samples(store, selection, since_ns, NOW_NS, longer_than_ns, see, world,
					  &err));
	return seen_text(world);
}

static const char *slow_text_made(struct world *world, size_t first)
{
	for (size_t i = first; i < SUMMARIES; i++) {
		const struct summary slow = summary_of_slow_samples(&world->made[i], &world->arena);

		see(world, &slow, &err);
	}
	return seen_text(world);
}

static void every_level_is_the_rollup_of_what_was_put(void **state)
{
	struct world *world = *state;

	check_levels(world, world->scratch.store, PERIOD_QUANTUM);
}

static void slow_samples_are_selected_and_expire_on_their_own(void **state)
{
	struct world *world = *state;
	struct store *store = world->scratch.store;
	const struct selection any = { 0 }, other = { .hosts = strings_of("hv2", &world->arena) };
	const char *all = slow_text_made(world, 0), *later = slow_text_made(world, 1);
	int dropped;

	assert_string_equal(slow_text(world, store, &any, 0, 7 * NS_PER_S - 1), all);
	assert_string_equal(slow_text(world, store, &any, EPOCH_NS + 1, 0), later);
	assert_string_equal(slow_text(world, store, &any, 0, 7 * NS_PER_S), "");
	assert_string_equal(slow_text(world, store, &other, 0, 0), "");
	assert_int_equal(store->backend->drop_slow(store, NOW_NS - 1, &err), 0);
	do
		assert_ok(dropped = store->backend->drop_slow(store, NOW_NS, &err));
	while (dropped);
	assert_string_equal(slow_text(world, store, &any, 0, 0), "");
	check_levels(world, store, PERIOD_QUANTUM);
}

struct copier {
	struct world *world;
	struct store *to;
	struct line_reader *reader;
	size_t added;
};

static int import_line(void *context, const struct token *line, struct error *why)
{
	struct copier *copier = context;
	struct arrival arrival;

	assert_ok(line_read(copier->reader, line, &arrival, &copier->world->arena, &err));
	assert_ok(store_put(copier->to, &arrival, 1, NOW_NS, &err));
	copier->added += arrival.is_new;
	return 0;
}

/* Returns how many lines were new. */
static size_t export_and_import(struct world *world, struct store *to)
{
	struct copier copier = { world, to, line_reader_new() };
	struct json_tokenizer *tokenizer = json_tokenizer_new(import_line, &copier);

	export_into(world->scratch.store, tokenizer);
	json_tokenizer_free(tokenizer);
	line_reader_free(copier.reader);
	return copier.added;
}

static int see_quantum(void *world, const struct summary *summary, const struct provenance *provenance,
		       struct error *why)
{
	return provenance->only_slow_samples ? 0 : see(world, summary, why);
}

static void an_export_has_each_summary_whole_and_gives_an_equal_store(void **state)
{
	struct world *world = *state;
	struct scratch copy = open_either(&world->arena);
	const char *quanta, *slow = slow_text_made(world, 0);

	for (size_t i = 0; i < SUMMARIES; i++) {
		struct summary summary = world->made[i];

		summary.slow_sample_count = 0;
		see(world, &summary, &err);
	}
	quanta = seen_text(world);
	assert_int_equal(export_and_import(world, copy.store), 2 * SUMMARIES);
	assert_int_equal(export_and_import(world, copy.store), 0);
	assert_ok(
		store_export(copy.store, &(struct selection){ 0 }, 0, UINT64_MAX, see_quantum, world, &err));
	assert_string_equal(seen_text(world), quanta);
	assert_string_equal(slow_text(world, copy.store, &(struct selection){ 0 }, 0, 0), slow);
	check_levels(world, copy.store, PERIOD_QUANTUM);
	scratch_close(&copy);
}

/* ClickHouse drops a batch in steps, and offers none for two seconds between them. */
static void drop_quanta(struct store *store, struct arena *arena)
{
	size_t hole_count = 0;
	struct hole *holes;
	struct batch batch;

	for (int steps = 0; steps < 300 && !hole_count; steps++) {
		int found = store->backend->oldest(store, LEVEL_RAW, &batch, &err);

		assert_ok(found);
		if (found)
			assert_ok(store->backend->drop(store, LEVEL_RAW, &batch, &err));
		else
			usleep(100000);
		assert_ok(store_begin_read(store, &err));
		assert_ok(store->backend->holes(store, DETAIL_VMS, EPOCH_NS, EPOCH_NS + NS_PER_DAY, arena,
						&holes, &hole_count, &err));
		store_end_read(store);
	}
	assert_true(hole_count > 0);
}

static void an_export_of_rollups_gives_an_equal_store(void **state)
{
	struct world *world = *state;
	struct store *store = world->scratch.store;
	struct scratch copy = open_either(&world->arena);
	const char *slow = slow_text_made(world, 0);

	assert_ok(store_compact(store, NOW_NS + NS_PER_DAY, &err));
	drop_quanta(store, &world->arena);
	assert_int_equal(export_and_import(world, copy.store), 1 + SUMMARIES);
	assert_string_equal(slow_text(world, copy.store, &(struct selection){ 0 }, 0, 0), slow);
	check_levels(world, copy.store, PERIOD_MINUTE);
	scratch_close(&copy);
}

static void slow_samples_alone_make_no_host(void **state)
{
	struct world *world = *state;
	struct summary slow = summary_of_slow_samples(world->made, &world->arena);
	struct arrival arrival = { &slow, ARRIVAL_HISTORY,
				   .provenance = &(struct provenance){ .only_slow_samples = true } };
	struct host *hosts;
	size_t count;

	slow.host = "hv2";
	assert_ok(store_put(world->scratch.store, &arrival, 1, NOW_NS, &err));
	assert_true(arrival.is_new);
	assert_ok(store_hosts(world->scratch.store, &world->arena, &hosts, &count, &err));
	assert_int_equal(count, 1);
}

#define IN_WORLD(test) cmocka_unit_test_setup_teardown(test, make_world, free_world)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_WORLD(every_level_is_the_rollup_of_what_was_put),
		IN_WORLD(slow_samples_are_selected_and_expire_on_their_own),
		IN_WORLD(an_export_has_each_summary_whole_and_gives_an_equal_store),
		IN_WORLD(an_export_of_rollups_gives_an_equal_store),
		IN_WORLD(slow_samples_alone_make_no_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
