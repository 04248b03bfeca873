/* arrival.h: what a new summary means for a host's record, its timeline and retention, in any backend. */
#pragma once

#include "aggregator/store/store.h"

/* The level of the summary itself: LEVEL_RAW, unless it is an imported rollup. */
struct level arrival_level(const struct arrival *arrival);
bool arrival_is_rollup(const struct arrival *arrival);
/* It has no data: it tells when a host reported, for a time of which only its group's rollups are left. */
bool arrival_is_only_coverage(const struct arrival *arrival);
/* It is a line of an export that has just a summary's slow samples. */
bool arrival_is_only_slow_samples(const struct arrival *arrival);

/* With the host, what makes a raw summary count once. Those of one run have consecutive sequences. */
struct identity {
	uint64_t run, sequence;
};

/* Of a raw summary, or of a group's rollup. */
struct identity arrival_identity(const struct arrival *arrival);
/* That of the rollup of `period` which would hold this summary of a group. */
struct identity group_identity(const struct summary *summary, enum period period);
enum origin arrival_origin(const struct arrival *arrival);
/* The time from which its retention counts: its end, or for history, now. */
uint64_t arrival_fresh_ns(const struct arrival *arrival, uint64_t now_ns);

/* Whether the timeline has every quantum of a host's rollup. */
bool arrival_is_held(const struct arrival *arrival, const struct timeline *timeline);
/*
 * Whether the timeline shows that the store holds some of the arrival already, where identities cannot
 * tell because one of the two is a rollup.
 */
bool arrival_overlaps(const struct arrival *arrival, const struct profile *profile,
		      const struct timeline *timeline);
/*
 * The spans that it adds to its host's timeline, in `arena`. An empty one marks the start of the agent's
 * run; only the mark that came with a host's earliest summary is worth keeping.
 */
struct timeline arrival_spans(const struct arrival *arrival, const struct profile *profile, uint64_t now_ns,
			      struct arena *arena);
/* The levels that an imported rollup can never fill. Returns how many of `holes` it has set. */
size_t arrival_holes(const struct arrival *arrival, struct hole holes[DETAIL_COUNT]);

/*
 * Updates the record, which starts zeroed, but for its name and missing_quanta. It borrows from the
 * arrival. Returns true if the host's current group and labels are now those of this summary.
 */
bool arrival_update_host(const struct arrival *arrival, uint64_t now_ns, struct host *host);
