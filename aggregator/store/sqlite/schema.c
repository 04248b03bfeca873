/*
 * schema.c: a new store is made by the same steps that migrate an old one.
 *
 * A version's step runs in one transaction, so a kill leaves the file in one version or the other. It must be
 * quick whatever the size of the store. What it cannot do at once it lists in `backfills`, and upkeep does
 * that a little at a time, while the store is in use. Blocks are never rewritten: each has a version of its
 * own. A new kind of event needs a new version here, since an older release would take its blocks for damage.
 */
#include "aggregator/store/sqlite/schema.h"

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/hosts.h"
#include "aggregator/store/sqlite/parts.h"
#include "aggregator/store/sqlite/space.h"

#define IS_SOUND(columns) "checksum IS checksum(" columns ")"
/* A row that a backfill has yet to reach has no checksum. */
#define IS_SOUND_OR_OLD(columns) "coalesce(checksum = checksum(" columns "), 1)"

const struct db_table db_tables[] = {
	{ "backfills", "1", "0", "id" },
	{ "losses", IS_SOUND(LOSS_COLUMNS), "0", "until_ns", "checksum" },
	{ "records", IS_SOUND(RECORD_COLUMNS), "0", "rowid" },
	{ "profiles", IS_SOUND("id, data"), "0", "rowid", .name_column = "data" },
	{ "hosts", IS_SOUND("id, name"), "0", "rowid", "checksum", .name_column = "name" },
	{ "seen", "1", "0", "host" },
	{ "old_spans", IS_SOUND(OLD_SPAN_COLUMNS), "0", "rowid", OLD_SPAN_TERM("") },
	{ "old_seen", IS_SOUND(OLD_SEEN_COLUMNS), "0", "host" },
	{ "holes", IS_SOUND(HOLE_COLUMNS), "level", "until_ns", "checksum" },
	{ "batches", IS_SOUND(BATCH_COLUMNS), "level", "batch_ns" },
	{ "tallies", "1", "level", "time_ns" },
	{ "rosters", IS_SOUND_OR_OLD(ROSTER_COLUMNS), "0", "rowid" },
	{ "parts", IS_SOUND_OR_OLD(PART_COLUMNS), "level", "start_ns" },
	{ "pending", IS_SOUND_OR_OLD(PENDING_COLUMNS), "level", "batch_ns" },
	{ "digests", IS_SOUND(DIGEST_COLUMNS), "level", "start_ns" },
	{ "packs", "1", "0", "rowid", .is_huge = true },
	{ "slow_samples", IS_SOUND(SLOW_COLUMNS), "0", "start_ns", .is_huge = true },
	{ "totals", "1", "0", "sum" },
	{ "store", "1", "0", "rowid" },
	{ 0 },
};

bool schema_has_table(struct db *db, const char *name)
{
	return db_number(db, 0, "SELECT 1 FROM main.sqlite_schema WHERE name = ?", TEXT(name));
}

