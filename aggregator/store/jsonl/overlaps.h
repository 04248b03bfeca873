/*
 * overlaps.h: tells which of the rollups that an import left out hold something that the store lacks.
 *
 * A rollup cannot be taken apart, so a store leaves out whole any that overlaps its data. That is harmless
 * if it has all of it, and a overlap if it has only a part.
 */
#pragma once

#include "aggregator/store/store.h"

/* Starts zeroed. */
struct overlaps {
	uint64_t count;
	const char *first;	    /* which rollup that was, for a message */
	VECTOR(struct span) groups; /* the periods of groups' rollups among them, by since_ns */
	struct arena arena;
};

void overlaps_release(struct overlaps *overlaps);
/* Adds those of a batch that has been put. */
int overlaps_find(struct overlaps *overlaps, struct store *store, const struct arrival *batch, size_t count,
		  struct error *err);
/*
 * Of a line that is only a host's coverage, cuts the times for which its group's rollup has overlapped:
 * reports must not count as present what was left out. Returns false if nothing remains.
 */
bool overlaps_cut_coverage(const struct overlaps *overlaps, struct arrival *arrival, struct arena *arena);
