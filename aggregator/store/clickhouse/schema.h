/* schema.h: the tables and views of a shard, and the stamp that tells which store it belongs to. */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

struct stamp {
	const char *id, *cluster; /* in the shard's arena */
	size_t shard, shard_count;
};

/* False if the server has no store, or after a failure. Refuses the store of a newer release. */
bool schema_read_stamp(struct shard *shard, struct stamp *stamp);
/* Fails unless it is the shard that the cluster takes it for. */
void schema_check(struct shard *shard);

/* Sets the store's id: that of whoever began to make the store first. */
void schema_claim_id(struct shard *first);
/* Makes what is missing, and the stamp last. `replica` counts from 1, and is 0 without replication. */
void schema_create(struct shard *shard, size_t replica);