/* Times are nanoseconds since 1970. `level` is a level_number. */
static void make_version_1(struct db *db)
{
	/* clang-format off */
	db_script(db,
		"CREATE TABLE store (id TEXT NOT NULL, default_cap_bytes INTEGER NOT NULL);"
		"CREATE TABLE records (kind TEXT NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL,"
		" UNIQUE (kind, name));"
		"CREATE TABLE profiles (id INTEGER PRIMARY KEY, data BLOB NOT NULL UNIQUE);"
		"CREATE TABLE hosts (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, profile INTEGER,"
		" flags INTEGER, last_seen_ns INTEGER, data_until_ns INTEGER, quantum_ns INTEGER,"
		" lost_events INTEGER, version TEXT, key_id TEXT, skew_ns INTEGER, cpu_percent REAL,"
		" resident_bytes INTEGER, spooled_bytes INTEGER, dropped_quanta INTEGER, cloned_ns INTEGER,"
		" spans BLOB);"
		"CREATE TABLE seen (host INTEGER, run INTEGER, first INTEGER, last INTEGER,"
		" PRIMARY KEY (host, run, first)) WITHOUT ROWID;"
		"CREATE TABLE rosters (id INTEGER PRIMARY KEY, period INTEGER, scope_ns INTEGER, hash INTEGER,"
		" data BLOB);"
		"CREATE INDEX rosters_by_hash ON rosters (period, scope_ns, hash);"
		"CREATE TABLE packs (id INTEGER PRIMARY KEY, level INTEGER, batch_ns INTEGER, data BLOB);"
		"CREATE INDEX packs_by_batch ON packs (level, batch_ns);"
		"CREATE TABLE parts (level INTEGER, start_ns INTEGER, host INTEGER, profile INTEGER, pack INTEGER,"
		" head_at INTEGER, head_bytes INTEGER, tail_at INTEGER, tail_bytes INTEGER, roster INTEGER,"
		" PRIMARY KEY (level, start_ns, host, profile, pack, head_at)) WITHOUT ROWID;"
		/* The parts that the next level does not hold yet. */
		"CREATE TABLE pending (level INTEGER, batch_ns INTEGER, host INTEGER, profile INTEGER,"
		" start_ns INTEGER, pack INTEGER, head_at INTEGER, head_bytes INTEGER, tail_at INTEGER,"
		" tail_bytes INTEGER, roster INTEGER,"
		" PRIMARY KEY (level, batch_ns, host, profile, start_ns, pack, head_at)) WITHOUT ROWID;"
		"CREATE TABLE batches (level INTEGER, batch_ns INTEGER, fresh_ns INTEGER, touched_ns INTEGER,"
		" PRIMARY KEY (level, batch_ns)) WITHOUT ROWID;"
		"CREATE INDEX batches_by_age ON batches (level, fresh_ns);"
		"CREATE TABLE holes (level INTEGER, since_ns INTEGER, until_ns INTEGER, fresh_ns INTEGER,"
		" PRIMARY KEY (level, until_ns)) WITHOUT ROWID;");
	/* clang-format on */
	db_run(db, "INSERT INTO store VALUES (lower(hex(randomblob(16))), ?)",
	       INTEGER(space_free_bytes(db) / 2));
	db_scriptf(db, "PRAGMA application_id = %d", APPLICATION_ID);
}

/* These numbers are stored. */
enum backfill { BACKFILL_PENDING, BACKFILL_PARTS, BACKFILL_ROSTERS, BACKFILL_COUNT };

static void keep_total(struct db *db, const char *table, const char *term, const char *added,
		       const char *deleted)
{
	db_scriptf(db,
		   "INSERT INTO totals SELECT '%1$s', coalesce(sum(%2$s), 0) FROM %1$s;"
		   "CREATE TRIGGER %1$s_added AFTER INSERT ON %1$s BEGIN"
		   " UPDATE totals SET sum = sum + %3$s WHERE name = '%1$s'; END;"
		   "CREATE TRIGGER %1$s_deleted AFTER DELETE ON %1$s BEGIN"
		   " UPDATE totals SET sum = sum - %4$s WHERE name = '%1$s'; END",
		   table, term, added, deleted);
}

#define CHECKSUM_TERM(row) row "checksum"
#define KEEP_TOTAL(db, table, TERM) keep_total(db, table, TERM(""), TERM("NEW."), TERM("OLD."))

#define ADD_CHECKSUM(table, column, covered)                                                                \
	"ALTER TABLE " table " ADD " column " INTEGER; UPDATE " table " SET " column " = checksum(" covered \
	");"

