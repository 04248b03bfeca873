/*
 * lease.h: lets one of the aggregators that share a store do a job, and another once it has stopped.
 *
 * The holder rewrites a record three times in each term. The others claim it when they have seen it stand
 * still for a whole term, so no two clocks are compared. ClickHouse has no locks, and the last write wins:
 * a claim counts only if it is still there a second later.
 */
#pragma once

#include "aggregator/store/store.h"

/* The kind of record, with the version of its format. Each is named after its job. */
#define LEASE_KIND "leases.1"

/* It starts zeroed but for `holder`, which names this aggregator, or is NULL if the store is not shared. */
struct lease {
	const char *holder;
	bool is_failing; /* set by a holder that cannot do the job: it lets the lease lapse */
	bool is_held;
	uint64_t next_ns;	      /* when lease_update next has work; 0 makes it look at once */
	uint64_t looked_ns;	      /* when it last read the record */
	uint64_t seen_hash, still_ns; /* of the record, and for how long it has been seen so */
};

/*
 * Keeps or claims the lease on a job that is done each `step_ns`. Its term is a step and a half.
 * No job's name may start with another's.
 */
int lease_update(struct lease *lease, struct store *store, const char *job, uint64_t step_ns, uint64_t now_ns,
		 struct error *err);
