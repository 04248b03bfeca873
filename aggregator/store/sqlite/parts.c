/* parts.c: reads and adds blocks, in packs, and keeps the tables that list them in step. */
#include <stdlib.h>

#include "aggregator/store/sqlite/db.h"

#define PACK_BYTES (512 * 1024)

struct part part_of_row(sqlite3_stmt *rows)
{
	return (struct part){ level_of_number(sqlite3_column_int(rows, 0)),
			      db_integer(rows, 1),
			      db_integer(rows, 2),
			      db_integer(rows, 3),
			      sqlite3_column_int64(rows, 4),
			      db_integer(rows, 5),
			      db_integer(rows, 6),
			      db_integer(rows, 7),
			      db_integer(rows, 8),
			      sqlite3_column_int64(rows, 9) };
}

void part_close_readers(struct db *db)
{
	for (struct pack_reader *reader = db->readers; reader < db->readers + DB_READERS; reader++) {
		sqlite3_blob_close(reader->blob);
		*reader = (struct pack_reader){ 0 };
	}
}

/* Several stay open, since rolling up reads a block from each of a few packs in turn. */
static sqlite3_blob *open_pack(struct db *db, int64_t pack)
{
	struct pack_reader *reader;

	for (reader = db->readers; reader < db->readers + DB_READERS; reader++)
		if (reader->blob && reader->pack == pack)
			return reader->blob;
	reader = &db->readers[db->next_reader++ % DB_READERS];
	reader->pack = pack;
	db_check(db, reader->blob ? sqlite3_blob_reopen(reader->blob, pack)
				  : sqlite3_blob_open(db->sqlite, "main", "packs", "data", pack, 0,
						      &reader->blob));
	return db->failure ? NULL : reader->blob;
}

static bool read_block(struct db *db, const struct part *part, bool histograms, struct block *block)
{
	sqlite3_blob *pack = open_pack(db, part->pack);
	size_t size_bytes = (size_t)part->head_bytes + (histograms ? part->tail_bytes : 0);
	uint8_t *data;

	if (pack && size_bytes > (size_t)sqlite3_blob_bytes(pack))
		db_damaged(db, "the list of its data");
	if (db->failure)
		return false;
	data = arena_alloc(&db->decoded, size_bytes + BITS_SLACK_BYTES);
	memset(data + size_bytes, 0, BITS_SLACK_BYTES);
	*block = (struct block){ data, part->head_bytes, size_bytes };
	if (histograms)
		db_check(db,
			 sqlite3_blob_read(pack, data + part->head_bytes, part->tail_bytes, part->tail_at));
	return db_check(db, sqlite3_blob_read(pack, data, part->head_bytes, part->head_at));
}

bool part_read(struct db *db, const struct part *part, const struct scan *scan, struct summary *summary)
{
	const struct profile *profile = db_profile(db, part->profile);
	const struct roster *roster = part->roster ? db_roster(db, part->roster) : NULL;
	struct block block;

	arena_reset(&db->decoded);
	*summary = (struct summary){ .host = db_host_name(db, part->host),
				     .host_group = profile->host_group,
				     .labels = profile->labels,
				     .events = profile->events };
	if (!db->failure && read_block(db, part, !scan || scan->needs->histograms, &block) &&
	    !block_decode(block, roster, scan && !scan->whole ? scan->selection : NULL, summary,
			  &db->decoded))
		db_damaged(db, arena_printf(&db->decoded, "the data of %s at %s",
					    *summary->host ? summary->host : summary->host_group,
					    time_rfc3339(part->start_ns).text));
	return !db->failure;
}

static uint64_t batch_of(struct level level, uint64_t start_ns)
{
	return time_floor(start_ns, period_batch_ns(level.period));
}

#define PART_VALUES(part)                                                                       \
	INTEGER(level_number((part)->level)), INTEGER((part)->start_ns), INTEGER((part)->host), \
		INTEGER((part)->profile), INTEGER((part)->pack), INTEGER((part)->head_at)

static void list_part(struct db *db, const struct part *part)
{
	db_run(db, "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", PART_VALUES(part),
	       INTEGER(part->head_bytes), INTEGER(part->tail_at), INTEGER(part->tail_bytes),
	       INTEGER(part->roster));
	/* Days have no next level. */
	if (part->level.period != PERIOD_DAY)
		db_run(db,
		       "INSERT INTO pending (" PART_COLUMNS
		       ", batch_ns) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		       PART_VALUES(part), INTEGER(part->head_bytes), INTEGER(part->tail_at),
		       INTEGER(part->tail_bytes), INTEGER(part->roster),
		       INTEGER(batch_of(part->level, part->start_ns)));
}

void part_unlist(struct db *db, const struct part *part)
{
	db_run(db,
	       "DELETE FROM parts WHERE (level, start_ns, host, profile, pack, head_at) = (?, ?, ?, ?, ?, ?)",
	       PART_VALUES(part));
}

