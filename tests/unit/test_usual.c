/* test_usual.c: trends, habits and small floats, and their stored form. */
#include <math.h>
#include <stdlib.h>

#include "aggregator/alerts/checks/usual/baselines.h"
#include "aggregator/alerts/engine/checks.h"
#include "aggregator/alerts/engine/rules_file.h"
#include "tests/unit/unit.h"

/* A day of loads from -1 to 1, at which y is 5 - x / 5. */
static struct load_trend one_day(void)
{
	struct load_trend trend = { 0 };

	for (int i = 0; i < 288; i++)
		trend_learn(&trend, sinf(i * 2 * M_PI / 288), 5 - sinf(i * 2 * M_PI / 288) / 5, 1 / 12.0);
	return trend;
}

static void a_trend_follows_its_line_across_the_loads_that_it_has_seen(void **state)
{
	struct load_trend trend = one_day();

	assert_near(trend_expect(&trend, -1, 0.4), 5.2, 0.001);
	assert_near(trend_expect(&trend, 1, 0.4), 4.8, 0.001);
	assert_near(trend_spread(&trend), 0, 0.005);
}

static void a_trend_gives_other_loads_the_benefit_of_the_doubt(void **state)
{
	struct load_trend trend = one_day();

	assert_near(trend_expect(&trend, -4, 0.4) - trend_expect(&trend, -3, 0.4), 0.4, 0.001);
	assert_near(trend_expect(&trend, 4, 0.4), trend_expect(&trend, 3, 0.4), 0.001);
}

static void a_trend_does_not_keep_up_with_one_percent_a_day(void **state)
{
	struct load_trend trend = { 0 };

	for (int hour = 0; hour < 30 * 24; hour++)
		trend_learn(&trend, 0, 0.01 * hour / 24, 1);
	assert_true(0.3 - trend.y > log(1.125));
}

/* Notes a day with a rise in the hours from `first` to `last`, and returns what is excused in the first. */
static float day_with(struct habit **habit, unsigned first, unsigned last, float rise, bool is_alerting)
{
	float excused = 0;

	for (unsigned hour = 0; hour < 24; hour++) {
		float usual = habit_note(habit, hour >= first && hour <= last ? rise : 0, is_alerting,
					 hour * NS_PER_HOUR);

		excused = hour == first ? usual : excused;
	}
	return excused;
}

static void two_nights_make_a_habit_which_grows_only_under_an_alert(void **state)
{
	struct habit *habit = NULL;

	assert_near(day_with(&habit, 2, 2, 1, true), 0, 0);
	assert_near(day_with(&habit, 2, 2, 1, true), 0, 0);
	for (int night = 0; night < 5; night++)
		assert_near(day_with(&habit, 2, 2, 2, false), 1.5, 0.001);
	assert_near(day_with(&habit, 4, 4, 1, false), 0, 0);
	day_with(&habit, 2, 2, 2, true);
	day_with(&habit, 2, 2, 2, true);
	assert_near(day_with(&habit, 2, 2, 2, false), 3, 0.001);
	habit_forget(&habit);
}

static void one_light_night_does_not_keep_a_habit_small(void **state)
{
	struct habit *habit = NULL;

	day_with(&habit, 2, 2, 2, true);
	day_with(&habit, 2, 2, 0.5, true);
	day_with(&habit, 2, 2, 2, false);
	assert_near(day_with(&habit, 2, 2, 2, false), 3, 0.15);
	habit_forget(&habit);
}

static void a_rise_in_every_hour_is_no_habit(void **state)
{
	struct habit *habit = NULL;

	for (int day = 0; day < 3; day++)
		day_with(&habit, 0, 23, 1, false);
	assert_near(day_with(&habit, 0, 23, 1, false), 0, 0);
	habit_forget(&habit);
}

static void small_floats_keep_their_order_and_hold_to_a_fifth_of_a_percent(void **state)
{
	for (uint64_t ns = 1, next_ns; ns < NS_PER_DAY; ns = next_ns) {
		next_ns = ns + ns / 100 + 1;
		assert_near(small_value(small_from(ns)) / ns, 1, 0.002);
		assert_true(small_from(ns) <= small_from(next_ns));
	}
}

/* Every later release must open this. It is one host of tests/scenarios/weeks.py, with a backup. */
static void stored_days_of_history_still_load(void **state)
{
	static uint8_t data[16384];
	size_t size_bytes = read_whole_file(TEST_DATA "/formats/alerts-2/baselines", data, sizeof(data));
	struct rules *rules = NULL;
	struct watched_vm *vm;
	struct baselines *base;
	struct checks checks;
	struct error err;

	assert_int_equal(rules_read(&rules, NULL, &err), 0);
	checks = checks_new(rules);
	base = usual_baselines(checks.list.items[0]);
	assert_int_equal(base->check.ops->load(&base->check, data, size_bytes, &(uint64_t){ 0 }, &err), 0);
	vm = host_vm(baselines_find_host(base, "hv00"),
		     &(struct vm){ "db-00", "5d39c8fb-0582-5cd7-a754-11ea446f09d6" });
	assert_int_equal(vm->series.count, 4);
	/* The model's exits slow with the load to the power of -0.2, and its database works 1.5 CPUs. */
	assert_near(vm->series.items[0].trend.hours, TREND_YOUTH_HOURS, 0);
	assert_near(vm->series.items[0].trend.xy / vm->series.items[0].trend.xx, -0.2, 0.05);
	assert_near(vm->costs[COST_OVERHEAD].trend.x, log(1.5e9), 1);
	assert_true(habit_note(&vm->habits[COST_OVERHEAD], 0, false, 2 * NS_PER_HOUR) > 0.5);
	assert_near(habit_note(&vm->habits[COST_OVERHEAD], 0, false, 12 * NS_PER_HOUR), 0, 0);
	assert_true(base->peers.count > 10);
	checks_release(&checks);
	rules_free(rules);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_trend_follows_its_line_across_the_loads_that_it_has_seen),
		cmocka_unit_test(a_trend_gives_other_loads_the_benefit_of_the_doubt),
		cmocka_unit_test(a_trend_does_not_keep_up_with_one_percent_a_day),
		cmocka_unit_test(two_nights_make_a_habit_which_grows_only_under_an_alert),
		cmocka_unit_test(one_light_night_does_not_keep_a_habit_small),
		cmocka_unit_test(a_rise_in_every_hour_is_no_habit),
		cmocka_unit_test(small_floats_keep_their_order_and_hold_to_a_fifth_of_a_percent),
		cmocka_unit_test(stored_days_of_history_still_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
