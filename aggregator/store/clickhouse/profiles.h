/*
 * profiles.h: the table `profiles`. Rows name a profile by its hash, so aggregators need not agree on ids.
 *
 * A profile never changes, but lapse.c deletes it with the last span that names it. So a writer relies on one
 * being stored only if a recent span of the same host names it.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

uint64_t profile_hash(const struct profile *profile);
/* Returns the cluster's one copy of it. That does not store it. */
const struct profile *profile_intern(struct shard *shard, const char *host_group, const struct labels *labels,
				     unsigned events);
/* Stores them. The list may have repeats. */
void profiles_save(struct shard *shard, const struct profile *const *profiles, size_t count);
/* Brings the shard's `profiles` up to date. */
void profiles_load(struct shard *shard);
/* NULL if the shard does not have it, which is damage. May send a statement. */
const struct profile *profile_find(struct shard *shard, uint64_t hash);
/* Empties the cache now and then. No pointer to a profile may be in use. */
void profiles_trim_cache(struct cluster *cluster);
