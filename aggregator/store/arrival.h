/* arrival.h: what kind of thing an arrival is, and what that means for its identity and its retention. */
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

/* The levels that an imported rollup can never fill. Returns how many of `holes` it has set. */
size_t arrival_holes(const struct arrival *arrival, struct hole holes[DETAIL_COUNT]);
