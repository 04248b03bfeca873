/* schema.c: makes the tables, in SQL that ClickHouse 18.16 and current releases both accept. */
#include "aggregator/store/clickhouse/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "aggregator/store/clickhouse/tier.h"

#define FORMAT_VERSION 1
#define WIDE " Decimal(38, 0)"

enum { UNKNOWN_TABLE = 60, UNKNOWN_DATABASE = 81 };

struct table_definition {
	const char *name, *columns, *order;
	const char *version; /* of two rows with one key the higher stays; without it, the later */
};

static const struct table_definition small_tables[] = {
	{ "profiles",
	  "profile UInt64, host_group String, events UInt32, label_keys Array(String), label_values "
	  "Array(String)",
	  "profile" },
	{ "hosts",
	  "host String, profile UInt64, live UInt8, forgotten UInt8, last_seen_ns UInt64, data_until_ns "
	  "UInt64, "
	  "quantum_ns UInt64, version String, key_id String, skew_ns Int64, cpu_percent Float64, "
	  "resident_bytes UInt64, spooled_bytes UInt64, dropped_quanta UInt64, cloned_ns UInt64, stopped "
	  "UInt8",
	  "host" },
	{ "spans",
	  "host String, run UInt64, first_sequence UInt64, last_sequence UInt64, since_ns UInt64, until_ns "
	  "UInt64, "
	  "quantum_ns UInt64, fresh_ns UInt64, profile UInt64, origin UInt8, rolled_up UInt8, lost_events "
	  "UInt64, "
	  "absorbed UInt8, version UInt64",
	  "host, run, first_sequence, since_ns, profile", "version" },
	{ "expiry",
	  "state UInt8, level UInt8, since_ns UInt64, until_ns UInt64, lot UInt32, fresh_ns UInt64, "
	  "noted DateTime DEFAULT now()",
	  "until_ns, since_ns, state, level, lot, fresh_ns" },
	{ "records", "kind String, name String, data String, deleted UInt8", "kind, name" },
};

static void note_release(struct shard *shard, const char *version)
{
	shard->release = strtol(version, NULL, 10);
}

bool schema_read_stamp(struct shard *shard, struct stamp *stamp)
{
	struct reader row;
	uint32_t format;

	sql(shard,
	    "SELECT toUInt32(format_version), version(), id, cluster, toUInt32(shard), toUInt32(shards) "
	    "FROM store");
	row = shard_select(shard);
	if (shard->server_code == UNKNOWN_TABLE || shard->server_code == UNKNOWN_DATABASE) {
		shard->failure = shard->server_code = 0;
		return false;
	}
	format = get_u32(&row);
	note_release(shard, get_text(&row));
	stamp->id = get_text(&row);
	stamp->cluster = get_text(&row);
	stamp->shard = get_u32(&row);
	stamp->shard_count = get_u32(&row);
	if (shard_next(shard, &row) || strlen(stamp->id) != sizeof(shard->cluster->store.id) - 1)
		shard_damaged(shard, "an answer");
	if (format > FORMAT_VERSION)
		shard_fail(shard, -ENOTSUP,
			   "the store at %s has format %" PRIu32 ", from a newer release; this one reads %d: "
			   "upgrade kvmstat-agg",
			   shard->url, format, FORMAT_VERSION);
	return !shard->failure;
}

void schema_check(struct shard *shard)
{
	const struct cluster *cluster = shard->cluster;
	struct stamp stamp;

	if (!schema_read_stamp(shard, &stamp) || strcmp(stamp.id, cluster->store.id))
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
	shard->checked = !shard->failure;
}

static void create_database(struct shard *shard)
{
	struct reader row;

	sql(shard, "SELECT version(), count() FROM system.databases WHERE name = '%s'",
	    shard->cluster->database);
	row = shard_select_outside(shard);
	note_release(shard, get_text(&row));
	/* A user may have been given the database without the right to make one. */
	if (get_u64(&row))
		return;
	sql(shard, "CREATE DATABASE IF NOT EXISTS `%s`", shard->cluster->database);
	shard_execute_outside(shard);
}

/* A view of constants, because making it is atomic: of two that race, one wins for good. */
void schema_claim_id(struct shard *first)
{
	struct store *store = &first->cluster->store;
	uint64_t random[2];
	struct reader row;

	create_database(first);
	arc4random_buf(random, sizeof(random));
	sql(first, "CREATE VIEW IF NOT EXISTS store_id AS SELECT '%016" PRIx64 "%016" PRIx64 "' AS id",
	    random[0], random[1]);
	shard_execute(first);
	sql(first, "SELECT id FROM store_id");
	row = shard_select(first);
	snprintf(store->id, sizeof(store->id), "%s", get_text(&row));
	if (strspn(store->id, "0123456789abcdef") != sizeof(store->id) - 1)
		shard_damaged(first, "an id");
}

static void sql_engine(struct shard *shard, const char *table, const char *version, size_t replica)
{
	if (replica)
		sql(shard,
		    " ENGINE = ReplicatedReplacingMergeTree('/clickhouse/kvmstat/%s/%zu/%s', '%zu'%s%s)",
		    shard->cluster->store.id, shard->number, table, replica, version ? ", " : "",
		    version ?: "");
	else
		sql(shard, " ENGINE = ReplacingMergeTree(%s)", version ?: "");
}

