/*
 * orphans.h: summaries that are in `data` but not in `spans`, because their writer was cut off in between.
 *
 * Each insert of data says in itself what it adds to the timelines: a raw summary by its head, and a host's
 * imported rollup by rows of detail 'span', which lie with its share of the group. No rollup of a group is
 * marked as up to date before the orphans among its sources have been recorded in `spans`. So a reader finds
 * all orphans by looking in the few units that are behind, and in the group's days, which feed no rollup.
 */
#pragma once

#include "aggregator/store/clickhouse/host_records.h"
#include "aggregator/store/clickhouse/rows.h"
#include "aggregator/store/clickhouse/weights.h"

/* Where to look. */
struct orphan_scope {
	struct range range;
	const struct strings *hosts;	     /* NULL for all */
	unsigned tiers;			     /* a bit for each; those that can have no orphans are ignored */
	struct time_units units[TIER_COUNT]; /* where a tier has any here, only in those */
};

#define ALL_TIERS ((1u << TIER_COUNT) - 1)

/* The 'span' rows of an imported rollup of a host. `place` is that of its share of the group. */
void orphans_put_span_rows(struct buffer *out, struct row_place place, const struct arrival *arrival,
			   const struct profile *profile);
/* A condition on `data` that selects the scope's heads and 'span' rows. */
void sql_orphan_candidates(struct shard *shard, const struct orphan_scope *scope);

struct orphans {
	struct orphan *items;
	size_t count;
};

/* In the shard's arena. Those in partitions that are declared dropped are left out: they will never count. */
struct orphans orphans_find(struct shard *shard, const struct orphan_scope *scope,
			    const struct expiries *expiries);
/* Load the records after finding the orphans, or one that is recorded in between is in neither. */
void orphans_enter(const struct orphans *orphans, struct host_records *records, uint64_t now_ns);
/*
 * Finds them, and saves them in `spans`. That is also due before a partition is dropped, and before a write
 * to a later generation: a resend replaces an orphan's rows only within its own generation.
 */
void orphans_record(struct shard *shard, const struct orphan_scope *scope, const struct expiries *expiries,
		    uint64_t now_ns);
