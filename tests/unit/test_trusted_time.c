/* test_trusted_time.c: upkeep in simulated time, under clocks that jump, and across outages. */
#include "aggregator/alerts/storage.h"
#include "aggregator/store/upkeep.h"
#include "tests/unit/store_fixture.h"

#define YEAR_NS (365 * NS_PER_DAY)
#define DAYS 5

/* A server with a summary for each of the last DAYS days. It keeps the data of VMs for 20 days. */
struct machine {
	struct scratch scratch;
	struct upkeep upkeep;
	uint64_t true_ns, running_ns;
	int64_t clock_error_ns;
};

static struct clock_reading clocks(const struct machine *machine)
{
	return (struct clock_reading){ machine->true_ns + machine->clock_error_ns, machine->running_ns };
}

static void boot(struct machine *machine)
{
	const struct retention retention = { 6 * NS_PER_HOUR, 7 * NS_PER_DAY, 20 * NS_PER_DAY,
					     200 * NS_PER_DAY };

	machine->running_ns = NS_PER_S;
	upkeep_init(&machine->upkeep, machine->scratch.store, &retention, clocks(machine));
}

static void run_for(struct machine *machine, uint64_t length_ns)
{
	for (int i = 0; i <= 20; i++) {
		machine->true_ns += i ? length_ns / 20 : 0;
		machine->running_ns += i ? length_ns / 20 : 0;
		for (bool more = true; more;)
			assert_ok(upkeep_step(&machine->upkeep, clocks(machine), &more, &err));
	}
}

static int add_time(void *total_ns, const struct summary *summary, struct error *unused)
{
	*(uint64_t *)total_ns += summary->measured_ns;
	return 0;
}

/* How many of the summaries are left by VM. */
static uint64_t left(struct machine *machine)
{
	uint64_t total_ns = 0;

	assert_ok(store_scan(machine->scratch.store, &(struct selection){ 0 }, &scan_needs_all, 0,
			     END_OF_TIME_NS, add_time, &total_ns, &err));
	return total_ns / NS_PER_S;
}

static int make_machine(void **state)
{
	struct machine *machine = *state = xcalloc(1, sizeof(*machine));

	*machine = (struct machine){ scratch_open(), .true_ns = EPOCH_NS };
	for (uint64_t day = 1; day <= DAYS; day++) {
		struct summary summary = { "hv1",
					   "prod",
					   .start_ns = EPOCH_NS - day * NS_PER_DAY,
					   .length_ns = NS_PER_S,
					   .measured_ns = NS_PER_S,
					   .events = 1 };

		assert_ok(store_put(machine->scratch.store, &(struct arrival){ &summary, ARRIVAL_BACKLOG }, 1,
				    EPOCH_NS, &err));
	}
	return 0;
}

static int free_machine(void **state)
{
	scratch_close(&((struct machine *)*state)->scratch);
	free(*state);
	return 0;
}

static void a_clock_that_is_a_year_ahead_for_hours_deletes_nothing(void **state)
{
	struct machine *machine = *state;

	boot(machine);
	run_for(machine, NS_PER_HOUR);
	for (int i = 0; i < 3; i++) {
		machine->clock_error_ns = YEAR_NS;
		run_for(machine, 20 * NS_PER_HOUR);
		machine->clock_error_ns = 0;
		run_for(machine, NS_PER_MINUTE);
	}
	assert_int_equal(left(machine), DAYS);
}

static void restarts_under_a_clock_that_is_a_year_ahead_delete_nothing(void **state)
{
	struct machine *machine = *state;

	machine->clock_error_ns = YEAR_NS;
	for (int i = 0; i < 5; i++) {
		boot(machine);
		run_for(machine, NS_PER_HOUR);
	}
	assert_int_equal(left(machine), DAYS);
}

static void a_server_that_was_off_for_a_month_expires_after_a_day_of_short_runs(void **state)
{
	struct machine *machine = *state;

	machine->true_ns += 30 * NS_PER_DAY;
	for (int i = 0; i < 5; i++) {
		assert_int_equal(left(machine), DAYS);
		boot(machine);
		run_for(machine, 5 * NS_PER_HOUR);
		machine->true_ns += NS_PER_HOUR;
	}
	assert_int_equal(left(machine), 0);
}