#define APPEND(bytes, data, size_bytes)                                    \
	do {                                                               \
		VECTOR_RESERVE(bytes, (bytes)->count + (size_bytes));      \
		memcpy((bytes)->items + (bytes)->count, data, size_bytes); \
		(bytes)->count += (size_bytes);                            \
	} while (0)

static void write_pack(struct db *db, struct pack *pack)
{
	struct part *first = pack->parts.items;
	size_t tails_at = pack->heads.count;
	int64_t id;

	if (!pack->parts.count)
		return;
	APPEND(&pack->heads, pack->tails.items, pack->tails.count);
	db_run(db, "INSERT INTO packs VALUES (NULL, ?, ?, ?)", INTEGER(level_number(first->level)),
	       INTEGER(batch_of(first->level, first->start_ns)), BLOB(pack->heads.items, pack->heads.count));
	id = sqlite3_last_insert_rowid(db->sqlite);
	for (struct part *part = first; part < first + pack->parts.count; part++) {
		part->pack = id;
		part->tail_at += tails_at;
		list_part(db, part);
	}
	pack->parts.count = pack->heads.count = pack->tails.count = 0;
}

void part_flush(struct db *db)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		write_pack(db, &db->packs[level]);
}

void part_release_packs(struct db *db)
{
	for (struct pack *pack = db->packs; pack < db->packs + LEVEL_COUNT; pack++) {
		free(pack->parts.items);
		free(pack->heads.items);
		free(pack->tails.items);
	}
}

/* Finds a part of the same keys that no other level has been made of. */
static bool find_sibling(struct db *db, const struct part *part, struct part *sibling)
{
	sqlite3_stmt *row = db_query(
		db,
		part->level.period == PERIOD_DAY
			? "SELECT " PART_COLUMNS
			  " FROM parts WHERE (level, start_ns, host, profile) = (?, ?5, ?3, ?4)"
			: "SELECT " PART_COLUMNS
			  " FROM pending WHERE (level, batch_ns, host, profile, start_ns) = (?, ?, ?, ?, ?)",
		INTEGER(level_number(part->level)), INTEGER(batch_of(part->level, part->start_ns)),
		INTEGER(part->host), INTEGER(part->profile), INTEGER(part->start_ns));
	bool found = db_row(db, row);

	if (found)
		*sibling = part_of_row(row);
	sqlite3_reset(row);
	return found;
}

/* Every commit adds to a group's quantum, so its parts are merged as they come, and have a pack each. */
static const struct summary *absorb_sibling(struct db *db, const struct part *part,
					    const struct summary *summary)
{
	struct summary stored;
	struct part sibling;

	if (!find_sibling(db, part, &sibling) || !part_read(db, &sibling, NULL, &stored))
		return summary;
	rollup_start(db->sibling_rollup, summary, false);
	rollup_add(db->sibling_rollup, &stored);
	rollup_add(db->sibling_rollup, summary);
	part_close_readers(db);
	part_unlist(db, &sibling);
	db_run(db,
	       "DELETE FROM pending WHERE (level, start_ns, host, profile, pack, head_at, batch_ns) = (?, ?, "
	       "?, ?, ?, ?, ?)",
	       PART_VALUES(&sibling), INTEGER(batch_of(sibling.level, sibling.start_ns)));
	db_run(db, "DELETE FROM packs WHERE id = ?", INTEGER(sibling.pack));
	return rollup_finish(db->sibling_rollup);
}

void part_add(struct db *db, struct level level, uint32_t host, uint32_t profile,
	      const struct summary *summary)
{
	struct part part = { level, time_floor(summary->start_ns, period_ns(level.period)), host, profile };
	struct pack *pack = &db->packs[level_number(level)];
	struct block block;

	if (pack->parts.count &&
	    batch_of(level, pack->parts.items[0].start_ns) != batch_of(level, part.start_ns))
		write_pack(db, pack);
	if (level.detail == DETAIL_GROUPS)
		summary = absorb_sibling(db, &part, summary);
	arena_reset(&db->encoded);
	part.roster = level.detail == DETAIL_VMS ? db_add_roster(db, level.period, summary) : 0;
	block = block_encode(summary, &db->encoded);
	part.head_at = pack->heads.count;
	part.head_bytes = block.head_bytes;
	part.tail_at = pack->tails.count;
	part.tail_bytes = block.size_bytes - block.head_bytes;
	APPEND(&pack->heads, block.data, part.head_bytes);
	APPEND(&pack->tails, block.data + part.head_bytes, part.tail_bytes);
	*VECTOR_PUSH(&pack->parts) = part;
	if (level.detail == DETAIL_GROUPS || pack->heads.count + pack->tails.count >= PACK_BYTES)
		write_pack(db, pack);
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
