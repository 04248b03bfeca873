/* tallies.c: keeps the sums of checksums, and finds where rows are lacking. */
#include "aggregator/store/sqlite/tallies.h"

#include <stdlib.h>

#include "aggregator/store/sqlite/schema.h"

static struct tally_sum *add(struct tallies *tallies, struct tally_key key, int64_t sum)
{
	uint32_t number = keymap_add(&tallies->numbers, &key, sizeof(key));
	struct tally_sum *tally;

	if (number == tallies->found.count)
		*VECTOR_PUSH(&tallies->found) = (struct tally_sum){ key };
	tally = &tallies->found.items[number];
	/* A damaged sum may be anything, so it wraps. */
	tally->sum = (int64_t)((uint64_t)tally->sum + sum);
	return tally;
}

void tallies_release(struct tallies *tallies)
{
	keymap_release(&tallies->numbers);
	free(tallies->found.items);
}

void tallies_change(struct db *db, int level, uint64_t time_ns, uint64_t host, int64_t sum)
{
	add(db->tally_changes, (struct tally_key){ level, time_ns, host / HOSTS_IN_BUCKET }, sum);
}

#define KEY(tally) INTEGER((tally)->key.level), INTEGER((tally)->key.time_ns), INTEGER((tally)->key.bucket)

void tallies_write_changes(struct db *db)
{
	struct tallies *changes = db->tally_changes;

	if (!changes->found.count)
		return;
	for (const struct tally_sum *tally = changes->found.items; tally != END_OF(&changes->found);
	     tally++) {
		if (tally->sum)
			db_run(db,
			       "INSERT INTO tallies VALUES (?, ?, ?, ?)"
			       " ON CONFLICT DO UPDATE SET sum = sum + excluded.sum",
			       KEY(tally), INTEGER(tally->sum));
		if (tally->sum < 0)
			db_run(db, "DELETE FROM tallies WHERE (level, time_ns, bucket, sum) = (?, ?, ?, 0)",
			       KEY(tally));
	}
	keymap_reset(&changes->numbers);
	changes->found.count = 0;
}

#define IN_RANGE " FROM tallies WHERE level = ? AND time_ns >= ? AND time_ns < ?"
#define RANGE(range) INTEGER((range)->level), INTEGER((range)->since_ns), INTEGER((range)->until_ns)

static sqlite3_stmt *select_tallies(struct db *db, const struct tally_range *range)
{
	if (range->bucket == ALL_BUCKETS)
		return db_query(db, "SELECT sum, time_ns, bucket" IN_RANGE, RANGE(range));
	return db_query(db,
			"SELECT sum, time_ns, bucket FROM tallies WHERE (level, time_ns, bucket) = (?, ?, ?)",
			INTEGER(range->level), INTEGER(range->since_ns), INTEGER(range->bucket));
}

int64_t tallies_sum(struct db *db, const struct tally_range *range)
{
	uint64_t sum = 0;

	for (sqlite3_stmt *rows = select_tallies(db, range); db_row(db, rows);)
		sum += db_integer(rows, 0);
	return (int64_t)sum;
}

uint64_t tallies_next_time(struct db *db, const struct tally_range *range)
{
	return db_number(db, range->until_ns, "SELECT time_ns" IN_RANGE " ORDER BY 1", RANGE(range));
}

void tallies_delete(struct db *db, const struct tally_range *range)
{
	tallies_write_changes(db);
	db_run(db, "DELETE" IN_RANGE, RANGE(range));
}

#define SOUND_ROWS(table, host, time, columns)                                                      \
	"SELECT checksum, " time ", " host " FROM " table " WHERE " time " >= ?2 AND " time " < ?3" \
	" AND checksum = checksum(" columns ")"

static sqlite3_stmt *select_sound_rows(struct db *db, const struct tally_range *range)
{
	const char *sql = SOUND_ROWS("parts", "host", "start_ns", PART_COLUMNS) " AND level = ?1";

	if (range->level == SLOW_LEVEL)
		sql = SOUND_ROWS("slow_samples", "0", "start_ns", SLOW_COLUMNS);
	if (is_pending_level(range->level))
		sql = SOUND_ROWS("pending", "host", "batch_ns", PENDING_COLUMNS) " AND level = ?1";
	return db_query(db, sql, INTEGER(range->level % PENDING_LEVEL(0)), INTEGER(range->since_ns),
			INTEGER(range->until_ns));
}

void tallies_compare(struct db *db, const struct tally_range *range, tally_visitor *visit, void *context)
{
	struct tallies differences = { 0 };

	for (sqlite3_stmt *rows = select_tallies(db, range); db_row(db, rows);)
		add(&differences,
		    (struct tally_key){ range->level, db_integer(rows, 1), db_integer(rows, 2) },
		    sqlite3_column_int64(rows, 0));
	for (sqlite3_stmt *rows = select_sound_rows(db, range); db_row(db, rows);) {
		struct tally_key key = { range->level, db_integer(rows, 1),
					 db_integer(rows, 2) / HOSTS_IN_BUCKET };

		if (range->bucket == ALL_BUCKETS || key.bucket == (uint64_t)range->bucket)
			add(&differences, key, -sqlite3_column_int64(rows, 0))->hosts |=
				1u << db_integer(rows, 2) % HOSTS_IN_BUCKET;
	}
	for (size_t i = 0; i < differences.found.count && !db->failure; i++)
		if (differences.found.items[i].sum)
			visit(db, &differences.found.items[i], context);
	tallies_release(&differences);
}
