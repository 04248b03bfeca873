/* test_delivery.c: the parts of delivery that need no socket: clock, spool, clones and pace. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "agent/send/clock.h"
#include "agent/send/spool.h"
#include "aggregator/receive/clones.h"
#include "aggregator/receive/pace.h"
#include "aggregator/store/host_state.h"

#define TRUE_OFFSET_NS ((int64_t)(20000 * NS_PER_DAY))
#define QUANTUM_NS (10 * NS_PER_S)

/* A request at `at_ns` that waits `wait_ns` for its commit, and whose reply takes a millisecond. */
static void exchange(struct true_clock *clock, uint64_t at_ns, uint64_t wait_ns)
{
	true_clock_learn(clock, at_ns, at_ns + wait_ns + TRUE_OFFSET_NS, at_ns + wait_ns + NS_PER_MS);
}

static void slow_replies_neither_move_a_right_clock_nor_keep_a_wrong_one(void **state)
{
	struct true_clock right = { TRUE_OFFSET_NS }, wrong = { TRUE_OFFSET_NS + (int64_t)NS_PER_DAY };
	uint64_t seed = 1;

	for (uint64_t at_ns = 0; at_ns < NS_PER_HOUR; at_ns += QUANTUM_NS) {
		uint64_t wait_ns = random_below(&seed, 9 * NS_PER_S);

		exchange(&right, at_ns, wait_ns);
		exchange(&wrong, at_ns, wait_ns);
		assert_int_equal(right.offset_ns, TRUE_OFFSET_NS);
		assert_in_range(llabs(wrong.offset_ns - TRUE_OFFSET_NS), 0, 20 * NS_PER_MS);
	}
}

static void the_hosts_clock_counts_only_until_an_aggregator_answers(void **state)
{
	struct true_clock clock = { 0 };

	true_clock_follow_host(&clock, TRUE_OFFSET_NS);
	assert_int_equal(clock.offset_ns, TRUE_OFFSET_NS);
	exchange(&clock, 0, 0);
	true_clock_follow_host(&clock, 0);
	assert_int_equal(clock.offset_ns, TRUE_OFFSET_NS);
}

static void a_quantum_that_began_before_the_boot_has_its_start(void **state)
{
	struct true_clock clock = { TRUE_OFFSET_NS + (int64_t)NS_PER_MINUTE };

	assert_int_equal(true_clock_start_ns(&clock, -NS_PER_MINUTE, NS_PER_HOUR), TRUE_OFFSET_NS);
}

static uint64_t date_of_earlier_boot(struct true_clock *clock, uint64_t start_ns, int64_t then_ns,
				     int64_t now_ns)
{
	struct spool_record record = { { .start_ns = start_ns, .length_ns = QUANTUM_NS },
				       "before",
				       TRUE_OFFSET_NS - (int64_t)NS_PER_HOUR + then_ns };

	return true_clock_date(clock, &record, now_ns);
}

static void an_earlier_boot_is_dated_by_todays_skew_and_never_after_this_boot(void **state)
{
	struct true_clock still_wrong = { TRUE_OFFSET_NS, true, "now" }, mended = still_wrong;

	assert_int_equal(date_of_earlier_boot(&still_wrong, NS_PER_MINUTE, NS_PER_DAY, NS_PER_DAY),
			 TRUE_OFFSET_NS - 59 * NS_PER_MINUTE);
	assert_int_equal(date_of_earlier_boot(&mended, 2 * QUANTUM_NS, NS_PER_DAY, 0),
			 TRUE_OFFSET_NS - QUANTUM_NS);
	assert_int_equal(date_of_earlier_boot(&mended, QUANTUM_NS, NS_PER_DAY, 0),
			 TRUE_OFFSET_NS - 2 * QUANTUM_NS);
}

static void a_summary_of_several_quanta_stays_on_the_grid_of_one(void **state)
{
	struct true_clock clock = { TRUE_OFFSET_NS, true, "now" };

	for (uint64_t start_ns = 0; start_ns < 7 * QUANTUM_NS; start_ns += QUANTUM_NS) {
		struct spool_record record = { { .start_ns = start_ns, .length_ns = 7 * QUANTUM_NS },
					       "now",
					       .quantum_ns = QUANTUM_NS };

		assert_int_equal(true_clock_date(&clock, &record, 0), TRUE_OFFSET_NS + start_ns);
	}
}

static void a_spool_without_a_disk_keeps_the_newest_within_its_memory(void **state)
{
	struct agent_state agent = AGENT_STATE_NONE;
	struct spool *spool = spool_new(&agent, UINT64_MAX);
	size_t count;

	for (int i = 0; i < 20; i++)
		spool_add(spool, xcalloc(1, 1 << 20), 1 << 20, 0);
	assert_int_equal(spool_entries(spool, &count)->number, 5);
	assert_int_equal(spool_bytes(spool), SPOOL_MEMORY_BYTES);
	assert_int_equal(agent.dropped_quanta, 4);
	spool_free(spool);
	assert_int_equal(agent.dropped_quanta, 20);
}

