/* test_parts.c: the split of one exit, and the holders of one wait, on scripted events. */
#include <stdlib.h>

#include "agent/core/holders.h"
#include "common/base/times.h"
#include "tests/unit/unit.h"

#define IO 2 /* KVM_EXIT_IO */
#define HALT_SLEEP (OFF_BLOCKED | OFF_IN_KVM | OFF_HALTED)

static unsigned long long kernel_ns_of(const struct parts *parts, unsigned long long total_ns)
{
	return total_ns - parts->vmm_ns - parts_off_cpu_ns(parts);
}

static struct pairing pairing;
static struct split split;
static struct parts trip;

static int begin_exit(void **state)
{
	pairing = (struct pairing){ 0 };
	split = (struct split){ 0 };
	pairing_exit(&pairing, 1000, 0);
	return 0;
}

/* Leaves the CPU, is woken unless `waking_ns` is 0, and comes back. */
static struct absence stay_away(uint64_t out_ns, unsigned off, uint64_t waking_ns, uint64_t in_ns,
				uint64_t throttled_ns)
{
	struct absence absence;

	split_switch_out(&split, &pairing, out_ns, off);
	if (waking_ns)
		split_waking(&split, waking_ns);
	split_switch_in(&split, &pairing, in_ns, throttled_ns, &absence);
	return absence;
}

static bool end_trip(uint64_t now_ns)
{
	unsigned long long duration_ns;

	assert_true(pairing_userspace_return(&pairing, now_ns, &duration_ns));
	return split_trip_end(&split, duration_ns, &trip);
}

static struct split_result end_exit(uint64_t now_ns)
{
	struct split_result result;

	split_end(&split, now_ns, now_ns - pairing.exit_ns, &result);
	return result;
}

static void each_phase_lands_in_its_part(void **state)
{
	stay_away(1010, 0, 0, 1110, 30);
	pairing_userspace_exit(&pairing, 1200, IO);
	stay_away(1250, OFF_BLOCKED, 1650, 1655, 0);
	assert_false(end_trip(1700));
	struct split_result result = end_exit(1720);

	assert_int_equal(result.parts.throttled_ns, 30);
	assert_int_equal(result.parts.waiting_ns, 75);
	assert_int_equal(result.parts.asleep_ns, 400);
	assert_int_equal(result.parts.vmm_ns, 95);
	assert_int_equal(kernel_ns_of(&result.parts, 720), 120);
	assert_int_equal(result.outcome | result.wakeup_ns, 0);
	assert_int_equal(trip.waiting_ns, 5);
	assert_int_equal(kernel_ns_of(&trip, 500), 0);
}

static void a_wakeup_before_the_switch_makes_all_of_it_waiting(void **state)
{
	assert_int_equal(stay_away(1100, OFF_BLOCKED, 1090, 1300, 0).waiting_ns, 200);
	assert_int_equal(stay_away(1400, OFF_BLOCKED, 0, 1500, 0).asleep_ns, 100);
}

static void a_wakeup_runs_from_the_end_of_the_last_idle_sleep(void **state)
{
	stay_away(1100, HALT_SLEEP, 2000, 2500, 0);
	stay_away(2600, HALT_SLEEP, 9000, 9300, 100);
	stay_away(9310, HALT_SLEEP | OFF_DEEP, 9350, 9350, 0);
	struct split_result result = end_exit(9400);

	assert_int_equal(result.outcome, SPLIT_HALTED);
	assert_int_equal(result.wakeup_ns, 400);
	assert_int_equal(result.wakeup_parts.waiting_ns, 200);
	assert_int_equal(result.wakeup_parts.throttled_ns, 100);
	assert_int_equal(result.wakeup_parts.asleep_ns, 40);
}

static void a_halt_that_waits_for_a_page_has_no_wakeup(void **state)
{
	stay_away(1100, HALT_SLEEP | OFF_PAGE, 2000, 2100, 0);
	assert_int_equal(end_exit(2200).outcome, SPLIT_PAGE_WAIT);
	assert_int_equal(end_exit(2200).wakeup_ns, 0);
}

static void only_a_long_sleep_in_the_vmm_after_a_signal_is_a_pause(void **state)
{
	const uint64_t long_ns = STOP_FROM_NS;

	pairing_userspace_exit(&pairing, 1000, IO);
	assert_int_equal(stay_away(1000, OFF_BLOCKED, 0, 2 * long_ns, 0).sleep, SLEEP_PLAIN);
	assert_false(end_trip(2 * long_ns));
	pairing_userspace_exit(&pairing, 2 * long_ns, CODE_USERSPACE_INTR);
	assert_int_equal(stay_away(2 * long_ns, OFF_BLOCKED, 0, 3 * long_ns - 1, 0).sleep, SLEEP_PLAIN);
	assert_int_equal(stay_away(3 * long_ns, HALT_SLEEP, 0, 5 * long_ns, 0).sleep, SLEEP_IDLE);
	assert_int_equal(stay_away(5 * long_ns, OFF_BLOCKED, 0, 6 * long_ns, 0).sleep, SLEEP_STOP);
	assert_true(end_trip(6 * long_ns));
	struct split_result result = end_exit(6 * long_ns + 1);

	assert_int_equal(result.outcome, SPLIT_STOPPED);
	assert_int_equal(result.parts.stopped_ns, long_ns);
	assert_int_equal(result.wakeup_ns, 0);
}