/* A part is on disk before its insert is answered, and what is merged away is not kept for long. */
static void finish_table(struct shard *shard)
{
	sql(shard, " SETTINGS index_granularity = 1024, old_parts_lifetime = 120%s",
	    shard_is_modern(shard) ? ", fsync_after_insert = 1, fsync_part_directory = 1" : "");
	shard_execute(shard);
}

static void sql_enum(struct shard *shard, const char *column, const char *const *names, int count)
{
	sql(shard, "%s Enum8(", column);
	for (int i = 0; i < count; i++)
		sql(shard, "'%s' = %d%s", names[i], i, i + 1 < count ? ", " : "), ");
}

static void create_data(struct shard *shard, size_t replica)
{
	static const char *const numbers[] = {
		"samples UInt64",     "min_ns UInt64",	   "max_ns UInt64",	    "time_ns" WIDE,
		"m2_within Float64",  "squares_high" WIDE, "squares_low" WIDE,	    "present_ns" WIDE,
		"vcpu_ns" WIDE,	      "watched_ns" WIDE,   "runq_ns" WIDE,	    "host_cpu_ns" WIDE,
		"lost_events UInt64", "unpaired UInt64",   "buckets Array(UInt16)", "counts Array(UInt64)",
	};
	const char *tiers[TIER_COUNT];

	for (int tier = 0; tier < TIER_COUNT; tier++)
		tiers[tier] = tier_name(tier);
	sql(shard, "CREATE TABLE IF NOT EXISTS data (");
	sql_enum(shard, "tier", tiers, TIER_COUNT);
	sql(shard,
	    "detail Enum8('vm' = 0, 'host' = 1, 'group' = 2, 'mark' = 3), start_ns UInt64, host String, "
	    "profile UInt64, group_profile UInt64, lot UInt32, run UInt64, sequence UInt64, "
	    "position UInt32, kind Enum8('summary' = 0, 'vm' = 1, 'cell' = 2), vm String, vm_id String, "
	    "pid UInt32, ");
	sql_enum(shard, "event", event_names, EVENT_KIND_COUNT);
	sql_enum(shard, "isa", isa_names, ISA_COUNT);
	sql(shard, "code UInt64, ev_name String, vcpu Int32");
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sql(shard, ", %s%s", numbers[i], shard_is_modern(shard) ? " CODEC(ZSTD(1))" : "");
	sql(shard, ")");
	/* A rollup that is recomputed only ever gains samples. */
	sql_engine(shard, "data", "samples", replica);
	sql(shard, " PARTITION BY (toUInt8(tier), intDiv(start_ns, [");
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sql(shard, "%s%" PRIu64, tier ? ", " : "", tier_partition_ns(tier));
	sql(shard,
	    "][toUInt8(tier) + 1]), lot) PRIMARY KEY (tier, detail, start_ns, host) "
	    "ORDER BY (tier, detail, start_ns, host, profile, lot, run, sequence, position, kind, vm, vm_id, "
	    "pid, event, isa, code, ev_name, vcpu)");
	finish_table(shard);
}

/* For people's own tools. kvmstat reads none of them. */
static void create_whole_cluster_table(struct shard *shard, const char *table)
{
	const struct cluster *cluster = shard->cluster;

	if (!cluster->name) {
		sql(shard, "CREATE TABLE IF NOT EXISTS all_%s AS `%s`.%s ENGINE = Merge('%s', '^%s$')", table,
		    cluster->database, table, cluster->database, table);
	} else {
		sql(shard, "CREATE TABLE IF NOT EXISTS all_%s AS `%s`.%s ENGINE = Distributed(", table,
		    cluster->database, table);
		sql_text(shard, cluster->name);
		sql(shard, ", '%s', '%s')", cluster->database, table);
	}
	shard_execute(shard);
}

void schema_create(struct shard *shard, size_t replica)
{
	const struct cluster *cluster = shard->cluster;

	create_database(shard);
	create_data(shard, replica);
	for (const struct table_definition *table = small_tables;
	     table < small_tables + ARRAY_SIZE(small_tables); table++) {
		sql(shard, "CREATE TABLE IF NOT EXISTS %s (%s)", table->name, table->columns);
		sql_engine(shard, table->name, table->version, replica);
		sql(shard, " ORDER BY (%s)", table->order);
		finish_table(shard);
	}
	create_whole_cluster_table(shard, "data");
	create_whole_cluster_table(shard, "profiles");
	create_whole_cluster_table(shard, "hosts");
	sql(shard,
	    "CREATE VIEW IF NOT EXISTS store AS SELECT %d AS format_version, '%s' AS id, %zu AS shard, "
	    "%zu AS shards, ",
	    FORMAT_VERSION, cluster->store.id, shard->number, cluster->shard_count);
	sql_text(shard, cluster->name ?: "");
	sql(shard, " AS cluster");
	shard_execute(shard);
	schema_check(shard);
}
