/* schema_text.c: compares the file's sqlite_schema with that of a new store in memory. */
#include "aggregator/store/sqlite/schema_text.h"

#include "aggregator/store/sqlite/open.h"
#include "aggregator/store/sqlite/schema.h"
#include "common/base/log.h"

#define COLUMN_TEXT(row, column) TEXT((const char *)sqlite3_column_text(row, column))

/*
 * A row is known by its name or by its text, whichever is intact. The index of a UNIQUE column has no text,
 * and is known by its table instead. Returns how many rows were changed.
 */
static int copy_definitions(struct db *model, struct db *db)
{
	sqlite3_stmt *row = db_query(model, "SELECT type, name, tbl_name, sql FROM sqlite_schema");
	int changed = 0;

	while (db_row(model, row) && !db->failure) {
		db_run(db,
		       "UPDATE main.sqlite_schema"
		       " SET (type, name, tbl_name, sql) = (?1, ?2, ?3, nullif(?4, ''))"
		       " WHERE (name = ?2 OR coalesce(sql, tbl_name) = coalesce(nullif(?4, ''), ?3))"
		       " AND (type, name, tbl_name, coalesce(sql, '')) IS NOT (?1, ?2, ?3, ?4)",
		       COLUMN_TEXT(row, 0), COLUMN_TEXT(row, 1), COLUMN_TEXT(row, 2), COLUMN_TEXT(row, 3));
		changed += sqlite3_changes(db->sqlite);
	}
	return changed;
}

static bool rewrite(struct db *db)
{
	struct db *model;
	int changed;

	if (db_number(db, 0, "PRAGMA application_id") != APPLICATION_ID ||
	    db_number(db, 0, "PRAGMA user_version") != FORMAT_VERSION)
		return false;
	model = db_open_in_memory(db);
	changed = copy_definitions(model, db);
	db_close(model);
	if (!changed)
		return false;
	/* The new number makes other handles read the text again. */
	db_scriptf(db, "PRAGMA schema_version = %d; PRAGMA writable_schema = RESET",
		   (int)db_number(db, 0, "PRAGMA schema_version") + 1);
	return schema_is_sound(db);
}

bool schema_text_mend(struct db *db)
{
	bool is_mended = false;

	if (db_lock(db)) {
		/* This also makes SQLite pass over the definitions that it cannot parse. */
		db_script(db, "PRAGMA writable_schema = ON; BEGIN IMMEDIATE");
		is_mended = rewrite(db);
		db_reset_statements(db);
		db_script(db, is_mended ? "COMMIT" : "ROLLBACK");
		if (db->failure)
			sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
		sqlite3_exec(db->sqlite, "PRAGMA writable_schema = RESET", NULL, NULL, NULL);
		db_unlock(db);
	}
	if (db_take_failure(db, &(struct error){ 0 }) < 0 || !is_mended)
		return false;
	log_warning("%s was damaged: the definitions of its tables are restored; check the disk", db->path);
	return true;
}
