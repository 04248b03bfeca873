/* gauges.h: the latest ratios that this process worked out, for /metrics. Any thread may call these. */
#pragma once

#include "common/base/arena.h"

/* The time that exits took in the last step, over what they would have taken at their baselines. */
struct gauge {
	const char *rule, *host_group;
	const char *host; /* NULL for the whole group */
	double ratio;
};

/* No two have the same rule, group and host. The visitor runs under a lock. */
void gauges_visit(void (*visit)(void *context, const struct gauge *gauge), void *context);
/*
 * Replaces all gauges with copies of these. Where several have the same rule, group and host, as for several
 * kinds of event, it keeps the worst.
 */
void gauges_publish(const struct gauge *gauges, size_t count);
