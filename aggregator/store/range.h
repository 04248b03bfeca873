/* range.h: a stretch of time, from `since_ns` up to but not including `until_ns`. */
#pragma once

#include "common/base/times.h"
#include "common/base/util.h"

struct range {
	uint64_t since_ns, until_ns;
};

/* No summary starts this late, and a day more still fits a signed 64-bit column. */
#define END_OF_TIME_NS (106750 * NS_PER_DAY)

#define RANGE_ALL ((struct range){ 0, END_OF_TIME_NS })
/* What a range starts as before it is widened to hold some times. */
#define RANGE_NONE ((struct range){ UINT64_MAX, 0 })

/* Cut off at END_OF_TIME_NS. */
static inline struct range range_clamp(uint64_t since_ns, uint64_t until_ns)
{
	return (struct range){ MIN(since_ns, END_OF_TIME_NS), MIN(until_ns, END_OF_TIME_NS) };
}

/* The whole days that hold the window: as far as it can be widened. */
static inline struct range range_in_days(struct range window)
{
	return (struct range){ time_floor(window.since_ns, NS_PER_DAY),
			       time_ceil(window.until_ns, NS_PER_DAY) };
}

/* If the two do not overlap, the result does not end after its start. */
static inline struct range range_intersect(struct range a, struct range b)
{
	return (struct range){ MAX(a.since_ns, b.since_ns), MIN(a.until_ns, b.until_ns) };
}

/* Widens the range, which may be RANGE_NONE, to hold the time. */
static inline void range_include(struct range *range, uint64_t time_ns)
{
	*range = (struct range){ MIN(range->since_ns, time_ns), MAX(range->until_ns, time_ns + 1) };
}
