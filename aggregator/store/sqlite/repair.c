/* repair.c: rebuilds the tables that are damaged, and then makes the sums and lists agree with them. */
#include "aggregator/store/sqlite/repair.h"

#include <string.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/copy.h"
#include "aggregator/store/sqlite/hosts.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/open.h"
#include "aggregator/store/sqlite/parts.h"
#include "aggregator/store/sqlite/schema_text.h"
#include "common/base/log.h"

#define REST_FACTOR 100
#define PACK_INDEX "packs_by_batch"

static bool passes(struct db *db, const char *pragma, const char *table)
{
	sqlite3_stmt *row = db_preparef(db, "PRAGMA main.%s(%s)", pragma, table);
	bool passed = db_row(db, row) && !strcmp((const char *)sqlite3_column_text(row, 0), "ok");

	sqlite3_finalize(row);
	return !db_forgive_damage(db) && passed;
}

/* Whether SQLite finds the table's pages and indexes in order, and its rows have their checksums. */
static bool table_is_sound(struct db *db, const char *table, const char *row_is_sound)
{
	sqlite3_stmt *row = db_preparef(db, "SELECT 1 FROM main.%s NOT INDEXED WHERE NOT (%s)", table,
					db->version > 1 ? row_is_sound : "1");
	bool has_bad_row = db_row(db, row);

	sqlite3_finalize(row);
	return !db_forgive_damage(db) && !has_bad_row && passes(db, "integrity_check", table);
}

/* The SQL that makes a table's triggers; or else a table and its indexes, or one index. */
static const char *definition(struct db *db, const char *name, bool triggers, struct arena *arena)
{
	sqlite3_stmt *row = db_query(db,
				     "SELECT group_concat(sql, ';') FROM (SELECT sql FROM main.sqlite_schema"
				     " WHERE ? IN (tbl_name, name) AND (type = 'trigger') = ?"
				     " ORDER BY type DESC)",
				     TEXT(name), INTEGER(triggers));

	return db_row(db, row) ? db_copy(row, 0, NULL, arena) : "";
}

/*
 * A broken page may point into other tables, which DROP would then free. So this only forgets the pages of
 * a table with all that belongs to it, or of one index.
 */
static void forget(struct db *db, const char *name)
{
	int64_t cookie = db_number(db, 0, "PRAGMA schema_version");

	db_reset_statements(db);
	db_scriptf(
		db,
		"PRAGMA writable_schema = ON; DELETE FROM main.sqlite_schema WHERE '%s' IN (tbl_name, name);"
		"PRAGMA schema_version = %d; PRAGMA writable_schema = RESET",
		name, (int)cookie + 1);
}

static void discard(struct db *db, const char *table, bool has_sound_pages)
{
	if (!has_sound_pages) {
		forget(db, table);
		return;
	}
	db_reset_statements(db);
	db_scriptf(db, "DROP TABLE main.%s", table);
}

/* `reader` still sees the old table while the writer makes the new one. */
static int rebuild(struct db *db, struct db *reader, const struct db_table *table, struct error *err)
{
	struct arena arena = { 0 };
	const char *own, *triggers;
	struct error ignored;

	log_warning("%s is damaged: rebuilding its table `%s`; check the disk", db->path, table->name);
	db_begin(db, DB_WRITE);
	db_begin(reader, DB_READ);
	own = definition(db, table->name, false, &arena);
	triggers = definition(db, table->name, true, &arena);
	discard(db, table->name, passes(reader, "quick_check", table->name));
	db_script(db, own);
	db_copy_table(reader, db, table);
	db_script(db, triggers);
	db_end(reader, &ignored);
	arena_release(&arena);
	return db_end(db, err);
}

static int rebuild_tables(struct db *db, struct error *err)
{
	struct db *reader;
	int ret = db_open(&reader, db->folder, STORE_READ, FORMAT_VERSION, db->store.monitor, err);

	if (ret < 0)
		return ret;
	for (const struct db_table *table = db_tables; table->name && ret >= 0; table++) {
		bool is_sound;

		db_begin(reader, DB_READ);
		is_sound = table->is_huge || !schema_has_table(reader, table->name) ||
			   table_is_sound(reader, table->name, table->is_sound);
		ret = db_end(reader, err);
		if (ret >= 0 && !is_sound)
			ret = rebuild(db, reader, table, err);
	}
	db_close(reader);
	db_forget_names(db);
	return ret;
}

/* Whether the query meets damage, or finds a row. */
static bool finds_fault(struct db *db, const char *sql)
{
	bool has_row;

	db_begin(db, DB_READ);
	has_row = db_number(db, 0, sql);
	has_row |= db_forgive_damage(db);
	db_end(db, &(struct error){ 0 });
	return has_row;
}

/*
 * The packs are too many bytes to check or to copy. But their index, by which they expire, takes only the
 * start of each row. It cannot be made anew while a page of the table itself is broken.
 */