static void the_doubt_about_an_outage_does_not_vouch_for_a_later_jump(void **state)
{
	struct machine *machine = *state;

	machine->true_ns += 2 * NS_PER_DAY;
	boot(machine);
	run_for(machine, 23 * NS_PER_HOUR);
	machine->clock_error_ns = YEAR_NS;
	run_for(machine, 10 * NS_PER_HOUR);
	assert_int_equal(left(machine), DAYS);
}

static void a_clock_that_was_back_in_1970_delays_no_expiry(void **state)
{
	struct machine *machine = *state;

	machine->clock_error_ns = -(int64_t)EPOCH_NS + NS_PER_DAY;
	boot(machine);
	run_for(machine, NS_PER_HOUR);
	machine->clock_error_ns = 0;
	run_for(machine, 17 * NS_PER_DAY);
	assert_int_equal(left(machine), 2);
}

static void what_arrives_while_the_clock_is_behind_is_not_old_at_once(void **state)
{
	struct machine *machine = *state;
	struct summary summary = { "hv2",
				   "prod",
				   .start_ns = EPOCH_NS - 9 * NS_PER_DAY,
				   .length_ns = NS_PER_S,
				   .measured_ns = NS_PER_S,
				   .events = 1 };

	boot(machine);
	machine->clock_error_ns = -(int64_t)YEAR_NS;
	assert_ok(trusted_time_put(&machine->upkeep.time, machine->scratch.store,
				   &(struct arrival){ &summary, ARRIVAL_BACKLOG }, 1, clocks(machine), &err));
	machine->clock_error_ns = 0;
	run_for(machine, NS_PER_HOUR);
	assert_int_equal(left(machine), DAYS + 1);
}

static void a_clock_that_stays_back_is_believed_in_the_end(void **state)
{
	struct machine *machine = *state;

	boot(machine);
	machine->clock_error_ns = -(int64_t)YEAR_NS;
	run_for(machine, 2 * NS_PER_DAY);
	assert_int_equal(machine->upkeep.time.estimate_ns, clocks(machine).wall_ns);
	/* So the way forward again is doubted in its turn. */
	machine->clock_error_ns = YEAR_NS;
	run_for(machine, NS_PER_HOUR);
	assert_int_equal(left(machine), DAYS);
}

static void ended_alerts_outlive_a_clock_that_is_ahead(void **state)
{
	struct machine *machine = *state;
	struct store *store = machine->scratch.store;
	struct alert alert = { .id = "a1", .kind = "latency", .start_ns = EPOCH_NS, .summary = "slow" };
	struct arena arena = { 0 };
	struct alerts ended = { 0 };

	assert_ok(alert_storage_end(store, &alert, "accepted", EPOCH_NS, &arena, &err));
	assert_ok(alert_storage_prune(store, EPOCH_NS + YEAR_NS, &err));
	assert_ok(alert_storage_all(store, &arena, &ended, &err));
	assert_int_equal(ended.count, 1);
	boot(machine);
	run_for(machine, YEAR_NS);
	assert_ok(alert_storage_prune(store, machine->true_ns, &err));
	ended.count = 0;
	assert_ok(alert_storage_all(store, &arena, &ended, &err));
	assert_int_equal(ended.count, 0);
	arena_release(&arena);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_machine, free_machine)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_clock_that_is_a_year_ahead_for_hours_deletes_nothing),
		TEST(restarts_under_a_clock_that_is_a_year_ahead_delete_nothing),
		TEST(a_server_that_was_off_for_a_month_expires_after_a_day_of_short_runs),
		TEST(the_doubt_about_an_outage_does_not_vouch_for_a_later_jump),
		TEST(a_clock_that_was_back_in_1970_delays_no_expiry),
		TEST(what_arrives_while_the_clock_is_behind_is_not_old_at_once),
		TEST(a_clock_that_stays_back_is_believed_in_the_end),
		TEST(ended_alerts_outlive_a_clock_that_is_ahead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
