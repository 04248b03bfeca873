/* snapshot.h: what one read has learned about a shard, so that its scans need not ask again. */
#pragma once

#include "aggregator/store/clickhouse/orphans.h"

/* The periods that an export is about to ask for, read in one statement. */
struct read_ahead {
	struct arena arena;
	struct level level;
	struct range range;
	VECTOR(const struct summary *) summaries;
	struct unit_weights steps; /* of `level`, from the end of `range` on */
};

struct snapshot {
	struct arena arena;
	struct range days;
	uint64_t taken_ns;
	struct expiries expiries;
	/* For each tier, the stale units: those behind their sources, or made from a stale unit. */
	struct time_units stale[TIER_COUNT];
	struct strings hosts; /* see snapshot_hosts */
	bool has_hosts, has_profiles;
	struct read_ahead ahead;
};

/* The shard's snapshot, which is taken anew unless it covers the range. It lasts until the read ends. */
struct snapshot *snapshot_of(struct shard *shard, struct range range);
/* The stale units that overlap the range. */
struct time_units snapshot_stale(const struct snapshot *snapshot, int tier, struct range range);
/* Where the range can have orphans. */
struct orphan_scope snapshot_orphan_scope(const struct snapshot *snapshot, struct range range);
/* The sorted names of the shard's hosts, with those that have nothing but orphans so far. */
const struct strings *snapshot_hosts(struct shard *shard);
/* Follows a scan. Fails if the read has taken so long that rows which it needed may have been removed. */
void snapshot_confirm(struct shard *shard, int tier, struct range range);
