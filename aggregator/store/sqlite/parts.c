/* parts.c: reads and adds blocks, in packs, and keeps the tables that list them in step. */
#include "aggregator/store/sqlite/parts.h"

#include <stdlib.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/digests.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/schema.h"

#define PACK_BYTES (512 * 1024)
#define PART_COLUMN_COUNT 10

static uint64_t batch_of(const struct part *part)
{
	return time_floor(part->start_ns, period_batch_ns(part->level.period));
}

bool part_of_row(sqlite3_stmt *row, struct part *part)
{
	uint64_t values[PART_COLUMN_COUNT], state = CHECKSUM_START;

	for (int i = 0; i < PART_COLUMN_COUNT; i++)
		state = checksum_add(state, values[i] = db_integer(row, i));
	*part = (struct part){ level_of_number(values[0] % LEVEL_COUNT),
			       values[1],
			       values[2],
			       values[3],
			       values[4],
			       values[5],
			       values[6],
			       values[7],
			       values[8],
			       values[9],
			       sqlite3_column_int64(row, PART_COLUMN_COUNT) };
	if (sqlite3_column_count(row) > PART_COLUMN_COUNT + 1)
		state = checksum_add(state, db_integer(row, PART_COLUMN_COUNT + 1));
	return part->checksum == checksum_finish(state) ||
	       sqlite3_column_type(row, PART_COLUMN_COUNT) == SQLITE_NULL;
}

bool part_next(struct db *db, sqlite3_stmt *rows, struct part *part)
{
	if (!db_row(db, rows))
		return false;
	if (!part_of_row(rows, part))
		db_damaged(db, "the list of its data");
	return !db->failure;
}

void part_close_readers(struct db *db)
{
	for (struct pack_reader *reader = db->readers; reader < db->readers + DB_READERS; reader++) {
		sqlite3_blob_close(reader->blob);
		*reader = (struct pack_reader){ 0 };
	}
}

/* Once SQLite has met a corrupt page, it lets that transaction write no more. So the next must avoid it. */
static bool check_pack(struct db *db, int64_t pack, int result)
{
	if (!db_check(db, result) && db->failure == -EBADMSG && (result & 0xff) == SQLITE_CORRUPT)
		keymap_add(&db->broken_packs, &pack, sizeof(pack));
	return !db->failure;
}

static bool is_broken(const struct db *db, int64_t pack)
{
	return keymap_find(&db->broken_packs, &pack, sizeof(pack)) != KEYMAP_NONE;
}

/* Several stay open, since rolling up reads a block from each of a few packs in turn. */
static sqlite3_blob *open_pack(struct db *db, int64_t pack)
{
	struct pack_reader *reader;
	int result;

	for (reader = db->readers; reader < db->readers + DB_READERS; reader++)
		if (reader->blob && reader->pack == pack)
			return reader->blob;
	if (is_broken(db, pack))
		return NULL;
	reader = &db->readers[db->next_reader++ % DB_READERS];
	reader->pack = pack;
	result = reader->blob
			 ? sqlite3_blob_reopen(reader->blob, pack)
			 : sqlite3_blob_open(db->sqlite, "main", "packs", "data", pack, 0, &reader->blob);
	if (check_pack(db, pack, result))
		return reader->blob;
	part_close_readers(db);
	return NULL;
}

struct open_pack {
	struct db *db;
	sqlite3_blob *blob;
	struct arena *arena;
};

static const uint8_t *read_bytes(void *context, size_t at, size_t size_bytes)
{
	const struct open_pack *pack = context;
	uint8_t *data;

	if (!pack->blob || at + size_bytes > (size_t)sqlite3_blob_bytes(pack->blob))
		return NULL;
	data = arena_alloc(pack->arena, size_bytes + BITS_SLACK_BYTES);
	memset(data + size_bytes, 0, BITS_SLACK_BYTES);
	return db_check(pack->db, sqlite3_blob_read(pack->blob, data, size_bytes, at)) ? data : NULL;
}

static uint64_t seed_of(const struct part *part)
{
	return checksum_of(INTEGER(level_number(part->level)), INTEGER(part->start_ns), INTEGER(part->host),
			   INTEGER(part->profile), INTEGER(part->roster));
}

static const struct report_needs *needs_of(const struct scan *scan)
{
	return scan ? scan->needs : &scan_needs_all;
}

static bool load_block(struct db *db, const struct part *part, const struct scan *scan, struct block *block,
		       struct arena *arena)
{
	struct open_pack pack = { db, open_pack(db, part->pack), arena };
	const struct block_source source = { { part->head_at, part->head_bytes, seed_of(part) },
					     part->tail_at,
					     part->tail_bytes,
					     read_bytes,
					     &pack };

