/* working_time.c: which samples are work, halts or stops, and the figures that follow. */
#include "common/model/working_time.h"

#include <math.h>

void working_time_add(struct working_time *time, const struct reason *reason, __int128 ns)
{
	if (reason->event == EVENT_WAKEUP && reason->code != CODE_STOPPED) {
		time->halted_ns -= ns;
		time->overhead_ns += ns;
	} else if (reason->event != EVENT_VMEXIT) {
		return;
	} else if (reason->code == CODE_STOPPED) {
		time->stopped_ns += ns;
	} else if (!reason_is_work(reason)) {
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
	measure_sums_add(sums, MEASURE_TALLIED_NS, sums->values[MEASURE_VCPU_NS]);
	measure_sums_add(sums, MEASURE_FOLLOWED_NS, MAX(time->followed_ns, 0));
	measure_sums_add(sums, MEASURE_WORKING_NS, working_time_ns(time));
	measure_sums_add(sums, MEASURE_OVERHEAD_NS, working_time_overhead_ns(time));
	if (time->sees_stops)
		measure_sums_add(sums, MEASURE_STOPPED_NS, within_followed(time, time->stopped_ns));
	if (time->split_ns > 0)
		measure_sums_add(sums, MEASURE_SPLIT_NS, within_followed(time, time->split_ns));
}

static struct working_time of_measures(const struct measures *measures)
{
	struct working_time time = {
		.followed_ns = measures_have(measures, MEASURE_FOLLOWED_NS)
				       ? measures_get(measures, MEASURE_FOLLOWED_NS)
				       : measures_get(measures, MEASURE_VCPU_NS),
		.split_ns = measures_get(measures, MEASURE_SPLIT_NS),
		.stopped_ns = measures_get(measures, MEASURE_STOPPED_NS),
		.overhead_ns = measures_get(measures, MEASURE_OVERHEAD_NS),
		.sees_stops = measures_have(measures, MEASURE_STOPPED_NS),
	};

	time.halted_ns = time.followed_ns - time.stopped_ns - measures_get(measures, MEASURE_WORKING_NS);
	return time;
}

/* The vCPU time of an entry that no agent's measures account for. */
static u128 untallied_ns(const struct measures *measures)
{
	u128 vcpu_ns = measures_get(measures, MEASURE_VCPU_NS);

	if (!measures_have(measures, MEASURE_WORKING_NS))
		return vcpu_ns;
	if (!measures_have(measures, MEASURE_TALLIED_NS))
		return 0;
	return vcpu_ns - MIN(vcpu_ns, measures_get(measures, MEASURE_TALLIED_NS));
}

bool working_times_are_stated(const struct summary *summary)
{
	for (size_t i = 0; i < summary->vm_count; i++)
		if (untallied_ns(&summary->vms[i].measures))
			return false;
	return true;
}

/* What cells show that their source measured. */
struct evidence {
	u128 exit_ns, parts_ns;
	bool has_stops;
};

static struct evidence add_cells(const struct summary *summary, struct working_time *times)
{
	struct evidence evidence = { 0 };

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		const struct reason *reason = &summary->reasons[cell->reason];

		working_time_add(&times[cell->vm], reason, cell->moments.total_ns);
		if (reason->event != EVENT_VMEXIT)
			continue;
		if (reason->code == CODE_STOPPED) {
			evidence.has_stops = true;
			continue;
		}
		evidence.exit_ns += cell->moments.total_ns;
		evidence.parts_ns += measures_total(&cell->measures, MEASURES_OF_PARTS);
	}
	return evidence;
}

/* `time` holds the sums of all of the VM's cells, also of those that its measures account for. */
static void complete(struct working_time *time, const struct measures *measures, double split_share)
{
	u128 rest_ns = untallied_ns(measures);
	struct working_time tallied;

	time->followed_ns = rest_ns;
	time->split_ns = split_share == 1 ? rest_ns : (u128)(split_share * (double)rest_ns);
	if (!measures_have(measures, MEASURE_WORKING_NS))
		return;
	tallied = of_measures(measures);
	time->followed_ns += tallied.followed_ns;
	time->split_ns = split_share == 1 ? time->split_ns + tallied.split_ns : tallied.split_ns;
	/* A stop that still lasts has no cell. */
	time->stopped_ns = MAX(time->stopped_ns, tallied.stopped_ns);
	time->sees_stops |= tallied.sees_stops;
}

void working_times_of(const struct summary *summary, struct working_time *times)
{
	bool has_exits = summary->events >> EVENT_VMEXIT & 1;
	struct evidence evidence = { 0 };
	double split_share = 1;

	for (size_t i = 0; i < summary->vm_count; i++)
		times[i] = (struct working_time){ 0 };
	if (has_exits && !working_times_are_stated(summary))
		evidence = add_cells(summary, times);
	if (!(summary->events >> EVENT_WAKEUP & 1))
		split_share = evidence.parts_ns ? (double)evidence.parts_ns / (double)evidence.exit_ns : 0;
	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct measures *measures = &summary->vms[i].measures;

		if (has_exits && untallied_ns(measures)) {
			times[i].sees_stops = split_share > 0 || evidence.has_stops;
			complete(&times[i], measures, split_share);
		} else if (measures_have(measures, MEASURE_WORKING_NS)) {
			times[i] = of_measures(measures);
		} else {
			times[i] = (struct working_time){ 0 };
		}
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
