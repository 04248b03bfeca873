/* slow_rows.c: the table of slow samples. Its rows expire a minute at a time, as batches of SLOW_LEVEL. */
#include <string.h>
#include <xxhash.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/losses.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/schema.h"

#define SELECT_SLOW "SELECT " SLOW_COLUMNS ", checksum, data FROM slow_samples"
enum { AT_START, AT_HOST, AT_RUN, AT_SEQUENCE, AT_LONGEST, AT_HASH, AT_CHECKSUM, AT_DATA };

bool db_add_slow_row(struct db *db, const struct arrival *arrival, uint64_t now_ns)
{
	struct slow_row row;

	arena_reset(&db->encoded);
	row = slow_row_of(arrival, now_ns, &db->encoded);
	const struct sql_parameter *values =
		PARAMETERS(INTEGER(row.start_ns), TEXT(row.host), INTEGER(row.identity.run),
			   INTEGER(row.identity.sequence), INTEGER(row.longest_ns),
			   INTEGER((uint32_t)XXH3_64bits(row.data.data, row.data.size)), CHECKSUM,
			   BLOB(row.data.data, row.data.size));

	db_row(db, db_bind(db, "INSERT OR IGNORE INTO slow_samples VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values));
	if (db->failure || !sqlite3_changes(db->sqlite))
		return false;
	tallies_change(db, SLOW_LEVEL, row.start_ns, 0, checksum_of_parameters(values));
	return true;
}

/* Its `data` is NULL if it is damaged. */
static struct bytes data_of(sqlite3_stmt *row)
{
	const uint8_t *data = sqlite3_column_blob(row, AT_DATA);
	size_t size_bytes = sqlite3_column_bytes(row, AT_DATA);

	return (struct bytes){ data && (uint32_t)XXH3_64bits(data, size_bytes) == db_integer(row, AT_HASH)
				       ? data
				       : NULL,
			       size_bytes };
}

static struct loss loss_at(uint64_t start_ns)
{
	return (struct loss){ start_ns, start_ns + 1, UNKNOWN_HOST, .levels = 1u << SLOW_LEVEL };
}

int db_scan_slow(struct store *store, const struct slow_scan *scan, struct error *err)
{
	const struct tally_range range = { SLOW_LEVEL, scan->since_ns, scan->until_ns, ALL_BUCKETS };
	struct db *db = db_of(store);
	sqlite3_stmt *rows;
	int64_t sum = 0;
	int ret = 0;

	losses_note_listed(db, SLOW_LEVEL, scan->since_ns, scan->until_ns);
	rows = db_query(db, SELECT_SLOW " WHERE start_ns >= ? AND start_ns < ?", INTEGER(scan->since_ns),
			INTEGER(scan->until_ns));
	while (ret >= 0 && db_row(db, rows) && (ret = store_check_deadline(store, err)) >= 0) {
		const struct loss loss = loss_at(db_integer(rows, AT_START));
		struct bytes data;

		if (!db_is_sound(db, rows, AT_CHECKSUM))
			continue;
		sum += sqlite3_column_int64(rows, AT_CHECKSUM);
		if (db_integer(rows, AT_LONGEST) <= scan->longer_than_ns ||
		    !selection_has_host_name(scan->selection,
					     (const char *)sqlite3_column_text(rows, AT_HOST)))
			continue;
		if ((data = data_of(rows)).data)
			ret = scan->visit(scan->context, data, err);
		else
			loss_note(db, &loss);
	}
	if (ret >= 0)
		losses_check_sum(db, &range, sum);
	return db_take_failure(db, err) ?: MIN(ret, 0);
}

void db_set_aside_slow_rows(struct db *db, uint64_t start_ns)
{
	const struct loss loss = loss_at(start_ns);

	for (sqlite3_stmt *rows = db_query(db, SELECT_SLOW " WHERE start_ns = ?", INTEGER(start_ns));
	     db_row(db, rows);) {
		int64_t checksum = sqlite3_column_int64(rows, AT_CHECKSUM);

		if (!db_is_sound(db, rows, AT_CHECKSUM) || data_of(rows).data)
			continue;
		db_run(db, "DELETE FROM slow_samples WHERE start_ns = ? AND checksum = ?", INTEGER(start_ns),
		       INTEGER(checksum));
		tallies_change(db, SLOW_LEVEL, start_ns, 0, -checksum);
		loss_list(db, &loss);
	}
}

/* Returns false if none is as old as that. */
static bool find_batch(struct db *db, uint64_t fresh_ns, struct tally_range *batch)
{
	sqlite3_stmt *row = db_query(
		db, "SELECT " BATCH_COLUMNS ", checksum FROM batches WHERE level = ? ORDER BY fresh_ns",
		INTEGER(SLOW_LEVEL));
	bool found = db_sound_row(db, row, "the list of its data") && db_integer(row, 0) == SLOW_LEVEL &&
		     db_integer(row, 2) <= fresh_ns;

	if (found)
		*batch = (struct tally_range){ SLOW_LEVEL, db_integer(row, 1),
					       db_integer(row, 1) + db_batch_ns(SLOW_LEVEL) };
	sqlite3_reset(row);
	return found;
}

int db_drop_slow(struct store *store, uint64_t fresh_ns, struct error *err)
{
	struct db *db = db_of(store);
	struct tally_range batch;
	uint64_t end_ns;
	bool due;
	int ret;

	db_begin(db, DB_READ);
	due = find_batch(db, fresh_ns, &batch);
	ret = db_end(db, err);
	if (ret < 0 || !due)
		return ret;
	db_begin(db, DB_UPKEEP);
	end_ns = clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS;
	for (; due && find_batch(db, fresh_ns, &batch); due = clock_ns(CLOCK_MONOTONIC) < end_ns) {
		db_run(db, "DELETE FROM slow_samples WHERE start_ns >= ? AND start_ns < ?",
		       INTEGER(batch.since_ns), INTEGER(batch.until_ns));
		db_run(db, "DELETE FROM batches WHERE level = ? AND batch_ns = ?", INTEGER(SLOW_LEVEL),
		       INTEGER(batch.since_ns));
		tallies_delete(db, &batch);
		losses_expire(db, SLOW_LEVEL, batch.since_ns, batch.until_ns);
	}
	return db_end(db, err) ?: 1;
}