static bool note(struct clones *clones, uint64_t run, uint64_t quantum)
{
	struct summary summary = { "hv1", .run = run, .start_ns = quantum * QUANTUM_NS,
				   .length_ns = QUANTUM_NS };

	return clones_note(clones, &summary, TRUE_OFFSET_NS + quantum * QUANTUM_NS);
}

static void restarts_never_pass_for_clones(void **state)
{
	struct clones clones = { 0 };
	uint64_t seed = 1, quantum = 1;

	for (uint64_t run = 1; run < 2000; run++) {
		/* The previous run's last summary comes late, and both may have measured in its quantum. */
		uint64_t late = quantum;

		for (uint64_t left = random_below(&seed, 8); left--;)
			assert_false(note(&clones, run, quantum++));
		assert_false(note(&clones, run - 1, late + random_below(&seed, 2)));
	}
	clones_release(&clones);
}

static void any_number_of_clones_is_noticed_within_six_quanta(void **state)
{
	for (uint64_t count = 2; count < 60; count += 7) {
		struct clones clones = { 0 };
		bool flagged = false;

		for (uint64_t quantum = 1; quantum <= 6; quantum++)
			for (uint64_t run = 1; run <= count; run++)
				flagged = note(&clones, run, quantum);
		assert_true(flagged);
		clones_release(&clones);
	}
}

/* A thousand agents each send one summary of backlog whenever their pause is over. */
static void backlogs_take_half_of_what_live_summaries_leave(void **state)
{
	uint64_t ready_ns[1000] = { 0 }, backlog_ms = 0;
	struct pace pace = { 0 };
	size_t next = 0;

	for (uint64_t ms = 0; ms < 200000; ms++) {
		uint64_t now_ns = ms * NS_PER_MS;

		if (ms % 5 == 0) {
			pace_note_live(&pace, NS_PER_MS, now_ns);
		} else if (ready_ns[next] <= now_ns) {
			ready_ns[next] = now_ns + pace_next_pause_ns(&pace, NS_PER_MS, now_ns);
			next = (next + 1) % ARRAY_SIZE(ready_ns);
			backlog_ms++;
		}
	}
	assert_in_range(backlog_ms, 79000, 82000);
}

static void a_host_is_silent_after_three_quanta_and_half_a_minute(void **state)
{
	struct host host = { .live = true, .quantum_ns = QUANTUM_NS, .last_seen_ns = NS_PER_HOUR };

	assert_int_equal(host_state(&host, NS_PER_HOUR + NS_PER_MINUTE), HOST_OK);
	assert_int_equal(host_state(&host, NS_PER_HOUR + NS_PER_MINUTE + 1), HOST_SILENT);
	host.status.cloned_ns = NS_PER_MINUTE;
	assert_int_equal(host_state(&host, NS_PER_HOUR), HOST_OK);
	host.status.stopped = true;
	assert_int_equal(host_state(&host, NS_PER_DAY), HOST_STOPPED);
	host.retired = true;
	assert_int_equal(host_state(&host, NS_PER_DAY), HOST_RETIRED);
	assert_false(host_is_silent(&host, &(struct silence_limits){ 0 }, NS_PER_DAY));
}

static void a_host_is_lossy_for_five_minutes_and_then_shows_its_skew(void **state)
{
	struct host host = {
		.live = true, .quantum_ns = QUANTUM_NS, .last_seen_ns = NS_PER_DAY, .lossy_ns = NS_PER_HOUR
	};

	host.status.skew_ns = INT64_MIN;
	assert_int_equal(host_state(&host, NS_PER_HOUR + 5 * NS_PER_MINUTE), HOST_LOSSY);
	assert_int_equal(host_state(&host, NS_PER_HOUR + 5 * NS_PER_MINUTE + 1), HOST_SKEWED);
	host.status.skew_ns = NS_PER_S - 1;
	assert_int_equal(host_state(&host, NS_PER_DAY), HOST_OK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slow_replies_neither_move_a_right_clock_nor_keep_a_wrong_one),
		cmocka_unit_test(the_hosts_clock_counts_only_until_an_aggregator_answers),
		cmocka_unit_test(a_quantum_that_began_before_the_boot_has_its_start),
		cmocka_unit_test(an_earlier_boot_is_dated_by_todays_skew_and_never_after_this_boot),
		cmocka_unit_test(a_summary_of_several_quanta_stays_on_the_grid_of_one),
		cmocka_unit_test(a_spool_without_a_disk_keeps_the_newest_within_its_memory),
		cmocka_unit_test(restarts_never_pass_for_clones),
		cmocka_unit_test(any_number_of_clones_is_noticed_within_six_quanta),
		cmocka_unit_test(backlogs_take_half_of_what_live_summaries_leave),
		cmocka_unit_test(a_host_is_silent_after_three_quanta_and_half_a_minute),
		cmocka_unit_test(a_host_is_lossy_for_five_minutes_and_then_shows_its_skew),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
