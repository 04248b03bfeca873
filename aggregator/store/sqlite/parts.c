/* parts.c: reads, adds and deletes blocks, and keeps the tables that list them in step. */
#include "aggregator/store/sqlite/db.h"

/* Each level has a table of its own, which is only appended to, so that a scan reads adjacent pages. */
#define EACH_LEVEL(before, after)                                                                         \
	{                                                                                                 \
		before "0" after, before "1" after, before "2" after, before "3" after, before "4" after, \
			before "5" after, before "6" after, before "7" after, before "8" after,           \
			before "9" after, before "10" after, before "11" after                            \
	}

static const char *const tables[LEVEL_COUNT] = EACH_LEVEL("blocks_", "");
static const char *const inserts[LEVEL_COUNT] = EACH_LEVEL("INSERT INTO blocks_", " VALUES (NULL, ?)");
static const char *const deletes[LEVEL_COUNT] = EACH_LEVEL("DELETE FROM blocks_", " WHERE id = ?");

struct part part_of_row(sqlite3_stmt *rows)
{
	return (struct part){ level_of_number(sqlite3_column_int(rows, 0)),
			      db_integer(rows, 1),
			      db_integer(rows, 2),
			      db_integer(rows, 3),
			      sqlite3_column_int64(rows, 4),
			      sqlite3_column_int64(rows, 5),
			      db_integer(rows, 6) };
}

void part_close_readers(struct db *db)
{
	for (int level = 0; level < LEVEL_COUNT; level++) {
		sqlite3_blob_close(db->readers[level]);
		db->readers[level] = NULL;
	}
}

static bool read_block(struct db *db, const struct part *part, bool histograms, struct block *block)
{
	int level = level_number(part->level);
	sqlite3_blob **reader = &db->readers[level];
	uint8_t *data;

	/* A write to the table ends a reader's life. */
	if (*reader && sqlite3_blob_reopen(*reader, part->block) != SQLITE_OK) {
		sqlite3_blob_close(*reader);
		*reader = NULL;
	}
	if (!*reader && !db_check(db, sqlite3_blob_open(db->sqlite, "main", tables[level], "data",
							part->block, 0, reader)))
		return false;
	block->head_bytes = part->head_bytes;
	block->size_bytes = sqlite3_blob_bytes(*reader);
	if (!histograms)
		block->size_bytes = MIN(block->size_bytes, part->head_bytes);
	block->data = data = arena_alloc(&db->decoded, block->size_bytes + BITS_SLACK_BYTES);
	memset(data + block->size_bytes, 0, BITS_SLACK_BYTES);
	return db_check(db, sqlite3_blob_read(*reader, data, block->size_bytes, 0));
}

bool part_read(struct db *db, const struct part *part, bool histograms, struct summary *summary)
{
	const struct profile *profile = db_profile(db, part->profile);
	const struct roster *roster = part->roster ? db_roster(db, part->roster) : NULL;
	struct block block;

	arena_reset(&db->decoded);
	*summary = (struct summary){ .host = db_host_name(db, part->host),
				     .host_group = profile->host_group,
				     .labels = profile->labels,
				     .events = profile->events };
	if (!db->failure && read_block(db, part, histograms, &block) &&
	    !block_decode(block, roster, summary, &db->decoded))
		db_damaged(db, arena_printf(&db->decoded, "the data of %s at %s",
					    *summary->host ? summary->host : summary->host_group,
					    time_rfc3339(part->start_ns).text));
	return !db->failure;
}

static uint64_t batch_of(struct level level, uint64_t start_ns)
{
	return time_floor(start_ns, period_batch_ns(level.period));
}

