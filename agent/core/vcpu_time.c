/* vcpu_time.c: clips the time of exits to a quantum. */
#include "agent/core/vcpu_time.h"

#include <stdlib.h>

#include "common/model/vm_identity.h"

void vcpu_time_add(struct working_time *time, const struct reason *reason, u128 total_ns, u128 stopped_ns)
{
	if (reason->event == EVENT_VMEXIT && reason->code == CODE_STOPPED) {
		time->halted_ns += total_ns - MIN(total_ns, stopped_ns);
		total_ns = MIN(total_ns, stopped_ns);
	}
	working_time_add(time, reason, total_ns);
}

void vcpu_time_measure(const struct vcpu_time *time, const struct vm *vm, struct carried_time *carried,
		       struct measure_sums *sums)
{
	struct working_time clipped = time->ended;
	uint32_t number = vm_number(&carried->vms, vm);

	working_time_merge(&clipped, &time->open);
	if (number < carried->open.count) {
		const struct working_time *counted = &carried->open.items[number];

		clipped.halted_ns -= counted->halted_ns;
		clipped.stopped_ns -= counted->stopped_ns;
		clipped.overhead_ns -= counted->overhead_ns;
	}
	/*
	 * An open exit may have counted as overhead or a halt in the last quantum, and turned out a stopped
	 * exit in this one. That shows as a negative sum, which must come off so that the time counts once.
	 * It comes off the exit's halt first, since that precedes its stop.
	 */
	if (clipped.stopped_ns > 0) {
		clipped.halted_ns += MIN(clipped.overhead_ns, 0);
		clipped.stopped_ns += MIN(clipped.halted_ns, 0);
		clipped.halted_ns = MAX(clipped.halted_ns, 0);
	}
	working_time_to_measures(&clipped, sums);
}

void carried_time_reset(struct carried_time *carried)
{
	keymap_reset(&carried->vms);
	carried->open.count = 0;
}

void carried_time_add(struct carried_time *carried, const struct vm *vm, const struct vcpu_time *time)
{
	if (vm_number(&carried->vms, vm) == carried->open.count)
		*VECTOR_PUSH(&carried->open) = time->open;
}

void carried_time_release(struct carried_time *carried)
{
	keymap_release(&carried->vms);
	free(carried->open.items);
}
