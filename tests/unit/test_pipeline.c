/* test_pipeline.c: items pass all three steps once and in order, with and without the second thread. */
#include <sched.h>
#include <stdatomic.h>

#include "common/base/pipeline.h"
#include "tests/unit/unit.h"

struct run {
	size_t count, wanted; /* the items that there are, and those that are consumed before a stop */
	size_t fetched, consumed, out_of_order;
	size_t items[PIPELINE_SLOTS];
	atomic_uint fetching, overlaps, used_slots;
};

static bool fetch(void *context, unsigned slot)
{
	struct run *run = context;
	bool has_more;

	run->overlaps += run->fetching++;
	run->used_slots |= 1u << slot;
	run->items[slot] = run->fetched++;
	has_more = run->fetched < run->count;
	if (run->fetched % 1000 == 7)
		sched_yield();
	run->fetching--;
	return has_more;
}

static void prepare(void *context, unsigned slot)
{
	struct run *run = context;

	if (run->items[slot] % 1000 == 20)
		sched_yield();
	run->items[slot] = 3 * run->items[slot] + 1;
}

static bool consume(void *context, unsigned slot)
{
	struct run *run = context;

	run->out_of_order += run->items[slot] != 3 * run->consumed++ + 1;
	return run->consumed < run->wanted;
}

static void check_run(struct run *run, bool wants_help)
{
	pipeline_run(&(struct pipeline_steps){ fetch, prepare, consume }, run, wants_help);
	assert_int_equal(run->consumed, MIN(run->count, run->wanted));
	assert_in_range(run->fetched, run->consumed, MIN(run->count, run->consumed + PIPELINE_SLOTS));
	assert_int_equal(run->out_of_order, 0);
	assert_int_equal(run->overlaps, 0);
}

static void every_item_is_consumed_once_and_in_order(void **state)
{
	for (size_t count = 1; count < 40; count++)
		check_run(&(struct run){ count, SIZE_MAX }, true);
	check_run(&(struct run){ 50000, SIZE_MAX }, true);
}

static void nothing_is_consumed_after_a_stop(void **state)
{
	for (size_t wanted = 1; wanted < 40; wanted++)
		check_run(&(struct run){ 50000, wanted }, true);
	check_run(&(struct run){ 50000, 20000 }, true);
}

static void a_run_without_help_needs_one_slot(void **state)
{
	struct run run = { 1000, SIZE_MAX };

	check_run(&run, false);
	assert_int_equal(run.used_slots, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_item_is_consumed_once_and_in_order),
		cmocka_unit_test(nothing_is_consumed_after_a_stop),
		cmocka_unit_test(a_run_without_help_needs_one_slot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
