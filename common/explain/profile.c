/* profile.c: sorts the time of cells by what the vCPU thread was doing. */
#include "common/explain/profile.h"

#include <string.h>

#include "common/base/wide.h"
#include "common/model/exit_class.h"

/* Without parts, a stop or a long wait passes for the time of whatever exit it fell into. */
#define LONGEST_UNSPLIT_MEAN_NS 1e6
#define SLOW_ACCESS_NS 1e6
/* Of a vCPU's time. Wake-ups wait a little on any host. */
#define ORDINARY_WAKEUP_SHARE 0.02
#define USUAL_REASON_COUNT 16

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

struct profiled_reason profile_reason(const struct reason *reason, struct keymap *names)
{
	bool is_work =
		(reason->event == EVENT_VMEXIT || reason->event == EVENT_WAKEUP) && reason_is_work(reason);

	return (struct profiled_reason){
		is_work ? keymap_add_text(names, reason->name) : 0, activity_of(reason),
		.is_exit = reason->event == EVENT_VMEXIT,	    .is_work = is_work,
		.is_fallback = reason_class_is_fallback(reason),    .is_apic_window = is_apic_window(reason)
	};
}

static void add_ordinary_time(struct vm_profile *profile, uint32_t name, double time_ns, struct arena *arena)
{
	if (name >= profile->ordinary_count) {
		size_t count = MAX(2 * (size_t)name, USUAL_REASON_COUNT);
		double *grown = ARENA_NEW(arena, double, count);

		for (size_t i = 0; i < profile->ordinary_count; i++)
			grown[i] = profile->ordinary_ns[i];
		profile->ordinary_ns = grown;
		profile->ordinary_count = count;
	}
	profile->ordinary_ns[name] += time_ns;
	profile->activities[ACTIVITY_ORDINARY].cpu_ns += time_ns;
}

void profile_add_cell(struct vm_profile *profile, const struct profiled_reason *reason,
		      const struct cell *cell, struct arena *arena)
{
	double total_ns, exits, parts_ns[MEASURE_ASLEEP_TIME + 1] = { 0 }, unsplit_ns, cpu_ns, beyond_ns;
	const u128 *value = cell->measures.values;
	enum activity activity = reason->activity;

	if (!reason->is_work) {
		if (reason->is_exit)
			profile->all_waiting_ns +=
				u128_to_double(measures_get(&cell->measures, MEASURE_WAITING_TIME));
		return;
	}
	unsplit_ns = total_ns = u128_to_double(cell->moments.total_ns);
	exits = (double)cell->moments.count;
#pragma GCC unroll 5
	for (enum measure id = MEASURE_KERNEL_TIME; id <= MEASURE_ASLEEP_TIME; id++)
		if (measures_have(&cell->measures, id))
			unsplit_ns -= parts_ns[id] = u128_to_double(*value++);
	if (activity == ACTIVITY_DEVICE && parts_ns[MEASURE_VMM_TIME] >= exits * SLOW_ACCESS_NS)
		activity = ACTIVITY_SLOW_DEVICE;
	cpu_ns = unsplit_ns + parts_ns[MEASURE_KERNEL_TIME] + parts_ns[MEASURE_VMM_TIME];
	beyond_ns =
		activity == ACTIVITY_ORDINARY ? cpu_ns : MAX(0, unsplit_ns - exits * LONGEST_UNSPLIT_MEAN_NS);
	if (beyond_ns)
		add_ordinary_time(profile, reason->name, beyond_ns, arena);
	profile->activities[activity].exits += exits;
	profile->activities[activity].cpu_ns += cpu_ns - beyond_ns;
	profile->waiting_ns += parts_ns[MEASURE_WAITING_TIME];
	profile->throttled_ns += parts_ns[MEASURE_THROTTLED_TIME];
	profile->asleep_ns += parts_ns[MEASURE_ASLEEP_TIME];
	profile->unsplit_ns += unsplit_ns;
	if (reason->is_exit)
		profile->all_waiting_ns += parts_ns[MEASURE_WAITING_TIME];
	if (reason->is_fallback)
		profile->fallback_ns += total_ns;
	if (reason->is_apic_window)
		profile->apic_window_exits += exits;
}

/* Stores give reasons in any order, so ties go by name. */
void profile_finish(struct vm_profile *profile, const struct keymap *names)
{
	double most_ns = 0;

	for (uint32_t i = 0; i < profile->ordinary_count; i++)
		if (profile->ordinary_ns[i] > 0 &&
		    (COMPARE(profile->ordinary_ns[i], most_ns)
			     ?: strcmp(profile->main_ordinary_reason, keymap_key(names, i))) > 0) {
			most_ns = profile->ordinary_ns[i];
			profile->main_ordinary_reason = keymap_key(names, i);
		}
}

double profile_unseen_waiting_ns(const struct vm_profile *profile)
{
	double beyond_ns =
		profile_measure(profile, MEASURE_RUNQ_NS) - (double)working_time_overhead_ns(&profile->time);

	if (working_time_basis(&profile->time) != OVERHEAD_WITHOUT_PARTS)
		return 0;
	return beyond_ns >= ORDINARY_WAKEUP_SHARE * (double)profile->time.followed_ns ? beyond_ns : 0;
}

double profile_working_ns(const struct vm_profile *profile)
{
	return profile->time.followed_ns ? (double)working_time_ns(&profile->time)
					 : profile_measure(profile, MEASURE_PRESENT_NS);
}

double profile_exit_ns(const struct vm_profile *profile)
{
	double sum_ns = profile->waiting_ns + profile->throttled_ns + profile->asleep_ns;

	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		sum_ns += profile->activities[activity].cpu_ns;
	return sum_ns;
}

double profile_lost_ns(const struct vm_profile *profile)
{
	return profile->time.followed_ns ? (double)working_time_overhead_ns(&profile->time)
					 : profile_exit_ns(profile);
}
