/*
 * working_time.h: the one rule for working time, overhead and stopped time.
 *
 * A vCPU has work unless it is halted or stopped; the delay of a halt's wake-up is work again. Overhead is
 * the working time that is spent outside the guest.
 *
 * An agent applies the rule to each quantum, with exits clipped to it, and stores the result as measures of
 * the VM. For a VM without those measures, readers apply the same rule to its cells. So they do for a rollup
 * that holds both sorts of data, which they know by its tallied_ns being less than its vcpu_ns.
 */
#pragma once

#include "common/model/summary.h"

/*
 * Sums over vCPUs. They merge by adding, and start zeroed. They are signed, and nothing is clamped until they
 * are read, so a halt that is counted in a later quantum than it began in distorts no longer window.
 */
struct working_time {
	__int128 followed_ns; /* the vCPU time that the rest are of */
	__int128 split_ns;    /* the share of that for which parts and wake-ups were measured */
	__int128 halted_ns;   /* halts, less the delays of their wake-ups */
	__int128 stopped_ns, overhead_ns;
	bool sees_stops; /* without it, `stopped_ns` was not measured, and stops pass for halts or exits */
};

/* Counts time in samples of any kind of event; those that overlap exits are ignored. It may be negative. */
void working_time_add(struct working_time *time, const struct reason *reason, __int128 ns);
void working_time_merge(struct working_time *into, const struct working_time *from);
/* Adds the measures that state it to those of a VM, which must have its vcpu_ns by now. */
void working_time_to_measures(const struct working_time *time, struct measure_sums *sums);

/*
 * Sets `times[i]` for each VM `i` of a summary, from its measures or else from its cells. It is left zeroed
 * if the VM's vCPU time or its exits were not measured. A scan must give all kinds of events, and the
 * measures of cells.
 */
void working_times_of(const struct summary *summary, struct working_time *times);
/* Whether that reads no cell, since an agent has stated them all. */
bool working_times_are_stated(const struct summary *summary);

u128 working_time_ns(const struct working_time *time);
u128 working_time_overhead_ns(const struct working_time *time);
/* In percent, or NAN where it was not measured. Overhead is NAN too if there was no work. */
double working_time_percent_overhead(const struct working_time *time);
double working_time_percent_stopped(const struct working_time *time);

/* Overhead with parts includes the delay of wake-ups, so only figures of one basis can be compared. */
enum overhead_basis { OVERHEAD_UNMEASURED, OVERHEAD_WITHOUT_PARTS, OVERHEAD_WITH_PARTS, OVERHEAD_MIXED };

enum overhead_basis working_time_basis(const struct working_time *time);
