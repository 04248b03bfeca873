/* test_store_lapse.c: a host whose labels and runs keep changing, and what is left once its data is gone. */
#include "aggregator/store/sqlite/db.h"
#include "aggregator/store/upkeep.h"
#include "tests/unit/store_fixture.h"

#define QUANTA 1500
#define NOW_NS (EPOCH_NS + QUANTA * NS_PER_MINUTE)

static struct arena arena;

static struct summary quantum_of(const char *host, uint64_t number, uint64_t run, uint64_t label)
{
	struct summary summary = { host,
				   "prod",
				   .run = run,
				   .sequence = 1 + number,
				   .start_ns = EPOCH_NS + number * NS_PER_MINUTE,
				   .length_ns = NS_PER_MINUTE,
				   .measured_ns = NS_PER_MINUTE,
				   .events = 1 };

	labels_set(&summary.labels, "load", arena_printf(&arena, "%d", (int)label), &arena);
	return summary;
}

/* Returns whether it was new. */
static bool put(struct store *store, struct summary summary, uint64_t now_ns)
{
	struct arrival arrival = { &summary, ARRIVAL_BACKLOG };

	assert_ok(store_put(store, &arrival, 1, now_ns, &err));
	return arrival.is_new;
}

static int64_t ask(struct store *store, const char *sql)
{
	int64_t number = db_number(db_of(store), 0, sql);

	assert_ok(db_take_failure(db_of(store), &err));
	return number;
}

static struct coverage coverage_of(struct store *store, uint64_t first, uint64_t end, uint64_t now_ns)
{
	struct query query = { .selection = { .since = { INSTANT_AT, EPOCH_NS + first * NS_PER_MINUTE },
					      .until = { INSTANT_AT, EPOCH_NS + end * NS_PER_MINUTE } } };
	struct coverage coverage;
	struct report *report;

	assert_ok(store_report(store, &query, now_ns, 0, &report, &err));
	coverage = *report_coverage(report);
	report_free(report);
	return coverage;
}

static void a_long_history_leaves_the_row_and_still_counts_exactly(void **state)
{
	struct scratch scratch = scratch_open();
	static struct summary summaries[QUANTA];
	static bool stored[QUANTA];
	uint64_t seed = 15, run = 1, label = 0, missing = 0;
	struct host *hosts;
	size_t count;

	for (size_t i = 0; i < QUANTA; i++) {
		run += !random_below(&seed, 5);
		label += random_below(&seed, 2);
		summaries[i] = quantum_of("hv1", i, run, label);
	}
	/* Mostly in order. Some are late, some are resent, perhaps with another date, and some never come. */
	for (size_t i = 0; i < QUANTA; i++) {
		struct summary resent;
		struct arrival batch[2] = { { &summaries[i], ARRIVAL_BACKLOG },
					    { &resent, ARRIVAL_BACKLOG } };
		size_t earlier = random_below(&seed, i + 1);

		if (i && i + 1 < QUANTA && !random_below(&seed, 4))
			continue;
		stored[i] = true;
		resent = summaries[earlier];
		resent.start_ns += stored[earlier] * random_below(&seed, 2) * 100 * NS_PER_MINUTE;
		count = 1 + !random_below(&seed, 3);
		assert_ok(store_put(scratch.store, batch, count, NOW_NS, &err));
		assert_true(batch[0].is_new);
		assert_int_equal(batch[1].is_new, count == 2 && !stored[earlier]);
		stored[earlier] |= count == 2;
	}
	assert_in_range(ask(scratch.store, "SELECT max(length(spans) + length(seen)) FROM hosts"), 1,
			64 * 80);
	for (int i = 0; i < 200; i++) {
		uint64_t first = random_below(&seed, QUANTA), end = first + 1 + random_sized(&seed, 10),
			 lacking = 0;

		for (size_t j = first; j < MIN(end, QUANTA); j++)
			lacking += !stored[j];
		assert_int_equal(coverage_of(scratch.store, first, end, NOW_NS).missing_quanta, lacking);
	}
	for (size_t i = 0; i < QUANTA; i++)
		missing += !stored[i];
	assert_ok(store_hosts(scratch.store, &arena, &hosts, &count, &err));
	assert_int_equal(hosts->missing_quanta, missing);
	scratch_close(&scratch);
	arena_release(&arena);
}

static void keep_up(struct upkeep *upkeep, uint64_t now_ns)
{
	/* Each level is rolled up once the one before it has settled. */
	for (int minute = 0; minute < 4; minute++, now_ns += NS_PER_MINUTE)
		for (bool more = true; more;)
			assert_ok(upkeep_step(upkeep, (struct clock_reading){ now_ns, now_ns }, &more, &err));
}

static void all_that_described_expired_data_is_freed(void **state)
{
	const struct retention retention = { NS_PER_HOUR, NS_PER_HOUR, NS_PER_DAY, 10 * NS_PER_DAY };
	const uint64_t later = 20 * 1440, later_ns = EPOCH_NS + (later + 1) * NS_PER_MINUTE;
	struct scratch scratch = scratch_open();
	struct store *store = scratch.store, *writer;
	struct upkeep upkeep;

	assert_ok(store_open(&writer, &(struct store_config){ scratch.folder }, STORE_WRITE, &err));
	for (uint64_t i = 0; i < 200; i++) {
		put(writer, quantum_of("hv1", i, 1 + i, i), NOW_NS);
		put(writer, quantum_of(arena_printf(&arena, "gone%d", (int)i / 4), i, 1, 1000 + i), NOW_NS);
	}
	upkeep_init(&upkeep, store, &retention, (struct clock_reading){ NOW_NS, NOW_NS });

	/* Only the groups' rollups are left, and the summaries in them must not count again. */
	keep_up(&upkeep, EPOCH_NS + 5 * NS_PER_DAY);
	assert_int_equal(ask(store, "SELECT count(*) FROM rosters"), 0);
	assert_false(put(writer, quantum_of("hv1", 3, 4, 3), NOW_NS));
	assert_false(put(writer, quantum_of("gone0", 3, 1, 1003), NOW_NS));

	put(writer, quantum_of("hv1", later, 999, 0), later_ns);
	keep_up(&upkeep, later_ns);
	assert_int_equal(ask(store, "SELECT count(*) FROM hosts"), 1);
	assert_in_range(ask(store, "SELECT count(*) FROM profiles"), 2, 3);
	assert_int_equal(ask(store, "SELECT (SELECT count(*) FROM old_spans) + count(*) FROM old_seen"), 0);
	assert_in_range(ask(store, "SELECT length(spans) + length(seen) FROM hosts"), 1, 120);
	/* The gap before the host came back still counts, and those that have gone are no longer expected. */
	assert_int_equal(coverage_of(store, later - 60, later + 1, later_ns).missing_quanta, 60);
	assert_int_equal(coverage_of(store, later - 60, later + 1, later_ns).hosts_known, 1);

	/* The writer has known these names under ids that are now free. */
	assert_true(put(writer, quantum_of("new", later, 1, 77777), later_ns));
	assert_true(put(writer, quantum_of("gone0", later, 2, 1001), later_ns));
	assert_int_equal(coverage_of(store, later, later + 1, later_ns).hosts_reporting, 3);
	assert_int_equal(ask(store, "SELECT count(*) FROM hosts WHERE name IN ('new', 'gone0')"), 2);
	store_close(writer);
	scratch_close(&scratch);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_history_leaves_the_row_and_still_counts_exactly),
		cmocka_unit_test(all_that_described_expired_data_is_freed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
