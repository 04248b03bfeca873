/* blame.h: divides the time that one VM lost on one host among causes. */
#pragma once

#include "common/explain/causes.h"

struct cause_time {
	const struct cause *cause;
	const char *culprit; /* or NULL */
	const char *detail;  /* what the evidence names where there is no culprit; or NULL */
	double time_ns, exits;
};

struct cause_times {
	struct cause_time *items;
	size_t count;
};

/*
 * Only those with enough evidence, and what is left as unexplained if that is much. `is_worse` says that the
 * VM is known to lose more than usual, so that even a little is worth telling.
 */
struct cause_times blames_of(const struct vm_profile *profile, bool is_worse, struct arena *arena);
/* What a blame's time is a share of. */
double blame_whole_ns(const struct vm_profile *profile, const struct cause *cause);
