/*
 * test_store_damage.c: whichever bit of the file is flipped, a report is right, or says that it is not; the
 * store goes on; and `verify` agrees.
 *
 * KVMSTAT_FLIPS asks for more flips than the quick run has, and KVMSTAT_FIRST_FLIP for other ones.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/store/sqlite/db.h"
#include "tests/unit/store_fixture.h"

#define HOSTS 36
#define MINUTES 4
#define QUANTUM_NS (30 * NS_PER_S)

static const struct asking {
	const char *group_by, *host, *vm;
	uint64_t quantum_ns, from_minute;
} askings[] = {
	{ "host_group,label:kernel,ev_name" },
	{ "host,label:rack" },
	{ "vm,vm_id", .quantum_ns = NS_PER_MINUTE },
	{ "vm", .host = "hv17" },
	{ "vm_label:project" },
	{ "host", .host = "hv3", .quantum_ns = QUANTUM_NS, .from_minute = 2 },
	{ "host", .vm = "id-2", .quantum_ns = QUANTUM_NS, .from_minute = 2 },
	{ "ev_name", .quantum_ns = QUANTUM_NS },
	{ "ev_name", .quantum_ns = QUANTUM_NS, .from_minute = 2 },
};

/* The text of each report; NULL if it failed or says that the store is damaged. */
struct answers {
	const char *texts[ARRAY_SIZE(askings)];
};

static const char *ask(struct store *store, const struct asking *asking, struct arena *arena)
{
	struct query query = { { .since = { INSTANT_AT, EPOCH_NS + asking->from_minute * NS_PER_MINUTE },
				 .until = { INSTANT_AT, EPOCH_NS + NS_PER_DAY } },
			       { .quantum_ns = asking->quantum_ns } };
	struct report *report;
	const char *kept;
	size_t size_bytes;
	char *text;
	FILE *out;

	assert_ok(option_list(&query.shape.group_by, asking->group_by, arena, &err));
	assert_ok(option_list(&query.shape.fields, "+p50_t", arena, &err));
	query.selection.hosts = asking->host ? strings_of(asking->host, arena) : (struct strings){ 0 };
	query.selection.vms = asking->vm ? strings_of(asking->vm, arena) : (struct strings){ 0 };
	if (store_report(store, &query, EPOCH_NS + NS_PER_DAY, 0, &report, &err) < 0)
		return NULL;
	out = open_memstream(&text, &size_bytes);
	table_print_csv(out, report_table(report));
	fprintf(out, "%" PRIu64 " of %" PRIu64 " hosts, %" PRIu64 " missing\n",
		report_coverage(report)->hosts_reporting, report_coverage(report)->hosts_known,
		report_coverage(report)->missing_quanta);
	for (size_t i = 0; i < report_notes(report)->count; i++)
		fputs(report_notes(report)->items[i], out);
	fclose(out);
	kept = strstr(text, "is damaged") ? NULL : arena_strdup(arena, text);
	free(text);
	report_free(report);
	return kept;
}

static struct answers ask_all(const char *folder, struct arena *arena)
{
	struct answers answers = { 0 };
	struct store *store;

	if (store_open(&store, &(struct store_config){ folder }, STORE_READ, &err) < 0)
		return answers;
	for (size_t i = 0; i < ARRAY_SIZE(askings); i++)
		answers.texts[i] = ask(store, &askings[i], arena);
	store_close(store);
	return answers;
}

/* Two quanta of each host. They are the same at every call. */
static int put_minute(struct store *store, uint64_t minute, struct arena *arena)
{
	static const struct agent_status status = { "test", "" };
	struct summary *summaries = ARENA_NEW(arena, struct summary, 2 * HOSTS);
	struct arrival batch[2 * HOSTS];
	uint64_t seed = minute;

	for (unsigned i = 0; i < 2 * HOSTS; i++) {
		unsigned host = i % HOSTS, sequence = 2 * minute + i / HOSTS;

		summaries[i] = (struct summary){ arena_printf(arena, "hv%u", host),
						 host % 5 ? "prod" : "test",
						 .run = 7,
						 .sequence = sequence + 1,
						 .start_ns = EPOCH_NS + sequence * QUANTUM_NS,
						 .length_ns = QUANTUM_NS };
		labels_set(&summaries[i].labels, "kernel", host % 2 ? "6.1" : "6.12", arena);
		labels_set(&summaries[i].labels, "rack", host % 3 ? "left" : "right", arena);
		random_contents(&summaries[i], &seed, 20, 10, arena);
		labels_set((struct labels *)&summaries[i].vms->labels, "project", host % 7 ? "a" : "b",
			   arena);
		batch[i] = (struct arrival){ &summaries[i], ARRIVAL_LIVE, &status };
	}
	return store_put(store, batch, ARRAY_SIZE(batch), EPOCH_NS + (minute + 1) * NS_PER_MINUTE, &err);
}

