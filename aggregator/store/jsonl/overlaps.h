/*
 * overlaps.h: the rollups that an import has left out, although they hold something that the store lacks.
 *
 * A rollup cannot be taken apart, so a store leaves out whole any that overlaps its data. That is harmless
 * if the store has all of it. If it has only a part, `import` must say so.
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
void overlaps_add(struct overlaps *overlaps, const struct arrival *batch, size_t count);
/*
 * Of a line that is only a host's coverage, cuts the times for which its group's rollup has overlapped:
 * reports must not count as present what was left out. Returns false if nothing remains.
 */
bool overlaps_cut_coverage(const struct overlaps *overlaps, struct arrival *arrival, struct arena *arena);
