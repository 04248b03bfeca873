/* schema.c: makes and alters the tables, in SQL that ClickHouse 18.16 and current releases both accept. */
#include "aggregator/store/clickhouse/schema.h"

#include <inttypes.h>

#include "aggregator/store/clickhouse/rows.h"
#include "aggregator/store/clickhouse/tier.h"

#define WIDE "Decimal(38, 0)"
#define SYNC_MERGES "min_rows_to_fsync_after_merge = 1"

/*
 * The rollups of format 1 merge rows that differ in class or VM labels, and drop measures. They are also the
 * only inserts that leave `position` out. So its default is an expression that cannot be evaluated: a 0.1
 * aggregator that still runs on the store goes on storing summaries, but its rollups fail, with this text.
 * (throwIf takes no message in 18.16. The empty piece of `host` keeps the expression from being a constant.)
 */
#define POSITION_COLUMN                                                                           \
	"position UInt32 DEFAULT toUInt32(concat('the store has format 2: upgrade kvmstat-agg', " \
	"substring(host, 1, 0)))"

_Static_assert(EVENT_KIND_COUNT == 6 && ISA_COUNT == 4 && CLASS_COUNT == 13,
	       "these are Enum8 columns, so a new value needs a migration step that adds it");

struct table_definition {
	const char *name, *columns, *order;
	const char *version; /* of two rows with one key the higher stays; without it, the later */
	const char *partition;
};

/* clang-format off */
static const struct table_definition small_tables[] = {
	{ "profiles",
	  "profile UInt64, host_group String, events UInt32, label_keys Array(String), "
	  "label_values Array(String)",
	  "profile" },
	{ "hosts",
	  "host String, profile UInt64, live UInt8, forgotten UInt8, last_seen_ns UInt64, "
	  "data_until_ns UInt64, quantum_ns UInt64, version String, key_id String, skew_ns Int64, "
	  "cpu_percent Float64, resident_bytes UInt64, spooled_bytes UInt64, dropped_quanta UInt64, "
	  "cloned_ns UInt64, stopped UInt8, lossy_ns UInt64",
	  "host" },
	{ "spans",
	  "host String, run UInt64, first_sequence UInt64, last_sequence UInt64, since_ns UInt64, "
	  "until_ns UInt64, quantum_ns UInt64, fresh_ns UInt64, profile UInt64, origin UInt8, "
	  "rolled_up UInt8, lost_events UInt64, absorbed UInt8, version UInt64",
	  "host, run, first_sequence, since_ns, profile", "version" },
	{ "expiry",
	  "state UInt8, level UInt8, since_ns UInt64, until_ns UInt64, lot UInt32, fresh_ns UInt64, "
	  "noted DateTime DEFAULT now()",
	  "until_ns, since_ns, state, level, lot, fresh_ns" },
	{ "records", "kind String, name String, data String, deleted UInt8", "kind, name" },
};

/* A partition is a day of `fresh_ns`, the time from which a row's age counts. */
static const struct table_definition slow_samples_table = {
	"slow_samples",
	"start_ns UInt64, host String, run UInt64, sequence UInt64, fresh_ns UInt64, longest_ns UInt64, "
	"data String",
	"start_ns, host, run, sequence", .partition = "intDiv(fresh_ns, 86400000000000)"
};

static const char *const number_columns[] = {
	"samples UInt64", "min_ns UInt64", "max_ns UInt64", "time_ns " WIDE,
	"m2_within Float64", "squares_high " WIDE, "squares_low " WIDE,
	"present_ns " WIDE, "vcpu_ns " WIDE, "watched_ns " WIDE, "runq_ns " WIDE, "host_cpu_ns " WIDE,
	"lost_events UInt64", "unpaired UInt64", "buckets Array(UInt16)", "counts Array(UInt64)",
};

/* With `class`, the columns that format 2 has added. */
static const char *const format_2_columns[] = {
	"vm_label_set UInt64", "vm_labels Array(String)",
	"measured UInt64", "vm_measures Array(" WIDE ")", "cell_measures Array(" WIDE ")",
};
/* clang-format on */