/* It adds checksums, the labels of VMs, slow samples, digests, and the list of what damage has taken. */
static void make_version_2(struct db *db)
{
	/* clang-format off */
	db_script(db,
		/* `repairs` counts the runs of `verify --repair`. */
		"ALTER TABLE store ADD repairs INTEGER NOT NULL DEFAULT 0;"
		/* It changes whenever a host or a profile is deleted, whose id may then be used again. */
		"ALTER TABLE store ADD names_generation INTEGER NOT NULL DEFAULT 0;"
		ADD_CHECKSUM("store", "checksum", "id, default_cap_bytes")
		"ALTER TABLE hosts ADD seen BLOB;"
		"ALTER TABLE rosters ADD labels BLOB;"
		"ALTER TABLE rosters ADD checksum INTEGER;"
		"ALTER TABLE parts ADD checksum INTEGER;"
		"ALTER TABLE pending ADD checksum INTEGER;"
		"CREATE TABLE slow_samples (start_ns INTEGER, host TEXT, run INTEGER, sequence INTEGER,"
		" longest_ns INTEGER, hash INTEGER, checksum INTEGER, data BLOB,"
		" PRIMARY KEY (start_ns, host, run, sequence)) WITHOUT ROWID;"
		"CREATE TABLE old_spans (host INTEGER, since_ns INTEGER, until_ns INTEGER, missing INTEGER,"
		" spans BLOB, checksum INTEGER);"
		"CREATE INDEX old_spans_by_time ON old_spans (host, until_ns, since_ns, missing);"
		"CREATE TABLE old_seen (host INTEGER, run INTEGER, first INTEGER, last INTEGER, since_ns INTEGER,"
		" until_ns INTEGER, checksum INTEGER, PRIMARY KEY (host, run, first)) WITHOUT ROWID;"
		"CREATE TABLE tallies (level INTEGER, time_ns INTEGER, bucket INTEGER, sum INTEGER,"
		" PRIMARY KEY (level, time_ns, bucket)) WITHOUT ROWID;"
		"CREATE TABLE losses (until_ns INTEGER, since_ns INTEGER, host INTEGER, profile INTEGER,"
		" levels INTEGER, accepted INTEGER, checksum INTEGER,"
		" PRIMARY KEY (until_ns, since_ns, host, profile, levels)) WITHOUT ROWID;"
		"CREATE TABLE digests (level INTEGER, start_ns INTEGER, host INTEGER, profile INTEGER, pack INTEGER,"
		" head_at INTEGER, head_bytes INTEGER, tail_at INTEGER, tail_bytes INTEGER, roster INTEGER,"
		" source_sum INTEGER, checksum INTEGER, PRIMARY KEY (level, start_ns, head_at)) WITHOUT ROWID;"
		"CREATE TABLE totals (name TEXT PRIMARY KEY, sum INTEGER) WITHOUT ROWID;"
		"CREATE TABLE backfills (id INTEGER PRIMARY KEY, level INTEGER, position INTEGER) WITHOUT ROWID;");
	db_move_seen_to_hosts(db);
	db_reset_statements(db);
	db_script(db,
		"DROP TABLE seen;"
		ADD_CHECKSUM("records", "checksum", RECORD_COLUMNS)
		ADD_CHECKSUM("profiles", "checksum", "id, data")
		ADD_CHECKSUM("hosts", "checksum", "id, name")
		ADD_CHECKSUM("hosts", "spans_checksum", HOST_SPAN_COLUMNS)
		ADD_CHECKSUM("hosts", "status_checksum", HOST_STATUS_COLUMNS)
		ADD_CHECKSUM("holes", "checksum", HOLE_COLUMNS)
		ADD_CHECKSUM("batches", "checksum", BATCH_COLUMNS));
	/* clang-format on */
	KEEP_TOTAL(db, "hosts", CHECKSUM_TERM);
	KEEP_TOTAL(db, "holes", CHECKSUM_TERM);
	KEEP_TOTAL(db, "old_spans", OLD_SPAN_TERM);
	KEEP_TOTAL(db, "losses", CHECKSUM_TERM);
	for (enum backfill id = BACKFILL_PENDING; id <= BACKFILL_ROSTERS; id++)
		db_run(db, "INSERT INTO backfills SELECT ?, 0, 0 FROM parts LIMIT 1", INTEGER(id));
}