	return block_load(block, &source, needs_of(scan));
}

bool part_load(struct db *db, const struct part *part, const struct scan *scan, struct loaded_part *loaded,
	       struct arena *arena)
{
	const struct profile *profile = db_profile(db, part->profile);
	const char *host = db_host_name(db, part->host);
	const struct roster *roster =
		part->roster ? db_roster(db, part->roster, !scan || !scan->skips_vm_labels) : NULL;

	if (db->failure)
		return false;
	if (!profile || !host || (part->roster && !roster)) {
		/* One damaged key can hide sound names, so a writer first lets a repair look for them. */
		if (db->is_writing && !db->has_tried_repair)
			db_damaged(db, "a name");
		return false;
	}
	loaded->part = part;
	loaded->host = host;
	loaded->profile = profile;
	loaded->roster = roster ? *roster : (struct roster){ 0 };
	if (load_block(db, part, scan, &loaded->block, arena) && !db->failure)
		return true;
	db_forgive_damage(db);
	return false;
}

bool part_decode(const struct loaded_part *loaded, const struct scan *scan, struct summary *summary,
		 struct arena *arena)
{
	const struct part *part = loaded->part;
	const struct profile *profile = loaded->profile;
	const struct block_request request = { needs_of(scan), scan && !scan->whole ? scan->selection : NULL,
					       part->roster ? &loaded->roster : NULL };

	*summary = (struct summary){ loaded->host, profile->host_group, profile->labels,
				     .events = profile->events };
	/* A block of version 1 has no seed, so its start is all that ties it to its part. */
	return block_decode(&loaded->block, &request, summary, arena) &&
	       time_floor(summary->start_ns, period_ns(part->level.period)) == part->start_ns;
}

static bool load_and_decode(struct db *db, const struct part *part, const struct scan *scan,
			    struct summary *summary)
{
	struct loaded_part loaded;

	return part_load(db, part, scan, &loaded, &db->decoded) &&
	       part_decode(&loaded, scan, summary, &db->decoded);
}

bool part_read_another(struct db *db, const struct part *part, const struct scan *scan,
		       struct summary *summary)
{
	struct report_needs needs;
	struct scan of_cells;

	if (load_and_decode(db, part, scan, summary))
		return true;
	if (!scan || !scan->needs->only_totals)
		return false;
	/* Totals only save time, so damage to them loses nothing while the cells are sound. */
	needs = *scan->needs;
	needs.only_totals = false;
	of_cells = *scan;
	of_cells.needs = &needs;
	return load_and_decode(db, part, &of_cells, summary);
}

bool part_read(struct db *db, const struct part *part, const struct scan *scan, struct summary *summary)
{
	arena_reset(&db->decoded);
	db_limit_rosters(db);
	return part_read_another(db, part, scan, summary);
}

static struct loss loss_of(const struct part *part)
{
	return (struct loss){ part->start_ns, part->start_ns + period_ns(part->level.period), part->host,
			      part->profile, 1u << level_number(part->level) };
}

void part_note_damaged(struct db *db, const struct part *part)
{
	const struct loss loss = loss_of(part);

	if (!db->failure)
		loss_note(db, &loss);
}

static int64_t pending_checksum(const struct part *part)
{
	return checksum_of(PART_VALUES(part), INTEGER(batch_of(part)));
}

static void tally_listed(struct db *db, const struct part *part, int64_t sum)
{
	tallies_change(db, level_number(part->level), part->start_ns, part->host, sum);
}

static void tally_pending(struct db *db, const struct part *part, int64_t sum)
{
	tallies_change(db, PENDING_LEVEL(level_number(part->level)), batch_of(part), part->host, sum);
}

#define OF_PART " WHERE (level, start_ns, host, profile, pack, head_at) = (?, ?, ?, ?, ?, ?)"

/* Returns whether it was pending. */
static bool unlist_part(struct db *db, const struct part *part)
{
	int64_t listed = db_number(db, 0, "SELECT checksum FROM parts" OF_PART, PART_KEYS(part));
	int64_t pending =
		db_number(db, -1, "SELECT coalesce(checksum, 0) FROM pending" OF_PART " AND batch_ns = ?",
			  PART_KEYS(part), INTEGER(batch_of(part)));

	db_run(db, "DELETE FROM parts" OF_PART, PART_KEYS(part));
	tally_listed(db, part, -listed);
	if (pending < 0)
		return false;
	db_run(db, "DELETE FROM pending" OF_PART " AND batch_ns = ?", PART_KEYS(part),
	       INTEGER(batch_of(part)));
	tally_pending(db, part, -pending);
	return true;
}

