/* expire.c: drops batches in short steps, and remembers the holes that they leave. */
#include <stdlib.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/digests.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/parts.h"

#define SELECT_HOLES "SELECT " HOLE_COLUMNS ", checksum FROM holes"
#define SELECT_BATCHES "SELECT " BATCH_COLUMNS ", checksum FROM batches"

static struct hole hole_of_row(sqlite3_stmt *row)
{
	return (struct hole){ level_of_number(db_integer(row, 0) % LEVEL_COUNT), db_integer(row, 1),
			      db_integer(row, 2), db_integer(row, 3) };
}

void db_add_hole(struct db *db, struct hole hole)
{
	int level = level_number(hole.level);
	sqlite3_stmt *rows = db_query(db, SELECT_HOLES " WHERE level = ? AND until_ns >= ? ORDER BY until_ns",
				      INTEGER(level), INTEGER(hole.since_ns));

	while (db_sound_row(db, rows, "the list of what has expired") &&
	       hole_of_row(rows).since_ns <= hole.until_ns) {
		const struct hole other = hole_of_row(rows);

		hole.since_ns = MIN(hole.since_ns, other.since_ns);
		hole.until_ns = MAX(hole.until_ns, other.until_ns);
		hole.fresh_ns = MAX(hole.fresh_ns, other.fresh_ns);
	}
	sqlite3_reset(rows);
	db_run(db, "DELETE FROM holes WHERE level = ? AND until_ns BETWEEN ? AND ?", INTEGER(level),
	       INTEGER(hole.since_ns), INTEGER(hole.until_ns));
	db_run(db, "INSERT INTO holes VALUES (?, ?, ?, ?, ?)", INTEGER(level), INTEGER(hole.since_ns),
	       INTEGER(hole.until_ns), INTEGER(hole.fresh_ns), CHECKSUM);
}

/* Holes that touch are joined, so there are few, and all are read to see that none is lacking. */
int db_holes(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct hole **holes, size_t *count, struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct hole) found = { 0 };
	int64_t sum = 0;

	for (sqlite3_stmt *rows = db_query(db, SELECT_HOLES); db_row(db, rows);) {
		const struct hole hole = hole_of_row(rows);

		if (!db_is_sound(db, rows, 4))
			continue;
		sum += sqlite3_column_int64(rows, 4);
		if (hole.level.detail == detail && hole.until_ns > since_ns && hole.since_ns < until_ns)
			*VECTOR_PUSH(&found) = hole;
	}
	if (!db_is_total(db, "holes", sum))
		loss_note_unknown(db);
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
	rows = db_query(db, SELECT_BATCHES " WHERE level = ? ORDER BY fresh_ns, batch_ns",
			INTEGER(level_number(level)));
	while (!found && db_sound_row(db, rows, "the list of its data")) {
		*batch = (struct batch){ db_integer(rows, 1),
					 db_integer(rows, 1) + period_batch_ns(level.period),
					 db_integer(rows, 2) };
		found = MIN(batch->until_ns, batch->fresh_ns) <= time_ns && !is_pending(db, level, batch);
	}
	return db_end(db, err) ?: found;
}

int db_oldest(struct store *store, struct level level, struct batch *batch, struct error *err)
{
	return db_oldest_before(store, level, UINT64_MAX, batch, err);
}

/* Deletes the parts of one start, or else a pack. Returns false once none are left. */
static bool delete_some(struct db *db, struct tally_range *rest, uint64_t batch_ns, int64_t *pack)
{
	sqlite3_stmt *row = db_query(db, SELECT_PARTS " WHERE level = ? AND start_ns >= ? AND start_ns < ?",
				     INTEGER(rest->level), INTEGER(rest->since_ns), INTEGER(rest->until_ns));
	struct part first;

	/* Packs go last, so that no step leaves a part without its bytes. */
	if (!part_next(db, row, &first))
		return part_delete_pack(db, rest->level, batch_ns, pack);
	sqlite3_reset(row);
	if (first.start_ns < rest->since_ns)
		db_damaged(db, "the list of its data");
	db_run(db, "DELETE FROM parts WHERE level = ? AND start_ns = ?", INTEGER(rest->level),
	       INTEGER(first.start_ns));
	tallies_delete(db, &(struct tally_range){ rest->level, rest->since_ns, first.start_ns + 1 });
	rest->since_ns = first.start_ns + 1;
	return !db->failure;
}

/* Whether something has arrived since the batch was chosen. */
static bool has_changed(struct db *db, struct level level, const struct batch *batch)
{
	sqlite3_stmt *row = db_query(db, SELECT_BATCHES " WHERE level = ? AND batch_ns = ?",
				     INTEGER(level_number(level)), INTEGER(batch->since_ns));
	bool is_same = db_sound_row(db, row, "the list of its data") && db_integer(row, 2) == batch->fresh_ns;

	sqlite3_reset(row);
	return !is_same || is_pending(db, level, batch);
}

int db_drop(struct store *store, struct level level, const struct batch *batch, struct error *err)
{
	struct tally_range rest = { level_number(level), batch->since_ns, batch->until_ns, ALL_BUCKETS };
	struct tally_range pending = { PENDING_LEVEL(rest.level), batch->since_ns, batch->until_ns,
				       ALL_BUCKETS };
	struct db *db = db_of(store);
	int64_t pack = 0;
	uint64_t end_ns;
	bool more;

	db_begin(db, DB_UPKEEP);
	end_ns = clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS;
	if (has_changed(db, level, batch))
		return db_end(db, err);
	/* A part that has gone from `pending` by damage is in no rollup yet. */
	if (tallies_sum(db, &pending))
		db_damaged(db, "the list of its data");
	db_add_hole(db, (struct hole){ level, batch->since_ns, batch->until_ns, batch->fresh_ns });
	digests_drop(db, level, batch);
	do
		more = delete_some(db, &rest, batch->since_ns, &pack) ||
		       (level.detail == DETAIL_VMS && db_drop_rosters(db, level.period, batch->since_ns));
	while (more && clock_ns(CLOCK_MONOTONIC) < end_ns);
	if (!more) {
		db_run(db, "DELETE FROM batches WHERE level = ? AND batch_ns = ?", INTEGER(rest.level),
		       INTEGER(batch->since_ns));
		tallies_delete(db, &rest);
		losses_expire(db, rest.level, batch->since_ns, batch->until_ns);
	}
	return db_end(db, err);
}