/* Drops the quanta of the oldest minute, at each detail, if it starts then. */
static int expire_minute(struct store *store, uint64_t since_ns)
{
	int ret = 0;

	for (enum detail detail = 0; detail < DETAIL_COUNT && ret >= 0; detail++) {
		const struct level level = { detail, PERIOD_QUANTUM };
		struct batch batch;

		while ((ret = store->backend->oldest(store, level, &batch, &err)) > 0 &&
		       batch.since_ns == since_ns &&
		       (ret = store->backend->drop(store, level, &batch, &err)) >= 0)
			continue;
	}
	return MIN(ret, 0);
}

/* As `serve` would: a step that fails is tried again, after the repair that it has asked for. */
#define RETRIED(store, step)                                            \
	({                                                              \
		int result = -1;                                        \
		for (int tries = 0; tries < 4 && result < 0; tries++) { \
			db_of(store)->repair_retry_ns = 0;              \
			if (tries)                                      \
				store_compact(store, EPOCH_NS, &err);   \
			result = (step);                                \
		}                                                       \
		result;                                                 \
	})

/* A resend, a new minute, rolling up to days, and expiry. Returns false if the store is stuck. */
static bool go_on(const char *folder, struct arena *arena)
{
	struct store *store;
	bool went_on;

	if (store_open(&store, &(struct store_config){ folder }, STORE_WRITE, &err) < 0)
		return false;
	went_on = RETRIED(store, put_minute(store, MINUTES - 1, arena)) >= 0 &&
		  RETRIED(store, put_minute(store, MINUTES, arena)) >= 0 &&
		  RETRIED(store, store_compact(store, EPOCH_NS + 2 * NS_PER_DAY, &err)) >= 0 &&
		  RETRIED(store, expire_minute(store, EPOCH_NS + NS_PER_MINUTE)) >= 0;
	store_close(store);
	return went_on;
}

static void keep_fault(void *context, const char *fault)
{
	error_format(&err, "%s", fault);
}

static bool passes_verify(const char *folder)
{
	struct verification verification = { keep_fault };
	struct store *store;
	int ret = store_open(&store, &(struct store_config){ folder }, STORE_READ, &err);

	if (ret < 0)
		return false;
	ret = store_verify(store, &verification, &err);
	store_close(store);
	return ret >= 0 && !verification.faults;
}

/* So many gaps that most of its timeline is kept apart from its row. */
static void put_gappy_host(struct store *store, struct arena *arena)
{
	for (uint64_t seed = 0, i = 0; i < 100; i++) {
		struct summary summary = { "gappy",
					   "prod",
					   .run = 9,
					   .sequence = 2 * i + 1,
					   .start_ns = EPOCH_NS + 2 * i * NS_PER_S,
					   .length_ns = NS_PER_S };

		random_contents(&summary, &seed, 20, 10, arena);
		assert_ok(
			store_put(store, &(struct arrival){ &summary, ARRIVAL_HISTORY }, 1, EPOCH_NS, &err));
	}
}

/* The file of a store that has levels that are rolled up, pending and expired. */
static struct bytes make_file(struct arena *arena)
{
	struct scratch scratch = scratch_open();
	struct stat status;
	uint8_t *data;
	int fd;

	put_gappy_host(scratch.store, arena);
	for (uint64_t minute = 0; minute < MINUTES; minute++) {
		assert_ok(store_compact(scratch.store, EPOCH_NS + minute * NS_PER_MINUTE, &err));
		assert_ok(put_minute(scratch.store, minute, arena));
	}
	assert_ok(expire_minute(scratch.store, EPOCH_NS));
	store_close(scratch.store);
	scratch.store = NULL;
	fd = open(arena_printf(arena, "%s/" DB_FILE, scratch.folder), O_RDONLY);
	assert_int_equal(fstat(fd, &status), 0);
	assert_int_equal(read(fd, data = arena_alloc(arena, status.st_size), status.st_size), status.st_size);
	close(fd);
	scratch_close(&scratch);
	return (struct bytes){ data, status.st_size };
}

/* Most of a small file is unused. So this takes a page, and then its header or a byte that is in use. */
static size_t choose_bit(struct bytes file, uint64_t seed)
{
	for (;;) {
		size_t page = random_below(&seed, file.size / DB_PAGE_BYTES) * DB_PAGE_BYTES;

		if (!random_below(&seed, 8))
			return 8 * page + random_below(&seed, 8 * 24);
		for (int tries = 0; tries < 300; tries++) {
			size_t at = page + random_below(&seed, DB_PAGE_BYTES - 1);

			if (file.data[at] || file.data[at + 1])
				return 8 * at + random_below(&seed, 8);
		}
	}
}

