/* stamp.c: reads, checks and replaces a server's stamp. */
#include "aggregator/store/clickhouse/stamp.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* ClickHouse 18.16 cannot replace a view in one step, so this copy is made first, and stays. */
#define SPARE_VIEW "store_2"

enum { UNKNOWN_TABLE = 60, UNKNOWN_DATABASE = 81, TABLE_IS_DROPPED = 218 };

static bool read_view(struct shard *shard, const char *view, struct stamp *stamp)
{
	struct reader row;

	sql_add(shard,
		"SELECT toUInt32(format_version), version(), id, cluster, toUInt32(shard), toUInt32(shards) "
		"FROM %s",
		view);
	row = shard_select(shard);
	if (shard->server_code == UNKNOWN_TABLE || shard->server_code == UNKNOWN_DATABASE ||
	    shard->server_code == TABLE_IS_DROPPED) {
		shard_clear_failure(shard);
		return false;
	}
	stamp->format = get_u32(&row);
	shard_set_release(shard, get_text(&row));
	stamp->id = get_text(&row);
	stamp->cluster = get_text(&row);
	stamp->shard = get_u32(&row);
	stamp->shard_count = get_u32(&row);
	if (shard_next(shard, &row) || strlen(stamp->id) != sizeof(shard->cluster->store.id) - 1)
		shard_damaged(shard, "an answer");
	return true;
}

bool stamp_read(struct shard *shard, struct stamp *stamp)
{
	stamp->is_spare = !read_view(shard, "store", stamp);
	if (stamp->is_spare && !read_view(shard, SPARE_VIEW, stamp))
		return false;
	if (stamp->format > FORMAT_VERSION)
		shard_fail(shard, -ENOTSUP,
			   "the store at %s has format %u, from a newer release; this one reads %d: "
			   "upgrade kvmstat-agg",
			   shard->url, stamp->format, FORMAT_VERSION);
	return !shard->failure;
}

void stamp_check(struct shard *shard)
{
	const struct cluster *cluster = shard->cluster;
	struct stamp stamp;

	if (!stamp_read(shard, &stamp) || strcmp(stamp.id, cluster->store.id))
		shard_fail(
			shard, -ENOENT,
			"ClickHouse at %s does not hold shard %zu of this store; check --clickhouse and the "
			"cluster's definition, or restore that server's database %s",
			shard->url, shard->number, cluster->database);
	else if (stamp.shard != shard->number || stamp.shard_count != cluster->shard_count)
		shard_fail(
			shard, -EINVAL,
			"ClickHouse at %s is shard %zu of %zu, not %zu of %zu; give --clickhouse the URL of "
			"each shard, in order and separated by commas. To change their number, export into a "
			"new store",
			shard->url, stamp.shard, stamp.shard_count, shard->number, cluster->shard_count);
	if (shard->failure)
		return;
	/* No server is stamped before all have their tables, so one stamp of a format speaks for all. */
	shard->format = MAX(stamp.format, cluster->format);
	/* A reader of an older format keeps checking, since an aggregator may migrate the store meanwhile. */
	shard->checked = shard->format == FORMAT_VERSION;
}

static void create_view(struct shard *shard, const char *view, const char *cluster_name)
{
	const struct cluster *cluster = shard->cluster;

	sql_add(shard,
		"CREATE VIEW IF NOT EXISTS %s AS SELECT %d AS format_version, '%s' AS id, %zu AS shard, "
		"%zu AS shards, ",
		view, FORMAT_VERSION, cluster->store.id, shard->number, cluster->shard_count);
	sql_text(shard, cluster_name);
	sql_add(shard, " AS cluster");
	shard_execute(shard);
}

void stamp_write(struct shard *shard)
{
	struct stamp old;
	bool has_old = stamp_read(shard, &old);

	if (has_old && old.format < FORMAT_VERSION) {
		create_view(shard, SPARE_VIEW, old.cluster);
		sql_add(shard, "DROP TABLE IF EXISTS store");
		shard_execute(shard);
	}
	create_view(shard, "store", has_old ? old.cluster : shard->cluster->name ?: "");
	stamp_check(shard);
}

void stamp_claim_id(struct shard *first)
{
	struct store *store = &first->cluster->store;
	uint64_t random[2];
	struct reader row;

	arc4random_buf(random, sizeof(random));
	sql_add(first, "CREATE VIEW IF NOT EXISTS store_id AS SELECT '%016" PRIx64 "%016" PRIx64 "' AS id",
		random[0], random[1]);
	shard_execute(first);
	sql_add(first, "SELECT id FROM store_id");
	row = shard_select(first);
	snprintf(store->id, sizeof(store->id), "%s", get_text(&row));
	if (strspn(store->id, "0123456789abcdef") != sizeof(store->id) - 1)
		shard_damaged(first, "an id");
}
