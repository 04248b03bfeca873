/* verify.c: reads all of the file, and tells what is damaged; or sets that aside, and accepts its loss. */
#include <stdlib.h>
#include <string.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/parts.h"
#include "aggregator/store/sqlite/repair.h"

struct part_list {
	VECTOR(struct part) parts;
};

/* A repair may leave pages that belong to no table. SQLite calls them "never used"; they are no fault. */
static void check_pages(struct db *db, struct verification *verification)
{
	sqlite3_stmt *rows = db_query(db, "PRAGMA main.integrity_check(1000000)");
	struct arena arena = { 0 };

	while (db_row(db, rows)) {
		char *text = db_copy(rows, 0, NULL, &arena);

		for (char *line; (line = strsep(&text, "\n"));)
			if (strcmp(line, "ok") && strncmp(line, "***", 3) && !strstr(line, "never used"))
				verification_fault(verification, "SQLite says: %s", line);
	}
	if (db_forgive_damage(db))
		verification_fault(verification, "SQLite finds the file malformed");
	arena_release(&arena);
}

/* SQLite takes a file whose header names another kind of log for read-only, and finds no fault in that. */
static void check_header(struct db *db, struct verification *verification)
{
	enum { WRITE_VERSION_AT = 18, WITH_LOG = 2 };
	sqlite3_file *file;
	uint8_t version;

	sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	if (db_check(db, file->pMethods->xRead(file, &version, 1, WRITE_VERSION_AT)) && version != WITH_LOG)
		verification_fault(verification, "the file's header is damaged");
}

static void check_rows(struct db *db, struct verification *verification, const char *table,
		       const char *is_sound)
{
	sqlite3_stmt *row =
		db_preparef(db, "SELECT count(*) FROM main.%s NOT INDEXED WHERE NOT (%s)", table, is_sound);
	int64_t count = db_first_number(db, row, 0);

	sqlite3_finalize(row);
	if (db_forgive_damage(db))
		verification_fault(verification, "the table `%s` cannot be read to its end", table);
	else if (count)
		verification_fault(verification, "rows of the table `%s` with a wrong checksum: %lld", table,
				   (long long)count);
}

static void check_tables(struct db *db, struct verification *verification)
{
	if (db->version == 1)
		return;
	/* A damaged row of slow samples stays until it expires, and its tally tells of it. */
	for (const struct db_table *table = db_tables; table->name; table++)
		if (!table->is_huge && schema_has_table(db, table->name))
			check_rows(db, verification, table->name, table->is_sound);
	check_rows(db, verification, "hosts", "status_checksum IS checksum(" HOST_STATUS_COLUMNS ")");
	if (!schema_is_sound(db) || db_forgive_damage(db))
		verification_fault(verification, "the definitions of its tables have a wrong checksum");
	if (db->has_damaged_identity)
		verification_fault(verification,
				   "the store's id or its default --max-disk has a wrong checksum");
}

/* Returns the number of parts, and adds those that are damaged to the list. */
static uint64_t read_parts(struct db *db, struct part_list *damaged)
{
	uint64_t count = 0;
	struct summary summary;
	struct part part;

	for (sqlite3_stmt *rows = db_query(db, SELECT_PARTS); db_row(db, rows); count++)
		if (part_of_row(rows, &part) && !part_read(db, &part, NULL, &summary) && !db->failure)
			*VECTOR_PUSH(&damaged->parts) = part;
	return count;
}

static int count_slow_row(void *count, struct bytes data, struct error *err)
{
	++*(uint64_t *)count;
	return 0;
}

static void read_slow_rows(struct db *db, uint64_t *count)
{
	const struct slow_scan scan = {
		0, END_OF_TIME_NS, 0, &(struct selection){ 0 }, count_slow_row, count
	};

	if (!db->failure)
		db->failure = db_scan_slow(&db->store, &scan, &db->why);
}

/* Reads as a report does, which notes the damage that it meets. */
static void check_data(struct db *db, struct verification *verification)
{
	struct part_list damaged = { 0 };
	struct timeline *timelines;
	struct arena arena = { 0 };
	struct hole *holes;
	size_t count;

	verification->pieces += read_parts(db, &damaged);
	for (size_t i = 0; i < damaged.parts.count; i++)
		part_note_damaged(db, &damaged.parts.items[i]);
	for (int level = 0; level < LEVEL_COUNT; level++) {
		tallies_compare(db, &(struct tally_range){ level, 0, INT64_MAX, ALL_BUCKETS },
				losses_note_tally, NULL);
		tallies_compare(db, &(struct tally_range){ PENDING_LEVEL(level), 0, INT64_MAX, ALL_BUCKETS },
				losses_note_tally, NULL);
		losses_note_listed(db, level, 0, END_OF_TIME_NS);
	}
	read_slow_rows(db, &verification->pieces);
	if (!db->failure)
		db->failure =
			db_timelines(&db->store, 0, END_OF_TIME_NS, &arena, &timelines, &count, &db->why);
	if (!db->failure)
		db->failure =
			db_holes(&db->store, DETAIL_VMS, 0, END_OF_TIME_NS, &arena, &holes, &count, &db->why);
	if (db_forgive_damage(db))
		verification_fault(verification, "a broken page keeps some of the data from being read");
	free(damaged.parts.items);
	arena_release(&arena);
}

int db_verify(struct store *store, struct verification *verification, struct error *err)
{
	struct db *db = db_of(store);

	check_header(db, verification);
	check_pages(db, verification);
	check_tables(db, verification);
	check_data(db, verification);
	return db_take_failure(db, err);
}

int db_accept_damage(struct store *store, struct error *err)
{
	struct db *db = db_of(store);
	struct part_list damaged = { 0 };
	uint64_t count = 0;
	int ret = db_repair(db, err);

	if (ret < 0)
		return ret;
	damage_list_reset(&store->damage);
	db_begin(db, DB_READ);
	read_parts(db, &damaged);
	read_slow_rows(db, &count);
	ret = db_end(db, err);
	if (ret >= 0) {
		db_begin(db, DB_WRITE);
		for (size_t i = 0; i < damaged.parts.count; i++)
			part_set_aside(db, &damaged.parts.items[i]);
		for (size_t i = 0; i < store->damage.found.count; i++)
			db_set_aside_slow_rows(db, store->damage.found.items[i].since_ns);
		losses_accept(db);
		ret = db_end(db, err);
	}
	free(damaged.parts.items);
	return ret;
}