void part_set_aside(struct db *db, const struct part *part)
{
	struct loss loss = loss_of(part);

	if (unlist_part(db, part))
		loss.levels |= levels_above(part->level);
	else if (part->checksum == pending_checksum(part))
		db_damaged(db, "the list of its data");
	loss_list(db, &loss);
}

void part_unpend(struct db *db, const struct part *parts, size_t count)
{
	const struct part *last = &parts[count - 1];

	db_run(db,
	       "DELETE FROM pending WHERE level = ? AND batch_ns = ? AND host = ? AND profile = ?"
	       " AND (start_ns, pack, head_at) <= (?, ?, ?)",
	       INTEGER(level_number(parts->level)), INTEGER(batch_of(parts)), INTEGER(parts->host),
	       INTEGER(parts->profile), INTEGER(last->start_ns), INTEGER(last->pack), INTEGER(last->head_at));
	if (!db->failure && (size_t)sqlite3_changes(db->sqlite) != count)
		db_damaged(db, "the list of its data");
	for (size_t i = 0; i < count; i++)
		tally_pending(db, &parts[i], -parts[i].checksum);
}

static void insert_pending(struct db *db, const struct part *part, int64_t checksum)
{
	db_run(db,
	       "INSERT INTO pending (" PENDING_COLUMNS
	       ", checksum) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	       PART_VALUES(part), INTEGER(batch_of(part)), INTEGER(checksum));
}

bool part_restore_pending(struct db *db, const struct tally_sum *tally)
{
	int level = (int)tally->key.level - PENDING_LEVEL(0);
	sqlite3_stmt *rows = db_query(db, SELECT_PARTS " WHERE level = ? AND start_ns >= ? AND start_ns < ?",
				      INTEGER(level), INTEGER(tally->key.time_ns),
				      INTEGER(tally->key.time_ns + db_batch_ns(level)));
	struct part part;

	while (part_next(db, rows, &part)) {
		if (pending_checksum(&part) == tally->sum) {
			insert_pending(db, &part, tally->sum);
			return true;
		}
	}
	return false;
}

static void list_part(struct db *db, const struct part *part)
{
	int64_t checksum = checksum_of(PART_VALUES(part));

	db_run(db, "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", PART_VALUES(part),
	       INTEGER(checksum));
	tally_listed(db, part, checksum);
	/* Days have no next level. */
	if (part->level.period == PERIOD_DAY)
		return;
	checksum = pending_checksum(part);
	insert_pending(db, part, checksum);
	tally_pending(db, part, checksum);
}

/*
 * A window has few quanta, at its edges, and totals would add an eighth to the size of all. But every quantum
 * is read whole to be rolled up, and in another order than the one in which they lie.
 */
static enum block_layout layout_of(struct level level)
{
	if (level.detail != DETAIL_VMS)
		return BLOCK_PLAIN;
	return level.period == PERIOD_QUANTUM ? BLOCK_IN_TWO_PIECES : BLOCK_WITH_TOTALS;
}

void pack_add(struct db *db, struct pack *pack, struct part part, const struct summary *summary)
{
	struct block_head head;

	arena_reset(&db->encoded);
	part.start_ns = time_floor(summary->start_ns, period_ns(part.level.period));
	part.roster = part.level.detail == DETAIL_VMS ? db_add_roster(db, part.level.period, summary) : 0;
	head = block_encode(&pack->bytes, summary, layout_of(part.level), seed_of(&part), &db->encoded);
	part.head_at = head.at;
	part.head_bytes = head.size_bytes;
	*VECTOR_PUSH(&pack->parts) = part;
}

void pack_store(struct db *db, struct pack *pack)
{
	const struct bytes bytes = pack_bytes_finish(&pack->bytes);
	const struct part *first = pack->parts.items;

	db_run(db, "INSERT INTO packs VALUES (NULL, ?, ?, ?)", INTEGER(level_number(first->level)),
	       INTEGER(batch_of(first)), BLOB(bytes.data, bytes.size));
	for (size_t i = 0; i < pack->parts.count; i++)
		pack->parts.items[i].pack = sqlite3_last_insert_rowid(db->sqlite);
}

void pack_release(struct pack *pack)
{
	free(pack->parts.items);
	pack_bytes_release(&pack->bytes);
}

static void write_pack(struct db *db, struct pack *pack)
{
	if (!pack->parts.count)
		return;
	pack_store(db, pack);
	for (size_t i = 0; i < pack->parts.count; i++)
		list_part(db, &pack->parts.items[i]);
	pack->parts.count = 0;
}

void part_flush(struct db *db)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		write_pack(db, &db->packs[level]);
}

