/* migration.c: the steps from each format to the next. */
#include "aggregator/store/clickhouse/migration.h"

#include <unistd.h>

#include "aggregator/store/clickhouse/schema.h"
#include "aggregator/store/clickhouse/stamp.h"
#include "common/base/log.h"

/* ClickHouse may refuse a statement while another aggregator is running the same one. */
#define MAX_TRIES 5
#define RETRY_DELAY_US 200000

struct server_visit {
	const struct migration *migration;
	const struct server_address *server;
	const struct step *step;
};

struct step {
	unsigned format; /* the first that has what the step makes */
	void (*run)(struct shard *shard, const struct server_visit *visit);
};

/*
 * Nothing changes unless all servers answer, since a replica of 18.16 that misses an ALTER refuses to start.
 * Each must also prove to be part of the store, or a shard that was lost would come back empty.
 */
static void check_server(struct shard *shard, const struct server_visit *visit)
{
	if (visit->migration->from_format)
		stamp_check(shard);
	else
		schema_create_database(shard);
}

static void create_tables(struct shard *shard, const struct server_visit *visit)
{
	schema_create_tables(shard, visit->server->replica,
			     visit->migration->server_count > shard->cluster->shard_count);
}

static void alter_data(struct shard *shard, const struct server_visit *visit)
{
	schema_add_format_2_columns(shard, "data");
}

static void alter_all_data(struct shard *shard, const struct server_visit *visit)
{
	schema_add_format_2_columns(shard, "all_data");
}

static void alter_hosts(struct shard *shard, const struct server_visit *visit)
{
	schema_add_lossy_column(shard, "hosts");
	schema_add_lossy_column(shard, "all_hosts");
}

static void create_slow_samples(struct shard *shard, const struct server_visit *visit)
{
	schema_create_slow_samples(shard, visit->server->replica);
}

static void sync_merges(struct shard *shard, const struct server_visit *visit)
{
	schema_sync_merges(shard);
}

static void write_stamp(struct shard *shard, const struct server_visit *visit)
{
	stamp_write(shard);
}

static const struct step steps[] = {
	{ FORMAT_VERSION, check_server },
	{ 1, create_tables },
	{ 2, alter_data },
	{ 2, alter_all_data },
	{ 2, alter_hosts },
	{ 2, create_slow_samples },
	{ 2, sync_merges },
	{ FORMAT_VERSION, write_stamp },
};

static void run_step(struct shard *shard, void *context)
{
	const struct server_visit *visit = context;

	/* Each step has a new connection, which learns the release from this. */
	if (visit->step->run != check_server)
		check_server(shard, visit);
	visit->step->run(shard, visit);
}

/* The entry server goes last, so that whoever asks it again finds out that work is left. */
static int run_step_everywhere(struct cluster *cluster, const struct migration *migration,
			       const struct step *step, struct error *err)
{
	int ret = 0;

	for (int is_entry = 0; is_entry <= 1; is_entry++) {
		for (size_t i = 0; i < migration->server_count && ret >= 0; i++) {
			struct server_visit visit = { migration, &migration->servers[i], step };

			if (is_entry == !strcmp(visit.server->url, migration->entry_url))
				ret = cluster_visit(cluster, visit.server, run_step, &visit, LONG_TIMEOUT_NS,
						    err);
		}
	}
	return ret;
}

static void claim_id(struct shard *shard, void *context)
{
	schema_create_database(shard);
	stamp_claim_id(shard);
}

static int run_steps(struct cluster *cluster, const struct migration *migration, struct error *err)
{
	int ret = 0;

	if (!migration->from_format)
		ret = cluster_visit(cluster, migration->servers, claim_id, NULL, LONG_TIMEOUT_NS, err);
	for (const struct step *step = steps; step < steps + ARRAY_SIZE(steps) && ret >= 0; step++)
		if (step->format > migration->from_format)
			ret = run_step_everywhere(cluster, migration, step, err);
	return ret;
}

static int refuse_shared_urls(const struct migration *migration, struct error *err)
{
	const struct server_address *servers = migration->servers;

	for (size_t i = 0; i < migration->server_count; i++)
		for (size_t j = 0; j < i; j++)
			if (!strcmp(servers[i].url, servers[j].url))
				return error_set(
					err, -EUSAGE,
					"two servers of the cluster would both be at %s; give --clickhouse "
					"the URL of each shard, in order and separated by commas",
					servers[i].url);
	return 0;
}

int migration_run(struct cluster *cluster, const struct migration *migration, struct error *err)
{
	int ret = refuse_shared_urls(migration, err);

	if (ret < 0)
		return ret;
	for (int tries = 1; (ret = run_steps(cluster, migration, err)) == -EIO && tries < MAX_TRIES; tries++)
		usleep(RETRY_DELAY_US);
	if (ret < 0)
		return migration->from_format
			       ? error_wrap(err, ret,
					    "cannot migrate the store to format %d: ", FORMAT_VERSION)
			       : ret;
	if (migration->from_format)
		log_info("migrated the store from format %u to %d; upgrade any other aggregator that uses it",
			 migration->from_format, FORMAT_VERSION);
	cluster->format = FORMAT_VERSION;
	return 0;
}
