/*
 * vcpu_time.h: the working time of each VM in one quantum.
 *
 * An exit counts in every quantum that it lasts through. What was counted while it was open is carried over,
 * and taken off when the exit is counted again, further along or whole.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"
#include "common/model/working_time.h"

/* Of one VM, in one quantum. It starts zeroed. */
struct vcpu_time {
	struct working_time ended; /* the exits that have ended, and the followed time */
	struct working_time open;
};

/* The open exits of each VM as of the last close. It starts zeroed. */
struct carried_time {
	struct keymap vms;
	VECTOR(struct working_time) open;
};

/* As working_time_add. Of a stopped exit, all but `stopped_ns` is taken for a halt. */
void vcpu_time_add(struct working_time *time, const struct reason *reason, u128 total_ns, u128 stopped_ns);
/* Adds the VM's MEASURES_OF_WORKING_TIME. */
void vcpu_time_measure(const struct vcpu_time *time, const struct vm *vm, struct carried_time *carried,
		       struct measure_sums *sums);

void carried_time_reset(struct carried_time *carried);
/* For each VM, after a reset. */
void carried_time_add(struct carried_time *carried, const struct vm *vm, const struct vcpu_time *time);
void carried_time_release(struct carried_time *carried);
