/*
 * lapse.h: when a store may forget that it has had a summary.
 *
 * Spans, identities, hosts and profiles outlive the data that they describe, and lapse once nothing is left
 * of their time at any level. A summary that is resent after that counts once all the same: its first copy
 * has gone.
 */
#pragma once

#include "aggregator/store/range.h"
#include "aggregator/store/timeline.h"

struct lapse {
	/* Nothing lapses that overlaps this: the longest retention, up to a little after now. */
	struct range recent;
	VECTOR(struct range) kept; /* the times that hold data, by their starts; no two of them touch */
	/* What the backend has freed, for the log. */
	uint64_t host_count, span_count, profile_count;
};

/* Notes a time of which some level holds data. They may come in any order, and overlap. */
void lapse_keep(struct lapse *lapse, uint64_t since_ns, uint64_t until_ns);
/* Whether what describes the time between the two, which may be equal, has lapsed. */
bool lapse_has(const struct lapse *lapse, uint64_t since_ns, uint64_t until_ns);
/*
 * Removes the lapsed spans of a normalized timeline, and returns how many. One stays where a gap after it
 * reaches into what is kept, so that the gap still counts. `goes_on` says that the host has later spans
 * than these which stay.
 */
size_t lapse_trim(const struct lapse *lapse, struct timeline *timeline, bool goes_on);
