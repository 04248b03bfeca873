/* records.c: the small named documents: keys, alerts and baselines. */
#include <stdlib.h>

#include "aggregator/store/sqlite/db.h"

int db_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
		   struct error *err)
{
	struct db *db = db_of(store);

	db_begin(db, DB_WRITE);
	for (const struct record *record = records; record < records + count; record++) {
		if (record->data)
			db_run(db,
			       "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET data = "
			       "excluded.data",
			       TEXT(kind), TEXT(record->name), BLOB(record->data, record->size_bytes));
		else
			db_run(db, "DELETE FROM records WHERE kind = ? AND name = ?", TEXT(kind),
			       TEXT(record->name));
	}
	return db_end(db, err);
}

int db_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
		   struct record **records, size_t *count, struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct record) found = { 0 };
	sqlite3_stmt *rows;

	db_begin(db, DB_READ);
	rows = db_query(db, "SELECT name, data FROM records WHERE kind = ? AND name >= ? ORDER BY name",
			TEXT(kind), TEXT(prefix));
	while (db_row(db, rows) &&
	       !strncmp((const char *)sqlite3_column_text(rows, 0), prefix, strlen(prefix))) {
		struct record *record = VECTOR_PUSH(&found);

		record->name = db_copy(rows, 0, NULL, arena);
		record->data = db_copy(rows, 1, &record->size_bytes, arena);
	}
	*records = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	return db_end(db, err);
}
