/* profile.c: sorts the time of cells by what the vCPU thread was doing. */
#include "common/explain/profile.h"

#include <string.h>

#include "common/base/wide.h"
#include "common/model/exit_class.h"

/* Without parts, a stop or a long wait passes for the time of whatever exit it fell into. */
#define LONGEST_UNSPLIT_MEAN_NS 1e6
#define SLOW_ACCESS_NS 1e6

static bool has_code(const struct reason *reason, unsigned vmx, unsigned svm)
{
	return reason->isa == ISA_VMX ? (reason->code & 0xffff) == vmx
				      : reason->isa == ISA_SVM && reason->code == svm;
}

/* KVM asks for an interrupt window, or traps the task priority, only while it delivers interrupts itself. */
static bool is_apic_window(const struct reason *reason)
{
	return has_code(reason, 7, 0x64) || has_code(reason, 43, 0x18) || has_code(reason, 44, 0x64);
}

static enum activity activity_of(const struct reason *reason)
{
	if (reason->event != EVENT_VMEXIT)
		return ACTIVITY_ORDINARY;
	if (exit_is_spin(reason->isa, reason->code))
		return ACTIVITY_SPIN;
	if (has_code(reason, 74, 0xa5))
		return ACTIVITY_BUS_LOCK;
	switch (reason_class(reason)) {
	case CLASS_CLOCK:
		return ACTIVITY_CLOCK;
	case CLASS_IO:
		return ACTIVITY_DEVICE;
	case CLASS_MEMORY:
		/* On AMD and arm64, a fault whose access was not seen may as well be MMIO. */
		return reason->isa != ISA_VMX && reason_class_is_fallback(reason) ? ACTIVITY_ORDINARY
										  : ACTIVITY_FAULT;
	case CLASS_NESTED:
		return ACTIVITY_NESTED;
	case CLASS_IPI:
		return ACTIVITY_APIC;
	case CLASS_INTERRUPT:
		/* One that is stated was an access to the APIC, such as an EOI. */
		return reason->stated_class || is_apic_window(reason) ? ACTIVITY_APIC : ACTIVITY_ORDINARY;
	default:
		return ACTIVITY_ORDINARY;
	}
}

struct profiled_reason profile_reason(const struct reason *reason)
{
	return (struct profiled_reason){ reason->name,
					 activity_of(reason),
					 .is_exit = reason->event == EVENT_VMEXIT,
					 .is_work = (reason->event == EVENT_VMEXIT ||
						     reason->event == EVENT_WAKEUP) &&
						    reason_is_work(reason),
					 .is_fallback = reason_class_is_fallback(reason),
					 .is_apic_window = is_apic_window(reason) };
}

void profile_add_cell(struct vm_profile *profile, const struct profiled_reason *reason,
		      const struct cell *cell, struct arena *arena)
{
	double total_ns = u128_to_double(cell->moments.total_ns), exits = (double)cell->moments.count;
	double parts_ns[MEASURE_ASLEEP_TIME + 1] = { 0 }, split_ns = 0, cpu_ns;
	const u128 *value = cell->measures.values;
	struct activity_sums *sums;
	bool is_slow;

#pragma GCC unroll 5
	for (enum measure id = MEASURE_KERNEL_TIME; id <= MEASURE_ASLEEP_TIME; id++)
		if (measures_have(&cell->measures, id))
			split_ns += parts_ns[id] = u128_to_double(*value++);
	if (reason->is_exit)
		profile->all_waiting_ns += parts_ns[MEASURE_WAITING_TIME];
	if (!reason->is_work)
		return;
	is_slow = reason->activity == ACTIVITY_DEVICE && parts_ns[MEASURE_VMM_TIME] / exits >= SLOW_ACCESS_NS;
	sums = &profile->activities[is_slow ? ACTIVITY_SLOW_DEVICE : reason->activity];
	cpu_ns = MIN(total_ns - split_ns, exits * LONGEST_UNSPLIT_MEAN_NS);
	profile->activities[ACTIVITY_ORDINARY].cpu_ns += total_ns - split_ns - cpu_ns;
	cpu_ns += parts_ns[MEASURE_KERNEL_TIME] + parts_ns[MEASURE_VMM_TIME];
	sums->exits += exits;
	sums->cpu_ns += cpu_ns;
	profile->waiting_ns += parts_ns[MEASURE_WAITING_TIME];
	profile->throttled_ns += parts_ns[MEASURE_THROTTLED_TIME];
	profile->asleep_ns += parts_ns[MEASURE_ASLEEP_TIME];
	profile->unsplit_ns += total_ns - split_ns;
	profile->fallback_ns += reason->is_fallback ? total_ns : 0;
	profile->apic_window_exits += reason->is_apic_window ? exits : 0;
	if (sums == &profile->activities[ACTIVITY_ORDINARY] && cpu_ns > profile->commonest.cpu_ns) {
		if (!profile->commonest.name || strcmp(profile->commonest.name, reason->name))
			profile->commonest.name = arena_strdup(arena, reason->name);
		profile->commonest.cpu_ns = cpu_ns;
	}
}

double profile_working_ns(const struct vm_profile *profile)
{
	return profile->time.followed_ns ? (double)working_time_ns(&profile->time)
					 : profile_measure(profile, MEASURE_PRESENT_NS);
}

double profile_lost_ns(const struct vm_profile *profile)
{
	double sum_ns = profile->waiting_ns + profile->throttled_ns + profile->asleep_ns;

	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		sum_ns += profile->activities[activity].cpu_ns;
	return profile->time.followed_ns ? (double)working_time_overhead_ns(&profile->time) : sum_ns;
}
