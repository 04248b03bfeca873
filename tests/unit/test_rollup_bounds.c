/* test_rollup_bounds.c: rollups stay small and their totals exact, whatever guests and tenants name. */
#include "common/base/times.h"
#include "common/model/rollup.h"
#include "common/model/summary_check.h"
#include "tests/unit/unit.h"

static const struct reason io = { 30, "IO_INSTRUCTION", EVENT_VMEXIT, ISA_VMX };
static const uint64_t one = 1;

static struct cell cell_of(uint32_t reason, uint32_t vm, struct arena *arena)
{
	uint16_t bucket = bucket_of(1000);

	return (struct cell){ { 1000, 1, 1000, 1000 },
			      { arena_copy(arena, &bucket, sizeof(bucket)), &one, 1 },
			      reason,
			      vm,
			      VCPU_NONE };
}

/* VMs with one cell each, numbered from `first` in their names or, with `label_bytes`, in a label. */
static struct summary of_vms(size_t first, size_t count, int label_bytes, struct arena *arena)
{
	struct vm *vms = ARENA_NEW(arena, struct vm, count);
	struct cell *cells = ARENA_NEW(arena, struct cell, count);

	for (size_t i = 0; i < count; i++) {
		vms[i] = (struct vm){ arena_printf(arena, "vm%zu", label_bytes ? i : first + i), "" };
		if (label_bytes)
			labels_set(&vms[i].labels, "job", arena_printf(arena, "%*zu", label_bytes, first + i),
				   arena);
		cells[i] = cell_of(0, i, arena);
	}
	return (struct summary){
		"h", "g", .length_ns = NS_PER_S, .reasons = &io, vms, cells, 1, count, count
	};
}

/* How many summaries fit, up to 100, if each has `step` VMs that the one before did not. */
static size_t fitting(size_t count, size_t step, int label_bytes)
{
	struct rollup *rollup = rollup_new();
	struct arena arena = { 0 };
	size_t taken = 0;

	rollup_start(rollup, &(struct summary){ "h", "g" }, true);
	for (; taken < 100; taken++, arena_reset(&arena)) {
		struct summary summary = of_vms(taken * step, count, label_bytes, &arena);

		if (!rollup_has_room(rollup, &summary))
			break;
		rollup_add(rollup, &summary);
	}
	rollup_free(rollup);
	arena_release(&arena);
	return taken;
}

static void a_rollup_fills_up_with_new_vms_or_labels_but_not_with_the_same_ones(void **state)
{
	assert_int_equal(fitting(1000, 0, 0), 100);
	assert_in_range(fitting(1000, 1000, 0), 7, 9);
	assert_in_range(fitting(1000, 1000, 1000), 2, 3);
	/* A large host goes on until the rollup would take too long. */
	assert_int_equal(fitting(20000, 10, 0), ROLLUP_MAX_TAKEN_ENTRIES / 40001);
	assert_int_equal(fitting(70000, 0, 0), 1);
	assert_int_equal(fitting(140000, 0, 0), 1);
}

#define KEYS 1000

/* Each has keys and waits of its own, and one of each that all have. Every tenth key is a timer's. */
static struct summary of_keys(size_t number, struct arena *arena)
{
	struct summary summary = of_vms(0, 1, 0, arena);
	struct reason *reasons = ARENA_NEW(arena, struct reason, KEYS + 1);
	struct cell *cells = ARENA_NEW(arena, struct cell, KEYS + 1);
	struct wait *waits = ARENA_NEW(arena, struct wait, KEYS);

