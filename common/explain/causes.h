/* causes.h: the table of the causes that `explain` can name. A new one is one entry in causes.c. */
#pragma once

#include "common/explain/profile.h"

/* One share of a VM's lost time. The shares of a VM do not overlap, so no time is counted twice. */
struct time_share {
	enum share_source {
		SOURCE_HOLDER,	 /* `index` is an enum wait_kind, and `name` the holder's */
		SOURCE_QUOTA,	 /* `name` is the cgroup */
		SOURCE_SLEEP,	 /* `index` is an enum sleep_place, and `name` a cgroup */
		SOURCE_ACTIVITY, /* `index` is an enum activity, and `name` the device's access */
		SOURCE_STOP,
	} source;
	int index;
	const char *name; /* or NULL */
	double time_ns;
	double exits; /* of an activity */
};

struct cause {
	const char *name; /* several entries may have one */

	/* The shares that it takes. Each share goes to the first entry that fits. */
	enum share_source source;
	unsigned indexes; /* a bit for each */
	/* Optional: a further condition. */
	bool (*fits)(const struct vm_profile *profile, const struct time_share *share);

	/* With less than this, the evidence is too thin. The rate is of exits in a second of working time. */
	double least_percent, least_rate;

	/* Optional: who or what is to blame, or NULL if that cannot be told. */
	const char *(*culprit)(const struct vm_profile *profile, const struct time_share *share,
			       struct arena *arena);
	bool has_own_culprits; /* each VM has its own, so findings of several VMs merge whatever theirs are */

	const char *what;	  /* what the VM was doing: "waiting for a host CPU" */
	const char *with_culprit; /* goes between that and the culprit */
	const char *remedy;
	const char *more; /* the options of a report that shows more */
};

/* NULL if no cause explains the share. */
const struct cause *cause_of(const struct vm_profile *profile, const struct time_share *share);
/* The remedy for this culprit, which may be NULL. */
const char *cause_remedy(const struct cause *cause, const char *culprit);

/* For the time that no other takes. */
extern const struct cause cause_unexplained;
/* The same for a wait whose holder is not known, which has a remedy of its own. */
extern const struct cause cause_unknown_holder;
