/* test_shed.c: what goes from a summary that is too large, and that all of it is counted. */
#include "tests/unit/unit.h"

#include "agent/send/shed.h"
#include "common/model/summary_check.h"

#define SAMPLES 3
#define DURATION_NS 1000

static const uint64_t counts[] = { SAMPLES };

/* VM N lives N ns. Each has an exit, and the first has `ports` cells of ports before it. */
static struct summary make_summary(size_t vm_count, size_t ports, struct arena *arena)
{
	struct vm *vms = ARENA_NEW(arena, struct vm, vm_count);
	struct reason *reasons = ARENA_NEW(arena, struct reason, ports + 1);
	struct cell *cells = ARENA_NEW(arena, struct cell, ports + vm_count);
	uint16_t *bucket = ARENA_NEW(arena, uint16_t, 1);

	*bucket = bucket_of(DURATION_NS);
	for (size_t i = 0; i < vm_count; i++)
		vms[i] = (struct vm){ "vm", "", .pid = i,
				      .measures = measures_of_vm_times((u128[VM_TIME_COUNT]){ i }, arena) };
	for (size_t i = 0; i <= ports; i++)
		reasons[i] = (struct reason){ i, "r", i < ports ? EVENT_IOPORT : EVENT_VMEXIT };
	for (size_t i = 0; i < ports + vm_count; i++)
		cells[i] = (struct cell){ { (u128)SAMPLES * DURATION_NS, SAMPLES, DURATION_NS, DURATION_NS },
					  { bucket, counts, 1 },
					  .reason = MIN(i, ports),
					  .vm = i - MIN(i, ports),
					  .vcpu = VCPU_NONE };
	return (struct summary){ "hv",
				 "prod",
				 .length_ns = 1,
				 .reasons = reasons,
				 .vms = vms,
				 .cells = cells,
				 .reason_count = ports + 1,
				 .vm_count = vm_count,
				 .cell_count = ports + vm_count };
}

static void a_vm_with_many_keys_loses_some_and_no_exit_of_any_vm_goes(void **state)
{
	struct arena arena = { 0 };
	struct summary summary = make_summary(3, 999, &arena);
	struct error err;

	assert_true(summary_shed(&summary, &arena));
	assert_int_equal(summary_check(&summary, &err), 0);
	assert_int_equal(summary.cell_count, 502);
	assert_int_equal(summary.reason_count, 500);
	assert_int_equal(summary.lost_events, 500 * SAMPLES);
	for (size_t i = 0; i < 3; i++) {
		const struct cell *cell = &summary.cells[499 + i];

		assert_int_equal(summary.reasons[cell->reason].event, EVENT_VMEXIT);
		assert_int_equal(summary.vms[cell->vm].pid, i);
	}
	arena_release(&arena);
}

static void waits_are_folded_before_any_sample_goes_and_all_can_go(void **state)
{
	struct arena arena = { 0 };
	struct summary summary = make_summary(2, 0, &arena);
	struct wait waits[9];
	struct error err;
	u128 sum_ns = 0;

	for (size_t i = 0; i < 8; i++)
		waits[i] = (struct wait){ 80 - 10 * i, arena_printf(&arena, "hog%zu", i), 0, WAIT_PROCESS };
	waits[8] = (struct wait){ 5, "quiet", 1, WAIT_VM };
	summary.waits = waits;
	summary.wait_count = ARRAY_SIZE(waits);
	assert_true(summary_shed(&summary, &arena));
	assert_int_equal(summary_check(&summary, &err), 0);
	assert_int_equal(summary.cell_count, 2);
	assert_int_equal(summary.wait_count, 5);
	assert_string_equal(summary.waits[0].name, "hog0");
	assert_string_equal(summary.waits[3].name, "quiet");
	for (size_t i = 0; i < summary.wait_count; i++)
		sum_ns += summary.waits[i].time_ns;
	assert_int_equal(sum_ns, 365);
	for (int steps = 0; summary_shed(&summary, &arena); steps++)
		assert_true(steps < 10);
	assert_int_equal(summary.wait_count + summary.cell_count, 0);
	arena_release(&arena);
}

static void of_too_many_vms_the_long_lived_stay(void **state)
{
	struct arena arena = { 0 };
	size_t half = SUMMARY_MAX_VMS / 2 + 1;
	struct summary summary = make_summary(2 * half, 0, &arena);
	struct error err;

	assert_int_equal(summary_check(&summary, &err), -EBADMSG);
	assert_true(summary_shed(&summary, &arena));
	assert_int_equal(summary_check(&summary, &err), 0);
	assert_int_equal(summary.cell_count, half);
	assert_int_equal(summary.lost_events, half * SAMPLES);
	for (size_t i = 0; i < half; i++)
		assert_int_equal(summary.vms[summary.cells[i].vm].pid, half + i);
	arena_release(&arena);
}

static void shedding_ends_with_every_sample_counted_as_lost(void **state)
{
	struct arena arena = { 0 };
	struct summary summary = make_summary(SHED_CROWD_VMS + 1, 100, &arena);
	uint64_t samples = summary.cell_count * SAMPLES;

	while (summary_shed(&summary, &arena))
		assert_int_equal(summary.lost_events + summary.cell_count * SAMPLES, samples);
	assert_int_equal(summary.lost_events, samples);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vm_with_many_keys_loses_some_and_no_exit_of_any_vm_goes),
		cmocka_unit_test(waits_are_folded_before_any_sample_goes_and_all_can_go),
		cmocka_unit_test(of_too_many_vms_the_long_lived_stay),
		cmocka_unit_test(shedding_ends_with_every_sample_counted_as_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
