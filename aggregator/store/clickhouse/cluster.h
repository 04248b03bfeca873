/* cluster.h: runs a task on one shard or on all of them, and says which shard a host belongs to. */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

/* Time limits of one statement: what the receiver can wait for, and what a report or rollup may take. */
#define SHORT_TIMEOUT_NS (20 * NS_PER_S)
#define LONG_TIMEOUT_NS (5 * NS_PER_MINUTE)

typedef void shard_task(struct shard *shard, void *context);

/* Clears the shard's arena and failure, checks its stamp if that is still to be done, and runs the task. */
int shard_run(struct shard *shard, shard_task *task, void *context, uint64_t timeout_ns, struct error *err);
/* The same on all shards in parallel. Returns the failure of the lowest shard that failed. */
int cluster_run(struct cluster *cluster, shard_task *task, void *context, uint64_t timeout_ns,
		struct error *err);
struct shard *cluster_shard_of(struct cluster *cluster, const char *host);

/* One server of the cluster's definition. Both numbers count from 1. */
struct server_address {
	const char *url;
	size_t shard, replica;
};

/* As shard_run, on a connection of its own, for a server that may have no stamp yet or be a spare replica. */
int cluster_visit(struct cluster *cluster, const struct server_address *server, shard_task *task,
		  void *context, uint64_t timeout_ns, struct error *err);