static void an_open_exit_shows_its_stop_or_its_wait_so_far(void **state)
{
	split_waking(&split, 1050);
	split_switch_out(&split, &pairing, 1100, HALT_SLEEP);
	assert_int_equal(split_so_far(&split, &pairing, 5000).wakeup_ns, 0);
	split_waking(&split, 6000);
	assert_int_equal(split_so_far(&split, &pairing, 8000).wakeup_ns, 2000);
	stay_away(1100, HALT_SLEEP, 6000, 9000, 0);
	split_switch_out(&split, &pairing, 9100, OFF_BLOCKED | OFF_STOPPED);
	assert_int_equal(split_so_far(&split, &pairing, 10000).parts.stopped_ns, 900);
}

static void parts_never_exceed_the_exit_whatever_the_events(void **state)
{
	unsigned seed = 1;

	for (int round = 0; round < 20000; round++) {
		begin_exit(state);
		for (int step = rand_r(&seed) % 6; step > 0; step--) {
			if (rand_r(&seed) % 3 == 0)
				pairing_userspace_exit(&pairing, 1 + rand_r(&seed) % 3000, IO);
			stay_away(1 + rand_r(&seed) % 3000, rand_r(&seed) % 128, rand_r(&seed) % 3000,
				  rand_r(&seed) % 3000, rand_r(&seed) % 500);
			if (pairing.userspace_ns && rand_r(&seed) % 2)
				end_trip(3000);
		}
		struct split_result result = end_exit(3000);

		assert_in_range(kernel_ns_of(&result.parts, 2000), 0, 2000);
		assert_true(result.parts.stopped_ns <= result.parts.asleep_ns);
		if (result.wakeup_ns)
			assert_in_range(kernel_ns_of(&result.wakeup_parts, result.wakeup_ns), 0, 2000);
	}
}

/* Process 1 and process 2 take turns, for 900 and 100 ns. Returns the share of the first in a wait. */
static uint64_t share_of_the_hog(unsigned turns, uint64_t waited_ns, struct chief_holder *chief)
{
	struct holders holders = { 0 };
	unsigned long long shares_ns[3] = { 0 }, share_ns, now_ns = 1000;
	struct blame blame;

	for (unsigned turn = 0; turn < turns; turn++, now_ns += 1000) {
		*holders_add(&holders) = (struct holder){ now_ns, 1 };
		*holders_add(&holders) = (struct holder){ now_ns + 900, 2 };
	}
	blame_begin(&blame, &holders, now_ns, waited_ns, waited_ns);
	for (int step = 0; step < HOLDER_COUNT && blame.left_ns; step++) {
		const struct holder *holder = blame_next(&blame, &holders, &share_ns);

		shares_ns[holder->pid] += share_ns;
		chief_holder_vote(chief, holder, share_ns);
	}
	assert_int_equal(shares_ns[0] + shares_ns[1] + shares_ns[2], waited_ns);
	return shares_ns[1];
}

static void a_hog_gets_its_share_though_a_sleeper_ran_last(void **state)
{
	struct chief_holder chief = { 0 };

	assert_int_equal(share_of_the_hog(10, 4500, &chief), 4000);
	assert_int_equal(chief.pid, 1);
}

static void a_ring_that_is_too_short_stands_for_the_whole_wait(void **state)
{
	assert_in_range(share_of_the_hog(1000, 640000, &(struct chief_holder){ 0 }), 575000, 577000);
}

static void the_time_before_the_first_switch_is_nobodys(void **state)
{
	assert_int_equal(share_of_the_hog(2, 2900, &(struct chief_holder){ 0 }), 1800);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, begin_exit)
	const struct CMUnitTest tests[] = {
		TEST(each_phase_lands_in_its_part),
		TEST(a_wakeup_before_the_switch_makes_all_of_it_waiting),
		TEST(a_wakeup_runs_from_the_end_of_the_last_idle_sleep),
		TEST(a_halt_that_waits_for_a_page_has_no_wakeup),
		TEST(only_a_long_sleep_in_the_vmm_after_a_signal_is_a_pause),
		TEST(an_open_exit_shows_its_stop_or_its_wait_so_far),
		TEST(parts_never_exceed_the_exit_whatever_the_events),
		TEST(a_hog_gets_its_share_though_a_sleeper_ran_last),
		TEST(a_ring_that_is_too_short_stands_for_the_whole_wait),
		TEST(the_time_before_the_first_switch_is_nobodys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
