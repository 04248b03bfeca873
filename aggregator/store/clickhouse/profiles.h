/* profiles.h: the table `profiles`. Rows name a profile by its hash, so aggregators need not agree on ids. */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

uint64_t profile_hash(const struct profile *profile);
/* Returns the cluster's one copy of it. Unless the shard is known to have it, adds a row to `new_rows`. */
const struct profile *profile_add(struct shard *shard, const char *host_group, const struct labels *labels,
				  unsigned events, struct buffer *new_rows);
/* Stores the `new_rows` of profile_add, and frees them. */
void profiles_save(struct shard *shard, struct buffer *new_rows);
/* Brings the shard's `profiles` up to date. */
void profiles_load(struct shard *shard);
/* Never NULL, even after a failure. May send a statement. */
const struct profile *profile_find(struct shard *shard, uint64_t hash);