void part_add(struct db *db, struct level level, uint32_t host, uint32_t profile,
	      const struct summary *summary)
{
	uint64_t start_ns = time_floor(summary->start_ns, period_ns(level.period));
	int number = level_number(level);
	int64_t roster, id;
	struct block block;

	arena_reset(&db->encoded);
	roster = level.detail == DETAIL_VMS ? db_add_roster(db, level.period, summary) : 0;
	block = block_encode(summary, &db->encoded);
	db_run(db, inserts[number], BLOB(block.data, block.size_bytes));
	id = sqlite3_last_insert_rowid(db->sqlite);
	db_run(db, "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?)", INTEGER(number), INTEGER(start_ns),
	       INTEGER(host), INTEGER(profile), INTEGER(id), INTEGER(roster), INTEGER(block.head_bytes));
	/* Days have no next level. */
	if (level.period != PERIOD_DAY)
		db_run(db, "INSERT INTO pending VALUES (?, ?, ?, ?, ?, ?, ?, ?)", INTEGER(number),
		       INTEGER(batch_of(level, start_ns)), INTEGER(host), INTEGER(profile), INTEGER(start_ns),
		       INTEGER(id), INTEGER(roster), INTEGER(block.head_bytes));
}

void part_delete(struct db *db, const struct part *part)
{
	int number = level_number(part->level);

	db_run(db, deletes[number], INTEGER(part->block));
	db_run(db,
	       "DELETE FROM parts WHERE level = ? AND start_ns = ? AND host = ? AND profile = ? AND block = "
	       "?",
	       INTEGER(number), INTEGER(part->start_ns), INTEGER(part->host), INTEGER(part->profile),
	       INTEGER(part->block));
}

/* Takes a part of the same keys that no other level has been made of out of `pending`. */
static bool take_sibling(struct db *db, struct part *part)
{
	int number = level_number(part->level);
	uint64_t batch_ns = batch_of(part->level, part->start_ns);
	sqlite3_stmt *row = db_query(
		db,
		part->level.period == PERIOD_DAY
			? "SELECT " PART_COLUMNS
			  " FROM parts WHERE level = ?1 AND host = ?3 AND profile = ?4 AND start_ns = ?5"
			: "SELECT " PART_COLUMNS " FROM pending WHERE level = ? AND batch_ns = ? AND host = "
						 "? AND profile = ? AND start_ns = ?",
		INTEGER(number), INTEGER(batch_ns), INTEGER(part->host), INTEGER(part->profile),
		INTEGER(part->start_ns));

	if (!db_row(db, row))
		return false;
	*part = part_of_row(row);
	sqlite3_reset(row);
	db_run(db,
	       "DELETE FROM pending WHERE level = ? AND batch_ns = ? AND host = ? AND profile = ? AND "
	       "start_ns = ? AND block = ?",
	       INTEGER(number), INTEGER(batch_ns), INTEGER(part->host), INTEGER(part->profile),
	       INTEGER(part->start_ns), INTEGER(part->block));
	return true;
}

void part_merge(struct db *db, struct level level, uint32_t host, uint32_t profile,
		const struct summary *summary)
{
	struct part sibling = { level, time_floor(summary->start_ns, period_ns(level.period)), host,
				profile };
	struct summary stored;

	if (take_sibling(db, &sibling) && part_read(db, &sibling, true, &stored)) {
		rollup_start(db->sibling_rollup, summary, level.detail == DETAIL_VMS);
		rollup_add(db->sibling_rollup, &stored);
		rollup_add(db->sibling_rollup, summary);
		summary = rollup_finish(db->sibling_rollup);
		part_delete(db, &sibling);
	}
	part_add(db, level, host, profile, summary);
}

void part_touch_batch(struct db *db, struct level level, uint64_t start_ns, uint64_t fresh_ns,
		      uint64_t now_ns)
{
	db_run(db,
	       "INSERT INTO batches VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
	       " SET fresh_ns = max(fresh_ns, excluded.fresh_ns), touched_ns = excluded.touched_ns",
	       INTEGER(level_number(level)), INTEGER(batch_of(level, start_ns)), INTEGER(fresh_ns),
	       INTEGER(now_ns));
}
