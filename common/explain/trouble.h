/* trouble.h: the rule for what a VM usually loses, and for the stretch of time in which it lost more. */
#pragma once

#include "common/explain/explain.h"
#include "common/model/working_time.h"

/* What a VM lost in some whole minutes. It is small, since an hour of a large fleet has a million. */
struct lost_time {
	uint32_t minute, minutes; /* its start, counted from 1970, and its length */
	float followed_ns, working_ns, overhead_ns, stopped_ns;
	uint32_t stay; /* for the caller */
	uint8_t basis; /* an enum overhead_basis */
	bool sees_stops;
};

struct lost_time lost_time_of(const struct working_time *time, uint64_t since_ns, uint64_t length_ns);
/* `into` then lasts from the first start to the last end. */
void lost_time_merge(struct lost_time *into, const struct lost_time *from);

static inline uint64_t lost_time_since_ns(const struct lost_time *loss)
{
	return loss->minute * NS_PER_MINUTE;
}

static inline uint64_t lost_time_until_ns(const struct lost_time *loss)
{
	return ((uint64_t)loss->minute + loss->minutes) * NS_PER_MINUTE;
}

/* The usual percent_overhead of the losses of this basis, in any order; NAN if there are too few. */
double trouble_usual_percent(const struct lost_time *losses, size_t count, enum overhead_basis basis);
/* No trouble in these losses has more excess than this. It takes no sorting, and so is much cheaper. */
double trouble_most_excess_ns(const struct lost_time *losses, size_t count);
/*
 * Sets the usual and the trouble of `story`, from one VM's losses in order of time. Only trouble that lasted
 * beyond `window_ns` counts. Returns the index of the loss with which it began.
 */
size_t trouble_find(const struct lost_time *losses, size_t count, uint64_t window_ns,
		    struct explain_story *story);
