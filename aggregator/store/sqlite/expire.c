/* expire.c: drops batches in short steps, remembers the holes that they leave, and gives space back. */
#include <sys/stat.h>

#include "aggregator/store/sqlite/db.h"

#define PARTS_AT_ONCE 64
/* Free pages are reused. They go back to the file system only beyond this share of the file, or the cap. */
#define MAX_FREE_SHARE 4
#define MIN_FREE_BYTES (16 * 1024 * 1024)
#define LOG_TIMEOUT_MS 100
#define LOG_RETRY_NS (10 * NS_PER_S)

void db_add_hole(struct db *db, struct hole hole)
{
	int level = level_number(hole.level);
	sqlite3_stmt *rows = db_query(db,
				      "SELECT since_ns, until_ns, fresh_ns FROM holes WHERE level = ? AND "
				      "until_ns >= ? ORDER BY until_ns",
				      INTEGER(level), INTEGER(hole.since_ns));

	while (db_row(db, rows) && db_integer(rows, 0) <= hole.until_ns) {
		hole.since_ns = MIN(hole.since_ns, db_integer(rows, 0));
		hole.until_ns = MAX(hole.until_ns, db_integer(rows, 1));
		hole.fresh_ns = MAX(hole.fresh_ns, db_integer(rows, 2));
	}
	sqlite3_reset(rows);
	db_run(db, "DELETE FROM holes WHERE level = ? AND until_ns BETWEEN ? AND ?", INTEGER(level),
	       INTEGER(hole.since_ns), INTEGER(hole.until_ns));
	db_run(db, "INSERT INTO holes VALUES (?, ?, ?, ?)", INTEGER(level), INTEGER(hole.since_ns),
	       INTEGER(hole.until_ns), INTEGER(hole.fresh_ns));
}

int db_holes(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct hole **holes, size_t *count, struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct hole) found = { 0 };

	for (enum period period = 0; period < PERIOD_COUNT; period++) {
		struct level level = { detail, period };
		sqlite3_stmt *rows = db_query(db,
					      "SELECT since_ns, until_ns, fresh_ns FROM holes WHERE level = "
					      "? AND until_ns > ? ORDER BY until_ns",
					      INTEGER(level_number(level)), INTEGER(since_ns));

		while (db_row(db, rows) && db_integer(rows, 0) < until_ns)
			*VECTOR_PUSH(&found) = (struct hole){ level, db_integer(rows, 0), db_integer(rows, 1),
							      db_integer(rows, 2) };
	}
	*holes = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	return db_take_failure(db, err);
}

/* Whether some of the batch is yet to reach the next level, or to reach this one. */
static bool is_pending(struct db *db, struct level level, const struct batch *batch)
{
	for (enum period period = 0; period <= level.period; period++)
		if (db_number(db, 0,
			      "SELECT 1 FROM pending WHERE level = ? AND batch_ns >= ? AND batch_ns < ?",
			      INTEGER(level_number((struct level){ level.detail, period })),
			      INTEGER(batch->since_ns), INTEGER(batch->until_ns)))
			return true;
	return false;
}

int db_oldest_before(struct store *store, struct level level, uint64_t time_ns, struct batch *batch,
		     struct error *err)
{
	struct db *db = db_of(store);
	sqlite3_stmt *rows;
	bool found = false;

	db_begin(db, DB_READ);
	rows = db_query(db,
			"SELECT batch_ns, fresh_ns FROM batches WHERE level = ? ORDER BY fresh_ns, batch_ns",
			INTEGER(level_number(level)));
	while (!found && db_row(db, rows)) {
		*batch = (struct batch){ db_integer(rows, 0),
					 db_integer(rows, 0) + period_batch_ns(level.period),
					 db_integer(rows, 1) };
		found = MIN(batch->until_ns, batch->fresh_ns) <= time_ns && !is_pending(db, level, batch);
	}
	return db_end(db, err) ?: found;
}

int db_oldest(struct store *store, struct level level, struct batch *batch, struct error *err)
{
	return db_oldest_before(store, level, UINT64_MAX, batch, err);
}