void schema_create_database(struct shard *shard)
{
	struct reader row;

	sql_add(shard, "SELECT version(), count() FROM system.databases WHERE name = '%s'",
		shard->cluster->database);
	row = shard_select_outside(shard);
	shard_set_release(shard, get_text(&row));
	/* A user may have been given the database without the right to make one. */
	if (get_u64(&row))
		return;
	sql_add(shard, "CREATE DATABASE IF NOT EXISTS `%s`", shard->cluster->database);
	shard_execute_outside(shard);
}

/* A `replica` of 0 makes a table that is not replicated. */
static void sql_engine(struct shard *shard, const char *table, const char *version, size_t replica)
{
	if (replica)
		sql_add(shard,
			" ENGINE = ReplicatedReplacingMergeTree('/clickhouse/kvmstat/%s/%zu/%s', '%zu'%s%s)",
			shard->cluster->store.id, shard->number, table, replica, version ? ", " : "",
			version ?: "");
	else
		sql_add(shard, " ENGINE = ReplacingMergeTree(%s)", version ?: "");
}

/* A part is on disk before its insert is answered, and parts that were merged away are soon deleted. */
static void finish_table(struct shard *shard)
{
	sql_add(shard, " SETTINGS index_granularity = 1024, old_parts_lifetime = 120%s",
		shard_is_modern(shard) ? ", fsync_after_insert = 1, fsync_part_directory = 1, " SYNC_MERGES
				       : "");
	shard_execute(shard);
}

static void create_table(struct shard *shard, const struct table_definition *table, size_t replica)
{
	sql_add(shard, "CREATE TABLE IF NOT EXISTS %s (%s)", table->name, table->columns);
	sql_engine(shard, table->name, table->version, replica);
	if (table->partition)
		sql_add(shard, " PARTITION BY %s", table->partition);
	sql_add(shard, " ORDER BY (%s)", table->order);
	finish_table(shard);
}

static void sql_enum(struct shard *shard, const char *before, const char *const *names, int count)
{
	sql_add(shard, "%s Enum8(", before);
	for (int i = 0; i < count; i++)
		sql_add(shard, "'%s' = %d%s", names[i], i, i + 1 < count ? ", " : ")");
}

static const char *codec(const struct shard *shard)
{
	return shard_is_modern(shard) ? " CODEC(ZSTD(1))" : "";
}

static void create_data(struct shard *shard, size_t replica)
{
	const char *tiers[TIER_COUNT];

	for (int tier = 0; tier < TIER_COUNT; tier++)
		tiers[tier] = tier_name(tier);
	sql_enum(shard, "CREATE TABLE IF NOT EXISTS data (tier", tiers, TIER_COUNT);
	sql_enum(shard, ", detail", row_detail_names, ROW_DETAIL_COUNT);
	sql_add(shard, ", start_ns UInt64, host String, profile UInt64, group_profile UInt64, lot UInt32, "
		       "run UInt64, sequence UInt64, " POSITION_COLUMN);
	sql_enum(shard, ", kind", row_kind_names, ROW_KIND_COUNT);
	sql_enum(shard, ", vm String, vm_id String, pid UInt32, event", event_names, EVENT_KIND_COUNT);
	sql_enum(shard, ", isa", isa_names, ISA_COUNT);
	sql_add(shard, ", code UInt64, ev_name String, vcpu Int32");
	for (size_t i = 0; i < ARRAY_SIZE(number_columns); i++)
		sql_add(shard, ", %s%s", number_columns[i], codec(shard));
	sql_enum(shard, ", class", class_names, CLASS_COUNT);
	for (size_t i = 0; i < ARRAY_SIZE(format_2_columns); i++)
		sql_add(shard, ", %s%s", format_2_columns[i], codec(shard));
	sql_add(shard, ")");
	/* `samples` is the version, since the rows of a recomputed rollup can only have gained samples. */
	sql_engine(shard, "data", "samples", replica);
	sql_add(shard, " PARTITION BY (toUInt8(tier), intDiv(start_ns, [");
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sql_add(shard, "%s%" PRIu64, tier ? ", " : "", tier_partition_ns(tier));
	sql_add(shard,
		"][toUInt8(tier) + 1]), lot) PRIMARY KEY (tier, detail, start_ns, host) "
		"ORDER BY (tier, detail, start_ns, host, profile, lot, run, sequence, position, kind, vm, "
		"vm_id, pid, event, isa, code, ev_name, vcpu)");
	finish_table(shard);
}