/* A temporary table or view hides the file's own of that name. */
static void show_version_1(struct db *db)
{
	/* clang-format off */
	db_script(db,
		"CREATE TEMP VIEW store AS SELECT *, 0 AS repairs, 0 AS names_generation, NULL AS checksum"
		" FROM main.store;"
		"CREATE TEMP VIEW hosts AS SELECT *, NULL AS seen, NULL AS checksum, NULL AS spans_checksum,"
		" NULL AS status_checksum FROM main.hosts;"
		"CREATE TEMP VIEW rosters AS SELECT *, NULL AS labels, NULL AS checksum FROM main.rosters;"
		"CREATE TEMP VIEW records AS SELECT *, NULL AS checksum FROM main.records;"
		"CREATE TEMP VIEW profiles AS SELECT *, NULL AS checksum FROM main.profiles;"
		"CREATE TEMP VIEW parts AS SELECT *, NULL AS checksum FROM main.parts;"
		"CREATE TEMP VIEW pending AS SELECT *, NULL AS checksum FROM main.pending;"
		"CREATE TEMP VIEW batches AS SELECT *, NULL AS checksum FROM main.batches;"
		"CREATE TEMP VIEW holes AS SELECT *, NULL AS checksum FROM main.holes;"
		"CREATE TEMP TABLE slow_samples (" SLOW_COLUMNS ", checksum, data);"
		"CREATE TEMP TABLE old_spans (" OLD_SPAN_COLUMNS ", checksum);"
		"CREATE TEMP TABLE tallies (level, time_ns, bucket, sum);"
		"CREATE TEMP TABLE losses (" LOSS_COLUMNS ", checksum);");
	/* clang-format on */
}

/* A later version adds a row, and makes each `show` before it read like that version. */
static const struct version {
	void (*make)(struct db *db); /* from the version before */
	void (*show)(struct db *db); /* to a reader, as if it were FORMAT_VERSION */
} versions[FORMAT_VERSION + 1] = {
	[1] = { make_version_1, show_version_1 },
	[2] = { make_version_2 },
};

static void drop_views(struct db *db)
{
	struct arena arena = { 0 };
	sqlite3_stmt *row = db_query(
		db, "SELECT group_concat('DROP ' || type || ' temp.' || name, ';') FROM temp.sqlite_schema");
	const char *script = db_row(db, row) ? db_copy(row, 0, NULL, &arena) : "";

	db_reset_statements(db);
	db_script(db, script);
	arena_release(&arena);
}

/* SQLite reads the tables by this text, and a flipped bit can change a column's type and leave it valid. */
#define SCHEMA_SUM "SELECT sum(checksum(sql)) FROM main.sqlite_schema WHERE name NOT LIKE 'sqlite%'"

bool schema_is_sound(struct db *db)
{
	return db_is_total(db, "schema", db_number(db, 0, SCHEMA_SUM));
}

void schema_migrate(struct db *db, int version)
{
	drop_views(db);
	while (db->version < version)
		versions[++db->version].make(db);
	db_scriptf(db, "PRAGMA user_version = %d", version);
	if (version > 1)
		db_script(db, "REPLACE INTO totals VALUES ('schema', (" SCHEMA_SUM "))");
	if (version < FORMAT_VERSION)
		versions[version].show(db);
}

void schema_follow(struct db *db)
{
	int64_t version = db_number(db, db->version, "PRAGMA user_version");

	if (version > FORMAT_VERSION && !db->failure)
		db->failure = error_set(
			&db->why, -EPROTONOSUPPORT,
			"%s was made by a newer release (its format is %d, this one reads up to %d) "
			"and is left untouched; upgrade kvmstat-agg",
			db->path, (int)version, FORMAT_VERSION);
	if (version < db->version || version < 0)
		db_damaged(db, "its version");
	if (db->failure || !version)
		return;
	if (version != db->version) {
		if (db->version)
			drop_views(db);
		db->version = version;
		if (version < FORMAT_VERSION)
			versions[version].show(db);
	}
	if (db->is_writing && version < db->wanted_version)
		schema_migrate(db, db->wanted_version);
}