/* Returns false once none are left. */
static bool delete_some(struct db *db, struct level level, const struct batch *batch)
{
	sqlite3_stmt *rows = db_query(
		db, "SELECT " PART_COLUMNS " FROM parts WHERE level = ? AND start_ns >= ? AND start_ns < ?",
		INTEGER(level_number(level)), INTEGER(batch->since_ns), INTEGER(batch->until_ns));
	struct part parts[PARTS_AT_ONCE];
	size_t count = 0;

	while (count < PARTS_AT_ONCE && db_row(db, rows))
		parts[count++] = part_of_row(rows);
	sqlite3_reset(rows);
	for (size_t i = 0; i < count; i++)
		part_unlist(db, &parts[i]);
	if (count)
		return true;
	/* Packs go last, so that no step leaves a part without its bytes. */
	db_run(db, "DELETE FROM packs WHERE id = (SELECT id FROM packs WHERE level = ? AND batch_ns = ?)",
	       INTEGER(level_number(level)), INTEGER(batch->since_ns));
	return !db->failure && sqlite3_changes(db->sqlite);
}

int db_drop(struct store *store, struct level level, const struct batch *batch, struct error *err)
{
	struct db *db = db_of(store);
	uint64_t end_ns;
	bool more = true;

	db_begin(db, DB_UPKEEP);
	end_ns = clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS;
	/* Something may have arrived since the batch was chosen. */
	if (is_pending(db, level, batch) ||
	    db_number(db, -1, "SELECT fresh_ns FROM batches WHERE level = ? AND batch_ns = ?",
		      INTEGER(level_number(level)), INTEGER(batch->since_ns)) != (int64_t)batch->fresh_ns)
		return db_end(db, err);
	db_add_hole(db, (struct hole){ level, batch->since_ns, batch->until_ns, batch->fresh_ns });
	do
		more = delete_some(db, level, batch);
	while (more && clock_ns(CLOCK_MONOTONIC) < end_ns);
	if (!more) {
		db_run(db, "DELETE FROM batches WHERE level = ? AND batch_ns = ?",
		       INTEGER(level_number(level)), INTEGER(batch->since_ns));
		if (level.detail == DETAIL_VMS)
			db_drop_rosters(db, level.period, batch->since_ns);
	}
	return db_end(db, err);
}

struct space {
	uint64_t file_bytes, free_bytes;
};

static int measure(struct db *db, struct space *space, struct error *err)
{
	uint64_t page_bytes;

	db_begin(db, DB_READ);
	page_bytes = db_number(db, 0, "PRAGMA page_size");
	space->file_bytes = page_bytes * db_number(db, 0, "PRAGMA page_count");
	space->free_bytes = page_bytes * db_number(db, 0, "PRAGMA freelist_count");
	return db_end(db, err);
}

int db_used_bytes(struct store *store, uint64_t *used_bytes, struct error *err)
{
	struct space space;
	int ret = measure(db_of(store), &space, err);

	*used_bytes = space.file_bytes - space.free_bytes;
	return ret;
}

/*
 * The log starts over only at an instant when nobody reads from it, which overlapping reports may never
 * leave. So a long one is emptied by force, which makes writers wait, but only briefly. A backup or an export
 * outlasts any such wait, so it is not tried again soon.
 */
static void shorten_log(struct db *db, uint64_t limit_bytes)
{
	struct stat log;

	if (clock_ns(CLOCK_MONOTONIC) < db->log_retry_ns ||
	    stat(sqlite3_filename_wal(sqlite3_db_filename(db->sqlite, "main")), &log) < 0 ||
	    (uint64_t)log.st_size <= limit_bytes)
		return;
	sqlite3_wal_checkpoint_v2(db->sqlite, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
	db->timeout_ms = LOG_TIMEOUT_MS;
	if (sqlite3_wal_checkpoint_v2(db->sqlite, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) != SQLITE_OK)
		db->log_retry_ns = clock_ns(CLOCK_MONOTONIC) + LOG_RETRY_NS;
	db->timeout_ms = DB_TIMEOUT_MS;
}

int db_tidy(struct store *store, uint64_t cap_bytes, struct error *err)
{
	struct db *db = db_of(store);
	struct space space;
	int ret = measure(db, &space, err);

	if (ret < 0)
		return ret;
	if (space.free_bytes >
	    (space.file_bytes > cap_bytes ? 0 : MAX(space.file_bytes / MAX_FREE_SHARE, MIN_FREE_BYTES))) {
		db_begin(db, DB_UPKEEP);
		db_script(db, "PRAGMA incremental_vacuum(128)");
		return db_end(db, err) ?: 1;
	}
	shorten_log(db, MIN(DB_LOG_BYTES, cap_bytes / 16));
	return 0;
}
