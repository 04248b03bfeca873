/* profile.h: where the working time of one VM on one host went, summed over a window. */
#pragma once

#include "common/base/keymap.h"
#include "common/model/working_time.h"

/* What the host's CPU was doing during an exit. Each exit of a guest that had work is of one activity. */
enum activity {
	ACTIVITY_ORDINARY, /* all the rest, wake-ups included */
	ACTIVITY_CLOCK,
	ACTIVITY_DEVICE,
	ACTIVITY_SLOW_DEVICE, /* one that keeps the VMM busy for long at each access */
	ACTIVITY_FAULT,
	ACTIVITY_APIC, /* what APICv or AVIC would have done without an exit */
	ACTIVITY_NESTED,
	ACTIVITY_SPIN,
	ACTIVITY_BUS_LOCK,
	ACTIVITY_COUNT
};

struct activity_sums {
	double exits;
	double cpu_ns;
};

/* It starts zeroed. Times other than `time` are only compared and printed, and so need not be exact. */
struct vm_profile {
	struct working_time time;
	struct measures measures; /* those of the VM */

	/* These four add up to the time of the exits that are work. */
	struct activity_sums activities[ACTIVITY_COUNT];
	double waiting_ns, throttled_ns, asleep_ns;
	double unsplit_ns; /* the share of the activities' time for which there are no parts */

	double all_waiting_ns;	  /* in halts too, which is what the waits for holders add up to */
	double fallback_ns;	  /* in exits whose class lacks the access */
	double apic_window_exits; /* of reasons that a host with APICv or AVIC does not have */
	/* The time of ACTIVITY_ORDINARY, by the number of each reason's name; and the name with the most. */
	double *ordinary_ns;
	size_t ordinary_count;
	const char *main_ordinary_reason;

	const struct wait *waits; /* the longest first */
	size_t wait_count;
};

/* What a profile makes of a reason. It is worked out once for all the cells of a summary. */
struct profiled_reason {
	uint32_t name; /* its number, if it is work */
	enum activity activity;
	bool is_exit, is_work, is_fallback, is_apic_window;
};

struct profiled_reason profile_reason(const struct reason *reason, struct keymap *names);
/* Adds a `vmexit` or `wakeup` cell, and ignores any other. What it keeps is in `arena`. */
void profile_add_cell(struct vm_profile *profile, const struct profiled_reason *reason,
		      const struct cell *cell, struct arena *arena);
/* After the last cell. */
void profile_finish(struct vm_profile *profile, const struct keymap *names);

static inline double profile_measure(const struct vm_profile *profile, enum measure id)
{
	return (double)measures_get(&profile->measures, id);
}

/* What shares are of: the working time or, where that is unknown, the time on the host. */
double profile_working_ns(const struct vm_profile *profile);
/*
 * Without parts, the delay of a wake-up passes for a halt. This is the waiting that /proc counts beyond the
 * time of all exits that are work, and which must therefore be such delay; or 0 if it is slight.
 */
double profile_unseen_waiting_ns(const struct vm_profile *profile);
/* The time of the cells that are work: exits and wake-ups. */
double profile_exit_ns(const struct vm_profile *profile);
/* The time that the guest lost while it had work. */
double profile_lost_ns(const struct vm_profile *profile);
