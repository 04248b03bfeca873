/* snapshot.h: what one read has learned about a shard, so that its scans need not ask again. */
#pragma once

#include "aggregator/store/clickhouse/weights.h"

/* Sorted by start. */
struct units {
	struct time_unit *items;
	size_t count;
};

/* The periods that an export is about to ask for. */
struct ahead {
	struct arena arena;
	struct level level;
	struct range range;
	VECTOR(const struct summary *) summaries;
	struct unit_weights steps; /* of `level`, from the end of `range` on */
};

struct snapshot {
	struct arena arena;
	struct range days;
	uint64_t checked_ns;
	struct expiries expiries;
	/* For each tier, the rollups that are behind, or are made from one that is. */
	struct units stale[TIER_COUNT];
	struct strings hosts; /* sorted; see snapshot_hosts */
	bool has_hosts, has_profiles;
	struct ahead ahead;
};

/* It is taken anew unless it covers the range. */
struct snapshot *snapshot_of(struct shard *shard, struct range range);
/* Those that overlap the range. */
struct units snapshot_stale(const struct snapshot *snapshot, int tier, struct range range);
const struct strings *snapshot_hosts(struct shard *shard);
/* After a scan: fails if the read has gone on for so long that rows it counted on may have been removed. */
void snapshot_confirm(struct shard *shard, int tier, struct range range);
