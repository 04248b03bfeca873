/* records.c: the small named documents: keys, alerts and baselines. */
#include <stdlib.h>
#include <string.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/schema.h"

int db_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
		   struct error *err)
{
	struct db *db = db_of(store);

	db_begin(db, DB_WRITE);
	for (const struct record *record = records; record < records + count; record++) {
		if (record->data)
			db_run(db,
			       "INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
			       " SET data = excluded.data, checksum = excluded.checksum",
			       TEXT(kind), TEXT(record->name), BLOB(record->data, record->size_bytes),
			       CHECKSUM);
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
	rows = db_query(db,
			"SELECT " RECORD_COLUMNS
			", checksum FROM records WHERE kind = ? AND name >= ? ORDER BY name",
			TEXT(kind), TEXT(prefix));
	while (db_row(db, rows)) {
		struct record record;

		/* It counts as absent, which for a key is the safe side. */
		if (!db_is_sound(db, rows, 3)) {
			store_monitor_note_met_damage(store->monitor, db_integer(rows, 3));
			store_monitor_request_repair(store->monitor);
			continue;
		}
		record.name = db_copy(rows, 1, NULL, arena);
		if (strncmp(record.name, prefix, strlen(prefix)))
			break;
		record.data = db_copy(rows, 2, &record.size_bytes, arena);
		*VECTOR_PUSH(&found) = record;
	}
	*records = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	return db_end(db, err);
}
