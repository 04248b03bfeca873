/*
 * figures.h: the figures of a whole VM that are compared beside its exits.
 *
 * Each is a time over a count, as the mean of an exit is, so it finds its match in the same way. Its count is
 * the time that it is a share of.
 */
#pragma once

#include "common/model/working_time.h"
#include "common/report/selection.h"

/* What a series is of. */
enum subject {
	SUBJECT_OVERHEAD_WITH_PARTS, /* of working time */
	SUBJECT_OVERHEAD_WITHOUT_PARTS,
	SUBJECT_WAITING,    /* of watched vCPU time */
	SUBJECT_WORK,	    /* working time, over the VM's time on its host */
	SUBJECT_GUEST_TIME, /* the same without overhead */
	SUBJECT_EXITS,	    /* the subjects of reasons follow */
};

static inline bool subject_is_overhead(uint32_t subject)
{
	return subject == SUBJECT_OVERHEAD_WITH_PARTS || subject == SUBJECT_OVERHEAD_WITHOUT_PARTS;
}

struct sum {
	double count, time_ns;
};

static inline void sum_add(struct sum *into, struct sum from)
{
	into->count += from.count;
	into->time_ns += from.time_ns;
}

/* What to read for a selection. A VM's work follows from all of its exits, whichever are selected. */
struct selection figures_selection(const struct selection *selection);
/* The time that a VM of the summary was on its host. */
double figures_present_ns(const struct summary *summary, const struct vm *vm);
/*
 * Sets the figures that were measured, and leaves the others alone. Without `is_whole`, as
 * worse_judges_whole_vms has it, that is only the work.
 */
void figures_take(struct sum figures[SUBJECT_EXITS], const struct summary *summary, const struct vm *vm,
		  const struct working_time *time, bool is_whole);
