/* cluster.c: runs tasks on shards, with a thread for each. */
#include "aggregator/store/clickhouse/cluster.h"

#include <stdlib.h>

#include <xxhash.h>

#include "aggregator/store/clickhouse/stamp.h"

struct task_run {
	struct shard *shard;
	shard_task *task;
	void *context;
	uint64_t timeout_ns;
	pthread_t thread;
	bool threaded;
};

static void *run_task(void *argument)
{
	struct task_run *run = argument;
	struct shard *shard = run->shard;

	shard_begin(shard, run->timeout_ns);
	if (!shard->checked)
		stamp_check(shard);
	if (!shard->failure)
		run->task(shard, run->context);
	return NULL;
}

int shard_run(struct shard *shard, shard_task *task, void *context, uint64_t timeout_ns, struct error *err)
{
	run_task(&(struct task_run){ shard, task, context, timeout_ns });
	if (shard->failure)
		*err = shard->err;
	return shard->failure;
}

int cluster_run(struct cluster *cluster, shard_task *task, void *context, uint64_t timeout_ns,
		struct error *err)
{
	struct task_run *runs = xcalloc(cluster->shard_count, sizeof(*runs));
	int ret = 0;

	for (size_t i = 0; i < cluster->shard_count; i++) {
		runs[i] = (struct task_run){ &cluster->shards[i], task, context, timeout_ns };
		runs[i].threaded = i && !pthread_create(&runs[i].thread, NULL, run_task, &runs[i]);
	}
	for (struct task_run *run = runs; run < runs + cluster->shard_count; run++) {
		if (run->threaded)
			pthread_join(run->thread, NULL);
		else
			run_task(run);
		if (!ret && run->shard->failure) {
			ret = run->shard->failure;
			*err = run->shard->err;
		}
	}
	free(runs);
	return ret;
}

struct shard *cluster_shard_of(struct cluster *cluster, const char *host)
{
	return &cluster->shards[XXH3_64bits(host, strlen(host)) % cluster->shard_count];
}

int cluster_visit(struct cluster *cluster, const struct server_address *server, shard_task *task,
		  void *context, uint64_t timeout_ns, struct error *err)
{
	struct shard shard = { cluster, server->url, server->shard, .checked = true };
	int ret = shard_run(&shard, task, context, timeout_ns, err);

	shard_release(&shard);
	return ret;
}
