/* working_time.c: which samples are work, halts or stops, and the figures that follow. */
#include "common/model/working_time.h"

#include <math.h>
#include <string.h>

#define VMX_PAUSE 40
#define SVM_PAUSE 0x77

/* A spin is of class `idle`, since its length is the guest's choice, but the guest has work to do. */
static bool is_spin(const struct reason *reason)
{
	return reason->isa == ISA_VMX ? code_without_flags(ISA_VMX, reason->code) == VMX_PAUSE
				      : reason->isa == ISA_SVM && reason->code == SVM_PAUSE;
}

void working_time_add(struct working_time *time, const struct reason *reason, __int128 ns)
{
	if (reason->event == EVENT_WAKEUP && reason->code != CODE_STOPPED) {
		time->halted_ns -= ns;
		time->overhead_ns += ns;
	} else if (reason->event != EVENT_VMEXIT) {
		return;
	} else if (reason->code == CODE_STOPPED) {
		time->stopped_ns += ns;
	} else if (reason_is_idle(reason) && !is_spin(reason)) {
		time->halted_ns += ns;
	} else {
		time->overhead_ns += ns;
	}
}

void working_time_merge(struct working_time *into, const struct working_time *from)
{
	into->followed_ns += from->followed_ns;
	into->split_ns += from->split_ns;
	into->halted_ns += from->halted_ns;
	into->stopped_ns += from->stopped_ns;
	into->overhead_ns += from->overhead_ns;
	into->sees_stops |= from->sees_stops;
}

static u128 within_followed(const struct working_time *time, __int128 ns)
{
	return MAX(0, MIN(ns, time->followed_ns));
}

u128 working_time_overhead_ns(const struct working_time *time)
{
	return within_followed(time, time->overhead_ns);
}

u128 working_time_ns(const struct working_time *time)
{
	return within_followed(
		time, MAX(time->overhead_ns, time->followed_ns - time->halted_ns - time->stopped_ns));
}

void working_time_to_measures(const struct working_time *time, struct measure_sums *sums)
{
	if (time->followed_ns <= 0)
		return;
	measure_sums_add(sums, MEASURE_FOLLOWED_NS, time->followed_ns);
	measure_sums_add(sums, MEASURE_WORKING_NS, working_time_ns(time));
	measure_sums_add(sums, MEASURE_OVERHEAD_NS, working_time_overhead_ns(time));
	if (time->sees_stops)
		measure_sums_add(sums, MEASURE_STOPPED_NS, within_followed(time, time->stopped_ns));
	if (time->split_ns > 0)
		measure_sums_add(sums, MEASURE_SPLIT_NS, within_followed(time, time->split_ns));
}

static struct working_time of_measures(const struct measures *measures)
{
	enum measure base =
		measures_have(measures, MEASURE_FOLLOWED_NS) ? MEASURE_FOLLOWED_NS : MEASURE_VCPU_NS;
	struct working_time time = {
		.followed_ns = measures_get(measures, base),
		.split_ns = measures_get(measures, MEASURE_SPLIT_NS),
		.stopped_ns = measures_get(measures, MEASURE_STOPPED_NS),
		.overhead_ns = measures_get(measures, MEASURE_OVERHEAD_NS),
		.sees_stops = measures_have(measures, MEASURE_STOPPED_NS),
	};

	time.halted_ns = time.followed_ns - time.stopped_ns - measures_get(measures, MEASURE_WORKING_NS);
	return time;
}

void working_times_of(const struct summary *summary, struct working_time *times)
{
	bool is_split = summary->events >> EVENT_WAKEUP & 1, has_stops = false, needs_cells = false;

	memset(times, 0, summary->vm_count * sizeof(*times));
	for (size_t i = 0; i < summary->vm_count; i++)
		needs_cells |= !measures_have(&summary->vms[i].measures, MEASURE_WORKING_NS);
	for (size_t i = 0; needs_cells && i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		const struct reason *reason = &summary->reasons[cell->reason];

		working_time_add(&times[cell->vm], reason, cell->moments.total_ns);
		is_split |= !!(cell->measures.measured & MEASURES_OF_PARTS);
		has_stops |= reason->code == CODE_STOPPED;
	}
	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct measures *measures = &summary->vms[i].measures;

		if (measures_have(measures, MEASURE_WORKING_NS)) {
			times[i] = of_measures(measures);
		} else if (summary->events >> EVENT_VMEXIT & 1) {
			times[i].followed_ns = measures_get(measures, MEASURE_VCPU_NS);
			times[i].split_ns = is_split ? times[i].followed_ns : 0;
			times[i].sees_stops = is_split || has_stops;
		}
		if (!times[i].followed_ns)
			times[i] = (struct working_time){ 0 };
	}
}

double working_time_percent_overhead(const struct working_time *time)
{
	u128 working_ns = working_time_ns(time);

	return working_ns ? 100 * (double)working_time_overhead_ns(time) / (double)working_ns : NAN;
}

double working_time_percent_stopped(const struct working_time *time)
{
	if (!time->sees_stops || time->followed_ns <= 0)
		return NAN;
	return 100 * (double)within_followed(time, time->stopped_ns) / (double)time->followed_ns;
}

enum overhead_basis working_time_basis(const struct working_time *time)
{
	if (time->followed_ns <= 0)
		return OVERHEAD_UNMEASURED;
	if (time->split_ns <= 0)
		return OVERHEAD_WITHOUT_PARTS;
	return time->split_ns < time->followed_ns ? OVERHEAD_MIXED : OVERHEAD_WITH_PARTS;
}
