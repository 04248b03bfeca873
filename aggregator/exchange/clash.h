/*
 * clash.h: tells which of the rollups that an import left out hold something that the store lacks.
 *
 * A rollup cannot be taken apart, so a store leaves out whole any that overlaps its data. That is harmless
 * if it has all of it, and a clash if it has only a part.
 */
#pragma once

#include "aggregator/store/store.h"

/* Starts zeroed. */
struct clashes {
	uint64_t count;
	const char *first;	    /* which rollup that was, for a message */
	VECTOR(struct span) groups; /* the periods of groups' rollups among them, by since_ns */
	struct arena arena;
};

void clashes_release(struct clashes *clashes);
/* Adds those of a batch that has been put. */
int clashes_find(struct clashes *clashes, struct store *store, const struct arrival *batch, size_t count,
		 struct error *err);
/*
 * Of a line that is only a host's coverage, cuts the times for which its group's rollup has clashed: reports
 * must not count as present what was left out. Returns false if nothing remains.
 */
bool clashes_cut_coverage(const struct clashes *clashes, struct arrival *arrival, struct arena *arena);
