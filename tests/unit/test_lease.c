/* test_lease.c: two aggregators that share a store, of which one at a time has a job. */
#include "aggregator/store/lease.h"
#include "tests/unit/store_fixture.h"

#define STEP_NS NS_PER_MINUTE

struct rivals {
	struct scratch scratch;
	struct lease first, second;
	uint64_t first_ns, second_ns; /* their clocks */
};

static void run(struct rivals *rivals, uint64_t length_ns)
{
	struct store *store = rivals->scratch.store;

	for (uint64_t done_ns = 0; done_ns < length_ns; done_ns += NS_PER_S) {
		rivals->first_ns += NS_PER_S;
		rivals->second_ns += NS_PER_S;
		assert_ok(lease_update(&rivals->first, store, "job", STEP_NS, rivals->first_ns, &err));
		assert_ok(lease_update(&rivals->second, store, "job", STEP_NS, rivals->second_ns, &err));
	}
}

static struct rivals start(void)
{
	struct rivals rivals = { scratch_open(), { "first" }, { "second" }, EPOCH_NS, EPOCH_NS };

	run(&rivals, STEP_NS / 4);
	assert_true(rivals.first.is_held && !rivals.second.is_held);
	return rivals;
}

static const int64_t jumps_s[] = { -3600, -70, 70, 89, 3600 };

static void a_clock_that_is_set_takes_no_lease_from_a_live_holder(void **state)
{
	struct rivals rivals = start();
	uint64_t *const clocks_ns[] = { &rivals.first_ns, &rivals.second_ns };

	/* An odd wait brings the jump to each moment between two renewals. */
	for (size_t clock = 0; clock < ARRAY_SIZE(clocks_ns); clock++)
		for (size_t i = 0; i < 30 * ARRAY_SIZE(jumps_s); i++) {
			*clocks_ns[clock] += jumps_s[i / 30] * NS_PER_S;
			run(&rivals, 3 * STEP_NS + NS_PER_S);
			assert_true(rivals.first.is_held && !rivals.second.is_held);
		}
	scratch_close(&rivals.scratch);
}

static void a_clock_that_is_set_does_not_put_off_taking_a_lapsed_lease(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(jumps_s); i++) {
		struct rivals rivals = start();

		rivals.first.is_failing = true;
		rivals.second_ns += jumps_s[i] * NS_PER_S;
		run(&rivals, 2 * STEP_NS);
		assert_true(rivals.second.is_held && !rivals.first.is_held);
		scratch_close(&rivals.scratch);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_clock_that_is_set_takes_no_lease_from_a_live_holder),
		cmocka_unit_test(a_clock_that_is_set_does_not_put_off_taking_a_lapsed_lease),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