static int rebuild_pack_index(struct db *db, struct error *err)
{
	struct arena arena = { 0 };
	const char *sql;

	if (!finds_fault(db, "SELECT 1 FROM packs AS own NOT INDEXED WHERE NOT EXISTS (SELECT 1 FROM packs"
			     " INDEXED BY " PACK_INDEX
			     " WHERE (level, batch_ns, id) = (own.level, own.batch_ns, own.id))") ||
	    finds_fault(db, "SELECT 1 FROM packs NOT INDEXED WHERE level + batch_ns IS NULL"))
		return 0;
	log_warning("%s is damaged: rebuilding its index `" PACK_INDEX "`; check the disk", db->path);
	db_begin(db, DB_WRITE);
	sql = definition(db, PACK_INDEX, false, &arena);
	forget(db, PACK_INDEX);
	db_script(db, sql);
	arena_release(&arena);
	return db_end(db, err);
}

static void mend_totals(struct db *db)
{
	for (const struct db_table *table = db_tables; table->name; table++) {
		sqlite3_stmt *row;
		int64_t sum;

		if (!table->term)
			continue;
		sum = db_first_number(
			db, row = db_preparef(db, "SELECT sum(%s) FROM %s", table->term, table->name), 0);
		sqlite3_finalize(row);
		if (db_number(db, -1, "SELECT sum FROM totals WHERE name = ?", TEXT(table->name)) == sum)
			continue;
		db_run(db, "REPLACE INTO totals VALUES (?, ?)", TEXT(table->name), INTEGER(sum));
		loss_list_past(db, UNKNOWN_HOST);
	}
}

/* A batch whose row has gone would never be rolled up or expire. Its age now counts from today. */
static void mend_batches(struct db *db, int level)
{
	db_run(db,
	       "INSERT OR IGNORE INTO batches SELECT ?1, batch_ns, ?3, ?3, checksum(?1, batch_ns, ?3, ?3)"
	       " FROM (SELECT time_ns - time_ns % ?2 AS batch_ns FROM tallies"
	       " WHERE level = ?1 AND time_ns < ?4 UNION SELECT batch_ns FROM pending WHERE level = ?1)",
	       INTEGER(level), INTEGER(db_batch_ns(level)), INTEGER(clock_ns(CLOCK_REALTIME)),
	       INTEGER(END_OF_TIME_NS));
}

static void mend_tally(struct db *db, const struct tally_sum *tally, void *context)
{
	if (!is_pending_level(tally->key.level) || !part_restore_pending(db, tally))
		losses_list_tally(db, tally, NULL);
}

static void count_tally(struct db *db, const struct tally_sum *tally, void *count)
{
	++*(size_t *)count;
}

/* It looks first, so that writers wait only where there is something to mend. */
static int mend_tallies(struct db *db, int level, struct error *err)
{
	const struct tally_range all = { level, 0, INT64_MAX, ALL_BUCKETS };
	size_t count = 0;
	int ret;

	db_begin(db, DB_READ);
	tallies_compare(db, &all, count_tally, &count);
	ret = db_end(db, err);
	if (ret < 0 || !count)
		return ret;
	db_begin(db, DB_WRITE);
	tallies_compare(db, &all, mend_tally, NULL);
	return db_end(db, err);
}

int db_repair(struct db *db, struct error *err)
{
	int ret;

	db->has_tried_repair = true;
	schema_text_mend(db);
	/* This migrates it, since only the present format can tell what is sound. */
	db_begin(db, DB_WRITE);
	ret = db_end(db, err);
	if (ret >= 0)
		ret = rebuild_tables(db, err) ?: rebuild_pack_index(db, err);
	if (ret < 0)
		return ret;
	db_begin(db, DB_WRITE);
	if (db->has_damaged_identity)
		db_run(db, "UPDATE store SET id = ?, default_cap_bytes = ?, checksum = ?", TEXT(db->store.id),
		       INTEGER(db->store.default_cap_bytes), CHECKSUM);
	mend_totals(db);
	db_mend_hosts(db);
	ret = db_end(db, err);
	db->has_damaged_identity &= ret < 0;
	for (int level = 0; level < LEVEL_COUNT && ret >= 0; level++)
		ret = mend_tallies(db, level, err) ?: mend_tallies(db, PENDING_LEVEL(level), err);
	if (ret < 0)
		return ret;
	db_begin(db, DB_WRITE);
	for (int level = 0; level <= SLOW_LEVEL; level++)
		mend_batches(db, level);
	return db_end(db, err) ?: mend_tallies(db, SLOW_LEVEL, err);
}

int db_repair_if_due(struct db *db, struct error *err)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	int ret;

	if (began_ns < db->repair_retry_ns || !store_monitor_take_repair_request(db->store.monitor))
		return 0;
	ret = db_repair(db, err);
	/* The repair has met the damage itself, which is no reason for another. */
	if (ret >= 0)
		store_monitor_take_repair_request(db->store.monitor);
	db->repair_retry_ns = began_ns + (clock_ns(CLOCK_MONOTONIC) - began_ns) * REST_FACTOR;
	return ret;
}