/* Where a backfill goes on. */
struct cursor {
	int64_t level, position;
};

/* Gives checksums to the parts of the next level and time. Returns false if none are left. */
static bool backfill_index(struct db *db, const char *next_sql, const char *fill_sql, int first_level,
			   struct cursor *cursor)
{
	sqlite3_stmt *rows = db_query(db, next_sql, INTEGER(cursor->level), INTEGER(cursor->position));

	if (!db_row(db, rows))
		return false;
	*cursor = (struct cursor){ sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1) };
	sqlite3_reset(rows);
	for (rows = db_query(db, fill_sql, INTEGER(cursor->level), INTEGER(cursor->position));
	     db_row(db, rows);)
		tallies_change(db, first_level + (int)cursor->level, cursor->position, db_integer(rows, 0),
			       sqlite3_column_int64(rows, 1));
	return !__builtin_add_overflow(cursor->position, 1, &cursor->position);
}

#define NEXT_TIME(table, time) \
	"SELECT level, " time " FROM " table " WHERE (level, " time ") >= (?, ?) ORDER BY 1, 2"
#define FILL(table, time, columns)                                                        \
	"UPDATE " table " SET checksum = checksum(" columns ") WHERE level = ? AND " time \
	" = ? AND checksum IS NULL"                                                       \
	" RETURNING host, checksum"

static bool backfill_pending(struct db *db, struct cursor *cursor)
{
	return backfill_index(db, NEXT_TIME("pending", "batch_ns"),
			      FILL("pending", "batch_ns", PENDING_COLUMNS), PENDING_LEVEL(0), cursor);
}

static bool backfill_parts(struct db *db, struct cursor *cursor)
{
	return backfill_index(db, NEXT_TIME("parts", "start_ns"), FILL("parts", "start_ns", PART_COLUMNS), 0,
			      cursor);
}

static bool backfill_rosters(struct db *db, struct cursor *cursor)
{
	int64_t last = db_number(
		db, 0, "SELECT max(id) FROM (SELECT id FROM rosters WHERE id > ? ORDER BY 1 LIMIT 64)",
		INTEGER(cursor->position));

	db_run(db,
	       "UPDATE rosters SET checksum = checksum(" ROSTER_COLUMNS
	       ") WHERE id > ? AND id <= ? AND checksum IS NULL",
	       INTEGER(cursor->position), INTEGER(last));
	return last > cursor->position && (cursor->position = last);
}

static bool (*const backfills[BACKFILL_COUNT])(struct db *db, struct cursor *cursor) = {
	backfill_pending,
	backfill_parts,
	backfill_rosters,
};

bool schema_has_backfill(struct db *db)
{
	return db->version < FORMAT_VERSION || db_number(db, 0, "SELECT 1 FROM backfills ORDER BY id");
}

void schema_backfill(struct db *db, uint64_t end_ns)
{
	sqlite3_stmt *row = db_query(db, "SELECT id, level, position FROM backfills ORDER BY id");
	struct cursor cursor;
	uint64_t id;
	bool more;

	if (!db_row(db, row))
		return;
	id = db_integer(row, 0);
	cursor = (struct cursor){ sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2) };
	sqlite3_reset(row);
	do
		more = id < BACKFILL_COUNT && backfills[id](db, &cursor);
	while (more && clock_ns(CLOCK_MONOTONIC) < end_ns);
	if (more)
		db_run(db, "UPDATE backfills SET level = ?, position = ? WHERE id = ?", INTEGER(cursor.level),
		       INTEGER(cursor.position), INTEGER(id));
	else
		db_run(db, "DELETE FROM backfills WHERE id = ?", INTEGER(id));
	if (!sqlite3_changes(db->sqlite))
		db_damaged(db, "the state of its migration");
}