void part_release_packs(struct db *db)
{
	for (int level = 0; level < LEVEL_COUNT; level++)
		pack_release(&db->packs[level]);
	free(db->packs);
}

/* The row's own level and batch are tested, since an index that is damaged may lead to another pack. */
static void delete_pack(struct db *db, int level, uint64_t batch_ns, int64_t id)
{
	sqlite3_stmt *deletion =
		db_query(db, "DELETE FROM packs WHERE id = ? AND +level = ? AND +batch_ns = ?", INTEGER(id),
			 INTEGER(level), INTEGER(batch_ns));

	if (!db->failure && !is_broken(db, id))
		check_pack(db, id, sqlite3_step(deletion));
}

void pack_delete(struct db *db, const struct part *part)
{
	delete_pack(db, level_number(part->level), batch_of(part), part->pack);
}

bool part_delete_pack(struct db *db, int level, uint64_t batch_ns, int64_t *id)
{
	int64_t next = db_number(
		db, 0, "SELECT id FROM packs WHERE level = ? AND batch_ns = ? AND id > ? ORDER BY 1",
		INTEGER(level), INTEGER(batch_ns), INTEGER(*id));

	if (next <= *id)
		return false;
	delete_pack(db, level, batch_ns, *id = next);
	return !db->failure;
}

/* Finds a part of the same keys that no other level has been made of. */
static bool find_sibling(struct db *db, const struct part *part, struct part *sibling)
{
	static const char of_days[] =
		SELECT_PARTS " WHERE (level, start_ns, host, profile) = (?, ?5, ?3, ?4)";
	static const char of_others[] =
		SELECT_PENDING " WHERE (level, batch_ns, host, profile, start_ns) = (?, ?, ?, ?, ?)";
	sqlite3_stmt *row = db_query(db, part->level.period == PERIOD_DAY ? of_days : of_others,
				     INTEGER(level_number(part->level)), INTEGER(batch_of(part)),
				     INTEGER(part->host), INTEGER(part->profile), INTEGER(part->start_ns));
	bool found = part_next(db, row, sibling);

	sqlite3_reset(row);
	return found && seed_of(sibling) == seed_of(part);
}

/* Every commit adds to a group's quantum, so its parts are merged as they come, and have a pack each. */
static const struct summary *absorb_sibling(struct db *db, const struct part *part,
					    const struct summary *summary)
{
	struct summary stored;
	struct part sibling;

	if (!find_sibling(db, part, &sibling))
		return summary;
	if (!part_read(db, &sibling, NULL, &stored)) {
		part_set_aside(db, &sibling);
		return summary;
	}
	rollup_start(db->sibling_rollup, summary, false);
	rollup_add(db->sibling_rollup, &stored);
	rollup_add(db->sibling_rollup, summary);
	part_close_readers(db);
	unlist_part(db, &sibling);
	pack_delete(db, &sibling);
	return rollup_finish(db->sibling_rollup);
}

void part_add(struct db *db, struct level level, uint32_t host, uint32_t profile,
	      const struct summary *summary)
{
	struct part part = { level, time_floor(summary->start_ns, period_ns(level.period)), host, profile };
	struct pack *pack = &db->packs[level_number(level)];

	if (pack->parts.count && batch_of(pack->parts.items) != batch_of(&part))
		write_pack(db, pack);
	if (level.detail == DETAIL_GROUPS)
		summary = absorb_sibling(db, &part, summary);
	pack_add(db, pack, part, summary);
	digests_note_part(db, &part, summary);
	if (level.detail == DETAIL_GROUPS || pack->bytes.size_bytes >= PACK_BYTES)
		write_pack(db, pack);
}

void part_touch_batch(struct db *db, int level, uint64_t batch_ns, uint64_t fresh_ns, uint64_t now_ns)
{
	sqlite3_stmt *row = db_query(
		db, "SELECT " BATCH_COLUMNS ", checksum FROM batches WHERE level = ? AND batch_ns = ?",
		INTEGER(level), INTEGER(batch_ns));

	if (db_sound_row(db, row, "the list of its data"))
		fresh_ns = MAX(fresh_ns, db_integer(row, 2));
	sqlite3_reset(row);
	db_run(db, "REPLACE INTO batches VALUES (?, ?, ?, ?, ?)", INTEGER(level), INTEGER(batch_ns),
	       INTEGER(fresh_ns), INTEGER(now_ns), CHECKSUM);
}