static struct scratch lay_out(struct bytes file, size_t flipped_bit, struct arena *arena)
{
	struct scratch scratch = { "/dev/shm/kvmstat-store-XXXXXX" };
	int fd = open(arena_printf(arena, "%s/" DB_FILE, mkdtemp(scratch.folder)), O_WRONLY | O_CREAT, 0600);

	assert_int_equal(write(fd, file.data, file.size), file.size);
	if (flipped_bit != SIZE_MAX)
		assert_int_equal(pwrite(fd, &(uint8_t){ file.data[flipped_bit / 8] ^ 1 << flipped_bit % 8 },
					1, flipped_bit / 8),
				 1);
	close(fd);
	return scratch;
}

/* Returns how many of them told of damage. */
static unsigned check_answers(struct answers got, struct answers right, uint64_t flip, const char *when)
{
	unsigned told = 0;

	for (size_t i = 0; i < ARRAY_SIZE(askings); i++) {
		assert_non_null(right.texts[i]);
		told += !got.texts[i];
		if (got.texts[i] && strcmp(got.texts[i], right.texts[i]))
			fail_msg("flip %" PRIu64 ", %s: report %zu is wrong, with no note:\n%s", flip, when,
				 i, got.texts[i]);
	}
	return told;
}

static bool salvage(const char *from, struct scratch *to)
{
	struct store *store;
	int ret = store_open(&store, &(struct store_config){ from }, STORE_READ, &err);

	assert_non_null(mkdtemp(to->folder));
	if (ret < 0)
		return false;
	ret = store_salvage(store, to->folder, &err);
	store_close(store);
	if (ret >= 0)
		ret = store_open(&to->store, &(struct store_config){ to->folder }, STORE_WRITE, &err);
	return ret >= 0 && store_accept_damage(to->store, &err) >= 0;
}

static void no_flipped_bit_gives_a_wrong_report_without_a_note(void **state)
{
	const uint64_t flips = number_from_environment("KVMSTAT_FLIPS", 60);
	const uint64_t first = number_from_environment("KVMSTAT_FIRST_FLIP", 0);
	uint64_t told = 0, stuck = 0, unsaved = 0;
	struct arena lasting = { 0 }, arena = { 0 };
	const struct bytes file = make_file(&lasting);
	struct scratch clean = lay_out(file, SIZE_MAX, &lasting);
	struct answers before = ask_all(clean.folder, &lasting), after;

	assert_true(passes_verify(clean.folder) && go_on(clean.folder, &lasting) &&
		    passes_verify(clean.folder));
	after = ask_all(clean.folder, &lasting);
	scratch_close(&clean);
	for (uint64_t flip = first; flip < first + flips; flip++, arena_reset(&arena)) {
		size_t bit = choose_bit(file, flip);
		struct scratch damaged = lay_out(file, bit, &arena),
			       saved = { "/dev/shm/kvmstat-store-XXXXXX" };
		bool is_told = check_answers(ask_all(damaged.folder, &arena), before, flip, "at once");

		told += is_told;
		if (is_told && passes_verify(damaged.folder))
			fail_msg("flip %" PRIu64 ": a report tells of damage, and verify finds none", flip);
		if (!salvage(damaged.folder, &saved)) {
			/* The first pages hold the schema and the identity of the store. */
			assert_in_range(bit / 8 / DB_PAGE_BYTES, 0, 2);
			unsaved++;
		} else if (!passes_verify(saved.folder)) {
			fail_msg("flip %" PRIu64 ": what was salvaged is not sound: %s", flip, err.message);
		} else {
			check_answers(ask_all(saved.folder, &arena), before, flip, "salvaged");
		}
		if (go_on(damaged.folder, &arena)) {
			check_answers(ask_all(damaged.folder, &arena), after, flip, "later");
		} else {
			if (passes_verify(damaged.folder))
				fail_msg("flip %" PRIu64 ": verify finds no fault, but: %s", flip,
					 err.message);
			stuck++;
		}
		scratch_close(&damaged);
		scratch_close(&saved);
	}
	print_message("of %" PRIu64 " flips, %" PRIu64 " showed in a report, %" PRIu64
		      " stopped the store and %" PRIu64 " could not be salvaged\n",
		      flips, told, stuck, unsaved);
	/* Only a broken page of the schema or of the blocks stops it, and choose_bit favours headers. */
	assert_true(flips < 50 || (told > flips / 10 && stuck <= flips / 15));
	arena_release(&arena);
	arena_release(&lasting);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_flipped_bit_gives_a_wrong_report_without_a_note),
	};

	setenv("TZ", "UTC", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