/* These are for users' own tools. kvmstat reads none of them. */
static void create_whole_cluster_table(struct shard *shard, const char *table)
{
	const struct cluster *cluster = shard->cluster;

	sql_add(shard, "CREATE TABLE IF NOT EXISTS all_%s AS `%s`.%s ENGINE = ", table, cluster->database,
		table);
	if (!cluster->name) {
		sql_add(shard, "Merge('%s', '^%s$')", cluster->database, table);
	} else {
		sql_add(shard, "Distributed(");
		sql_text(shard, cluster->name);
		sql_add(shard, ", '%s', '%s')", cluster->database, table);
	}
	shard_execute(shard);
}

void schema_create_tables(struct shard *shard, size_t replica, bool is_replicated)
{
	create_data(shard, is_replicated ? replica : 0);
	for (size_t i = 0; i < ARRAY_SIZE(small_tables); i++)
		create_table(shard, &small_tables[i], is_replicated ? replica : 0);
	create_whole_cluster_table(shard, "data");
	create_whole_cluster_table(shard, "profiles");
	create_whole_cluster_table(shard, "hosts");
}

/* Whether a table of `system` has a row of this database that meets the condition. */
static bool system_has(struct shard *shard, const char *table, const char *condition)
{
	struct reader row;

	sql_add(shard, "SELECT count() FROM system.%s WHERE database = '%s' AND %s", table,
		shard->cluster->database, condition);
	row = shard_select(shard);
	return get_u64(&row);
}

void schema_create_slow_samples(struct shard *shard, size_t replica)
{
	bool is_replicated = system_has(shard, "tables", "name = 'data' AND engine LIKE 'Replicated%'");

	create_table(shard, &slow_samples_table, is_replicated ? replica : 0);
}

/* False if there is no such table: users may have dropped those that are only there for them. */
static bool lacks_column(struct shard *shard, const char *table, const char *column)
{
	const char *own = arena_printf(&shard->arena, "table = '%s'", table);

	return system_has(shard, "columns", own) &&
	       !system_has(shard, "columns", arena_printf(&shard->arena, "%s AND name = '%s'", own, column));
}

void schema_add_format_2_columns(struct shard *shard, const char *table)
{
	if (!lacks_column(shard, table, "cell_measures"))
		return;
	sql_add(shard, "ALTER TABLE %s MODIFY COLUMN " POSITION_COLUMN, table);
	sql_enum(shard, ", MODIFY COLUMN detail", row_detail_names, ROW_DETAIL_COUNT);
	sql_enum(shard, ", MODIFY COLUMN kind", row_kind_names, ROW_KIND_COUNT);
	sql_enum(shard, ", MODIFY COLUMN event", event_names, EVENT_KIND_COUNT);
	sql_enum(shard, ", ADD COLUMN class", class_names, CLASS_COUNT);
	for (size_t i = 0; i < ARRAY_SIZE(format_2_columns); i++)
		sql_add(shard, ", ADD COLUMN %s%s", format_2_columns[i], codec(shard));
	shard_execute(shard);
}

void schema_add_lossy_column(struct shard *shard, const char *table)
{
	if (!lacks_column(shard, table, "lossy_ns"))
		return;
	sql_add(shard, "ALTER TABLE %s ADD COLUMN lossy_ns UInt64", table);
	shard_execute(shard);
}

static void sync_merges_of(struct shard *shard, const char *table)
{
	const char *is_done =
		arena_printf(&shard->arena, "name = '%s' AND engine_full LIKE '%%" SYNC_MERGES "%%'", table);

	if (system_has(shard, "tables", is_done))
		return;
	sql_add(shard, "ALTER TABLE %s MODIFY SETTING " SYNC_MERGES, table);
	shard_execute(shard);
}

void schema_sync_merges(struct shard *shard)
{
	if (!shard_is_modern(shard))
		return;
	sync_merges_of(shard, "data");
	for (size_t i = 0; i < ARRAY_SIZE(small_tables); i++)
		sync_merges_of(shard, small_tables[i].name);
}
