/*
 * host_record.h: what a store remembers of one host, and the rules by which that changes: whether an arrival
 * is already stored, and what a new one adds. A backend loads a record, calls these, and saves the result.
 */
#pragma once

#include "aggregator/store/arrival.h"

/* Identities that have been stored. They outlive the data, so that a late resend still counts once. */
struct identity_range {
	uint64_t run, first_sequence, last_sequence;
	uint64_t since_ns, until_ns; /* the earliest and the latest start among them, by which they lapse */
};

/* It starts zeroed but for `host.name`. The imported rollups of groups are kept under the name "". */
struct host_record {
	struct host host;	       /* but for missing_quanta */
	const struct profile *profile; /* the current one; NULL until the host has delivered something */
	bool changed;		       /* since it was loaded */

	VECTOR(struct span) spans;	    /* in no order; the mark of a lost beginning is among them */
	VECTOR(struct identity_range) seen; /* sorted, and no two of them touch */
	bool has_rollups;		    /* some span is rolled_up */
};

/* What a new arrival has added to the record, for a backend that writes changes and not whole records. */
struct host_addition {
	struct identity identity; /* zeroed for a host's rollup, unless it is in pieces */
	struct timeline timeline; /* a mark among its spans is one to keep */
	bool is_earliest;	  /* the host has no earlier data, so any mark that it had is dropped */
};

/* For loading. Both take their items in any order, overlapping or not; in ascending order is fastest. */
void host_record_add_span(struct host_record *record, const struct span *span);
void host_record_add_seen(struct host_record *record, struct identity_range range);
void host_record_release(struct host_record *record);

/*
 * Sets the arrival's `is_new` and `overlaps`, and enters it if it is new. `profile` is that of its summary.
 * The record borrows text from the arrival, and `*added` lives in `arena`. Not for only_slow_samples.
 */
void host_record_enter(struct host_record *record, struct arrival *arrival, const struct profile *profile,
		       uint64_t now_ns, struct host_addition *added, struct arena *arena);

/* The copy's text lives in `arena`. */
struct host host_copy(const struct host *host, struct arena *arena);
/* For qsort. */
int host_by_name(const void *a, const void *b);

/* Whether forgetting the host turns the span's origin into ORIGIN_ENDED. */
bool host_record_ends_with(const struct host_record *record, const struct span *span);
/* As store_forget_hosts. Returns false if it is not known, or retired already. */
bool host_record_forget(struct host_record *record);
/*
 * Release 0.1.0 notes a clean stop in the host's status alone. If the span is the one before such a stop,
 * this gives it ORIGIN_STOPPED and returns true.
 */
bool host_record_mark_stop(const struct host_record *record, struct span *span);
