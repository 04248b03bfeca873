/*
 * stamp.h: the view `store`, which says what store a database belongs to, its shard and its format.
 *
 * Stamps are views of constants because making a view is atomic: of two aggregators that race, one wins.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

#define FORMAT_VERSION 2

struct stamp {
	unsigned format;
	const char *id, *cluster; /* in the shard's arena */
	size_t shard, shard_count;
	bool is_spare; /* `store` is missing because it was being replaced; this is its spare copy */
};

/* False if the server has no store, or after a failure. Refuses the store of a newer release. */
bool stamp_read(struct shard *shard, struct stamp *stamp);
/* Fails unless the server is the shard that the cluster takes it for. Sets the shard's `format`. */
void stamp_check(struct shard *shard);
/* Gives the server a stamp of FORMAT_VERSION. At no moment does a server that had a stamp have none. */
void stamp_write(struct shard *shard);
/* Sets the store's id to that of whichever aggregator began first to make the store. */
void stamp_claim_id(struct shard *first);