	for (size_t i = 0; i < KEYS; i++) {
		uint64_t code = CODE_ACCESS(i ? number * KEYS + i : 1 << 30, true);

		reasons[i] = (struct reason){ code, reason_plain_name(EVENT_MMIO, code, arena), EVENT_MMIO,
					      .stated_class = i % 10 == 1 ? CLASS_TIMER : CLASS_UNSTATED };
		cells[i] = cell_of(i, 0, arena);
		waits[i] = (struct wait){ 5, reasons[i].name, 0, WAIT_VM };
	}
	reasons[KEYS] = (struct reason){ 1000 + number, "rare", EVENT_VMEXIT, ISA_VMX };
	cells[KEYS] = cell_of(KEYS, 0, arena);
	summary.reasons = reasons;
	summary.cells = cells;
	summary.reason_count = summary.cell_count = KEYS + 1;
	summary.waits = waits;
	summary.wait_count = KEYS;
	return summary;
}

static void across_vms_the_smallest_keys_and_waits_become_other(void **state)
{
	uint64_t samples = 0, timers = 0, exit_cells = 0, waited_ns = 0;
	struct rollup *rollup = rollup_new();
	struct arena arena = { 0 };
	struct summary sum = of_keys(0, &arena);
	struct error err;

	/* Each fold is the input of the next, as a group's quantum is at every commit. */
	for (size_t i = 1; i < 30; i++) {
		struct summary next = of_keys(i, &arena);

		rollup_start(rollup, &next, false);
		rollup_add(rollup, &sum);
		rollup_add(rollup, &next);
		sum = *summary_copy(rollup_finish(rollup), &arena);
	}
	assert_int_equal(summary_check_rollup(&sum, &err), 0);
	assert_int_equal(sum.cell_count, ROLLUP_KEPT_REASONS + 2);
	assert_int_equal(sum.wait_count, ROLLUP_KEPT_WAITS - 1);
	for (const struct cell *cell = sum.cells; cell < sum.cells + sum.cell_count; cell++) {
		const struct reason *reason = &sum.reasons[cell->reason];

		samples += cell->moments.count;
		timers += reason_class(reason) == CLASS_TIMER ? cell->moments.count : 0;
		exit_cells += reason->event == EVENT_VMEXIT;
		if (reason->code != CODE_OTHER)
			assert_int_equal(cell->moments.count, reason->code >> 31 ? 30 : 1);
	}
	for (size_t i = 0; i < sum.wait_count; i++)
		waited_ns += sum.waits[i].time_ns;
	assert_int_equal(samples, 30 * (KEYS + 1));
	assert_int_equal(timers, 30 * KEYS / 10);
	assert_int_equal(exit_cells, 30);
	assert_int_equal(waited_ns, 30 * KEYS * 5);
	assert_int_equal(sum.waits[0].time_ns, 30 * 5);
	rollup_free(rollup);
	arena_release(&arena);
}

static void keys_past_the_limit_become_other_while_a_rollup_is_made(void **state)
{
	struct rollup *rollup = rollup_new();
	struct arena arena = { 0 };
	const struct summary *sum;
	uint64_t samples = 0, common = 0, exit_cells = 0;

	rollup_start(rollup, &(struct summary){ "h", "g" }, false);
	for (size_t i = 0; i < 50; i++) {
		struct summary next = of_keys(i, &arena);

		rollup_add(rollup, &next);
	}
	sum = rollup_finish(rollup);
	for (const struct cell *cell = sum->cells; cell < sum->cells + sum->cell_count; cell++) {
		samples += cell->moments.count;
		common += sum->reasons[cell->reason].code == CODE_ACCESS(1 << 30, true) ? cell->moments.count
											: 0;
		exit_cells += sum->reasons[cell->reason].event == EVENT_VMEXIT;
	}
	assert_int_equal(sum->cell_count, ROLLUP_KEPT_REASONS + 2);
	assert_int_equal(samples, 50 * (KEYS + 1));
	assert_int_equal(common, 50);
	assert_int_equal(exit_cells, 50);
	rollup_free(rollup);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_rollup_fills_up_with_new_vms_or_labels_but_not_with_the_same_ones),
		cmocka_unit_test(across_vms_the_smallest_keys_and_waits_become_other),
		cmocka_unit_test(keys_past_the_limit_become_other_while_a_rollup_is_made),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
