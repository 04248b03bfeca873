/* parts.h: blocks, the packs that hold them, and the two tables that list them: `parts` and `pending`. */
#pragma once

#include "aggregator/store/sqlite/block.h"
#include "aggregator/store/sqlite/losses.h"
#include "aggregator/store/sqlite/schema.h"

/* A stored summary: a block in a pack. There may be several of one level, start, host and profile. */
struct part {
	struct level level;
	uint64_t start_ns; /* of its period */
	uint32_t host, profile;
	int64_t pack;
	uint32_t head_at, head_bytes;
	uint32_t tail_at, tail_bytes; /* 0 unless its block is of version 1 */
	int64_t roster;
	int64_t checksum; /* of the row that it was read from; 0 if a backfill has yet to reach that */
};

/* Blocks of one level and batch that will share a row. A row each would leave a fifth of the pages empty. */
struct pack {
	VECTOR(struct part) parts;
	struct pack_bytes bytes;
};

/* Adds a block, and its roster if it needs one. Of `part`, it takes the level, the host and the profile. */
void pack_add(struct db *db, struct pack *pack, struct part part, const struct summary *summary);
/* Stores the bytes, and tells the parts where they are. The caller lists those, and empties `parts`. */
void pack_store(struct db *db, struct pack *pack);
void pack_release(struct pack *pack);
/* Deletes the pack that holds the part. */
void pack_delete(struct db *db, const struct part *part);

#define PART_KEYS(part)                                                                         \
	INTEGER(level_number((part)->level)), INTEGER((part)->start_ns), INTEGER((part)->host), \
		INTEGER((part)->profile), INTEGER((part)->pack), INTEGER((part)->head_at)
/* The parameters for PART_COLUMNS. */
#define PART_VALUES(part)                                                                                    \
	PART_KEYS(part), INTEGER((part)->head_bytes), INTEGER((part)->tail_at), INTEGER((part)->tail_bytes), \
		INTEGER((part)->roster)

/* Queries that give parts. */
#define SELECT_PARTS "SELECT " PART_COLUMNS ", checksum FROM parts"
#define SELECT_PENDING "SELECT " PART_COLUMNS ", checksum, batch_ns FROM pending"
/* Returns false if the row is damaged. */
bool part_of_row(sqlite3_stmt *row, struct part *part);
/* For a writer: steps to the next part, and fails at a damaged row. */
bool part_next(struct db *db, sqlite3_stmt *rows, struct part *part);

/*
 * Reads all of it, or what `scan` needs if that is not NULL. Valid until the next call. Returns false after a
 * failure, or if it is damaged; the caller then notes it, or sets it aside.
 */
bool part_read(struct db *db, const struct part *part, const struct scan *scan, struct summary *summary);
/* The same, but what has been read since the last part_read stays valid. */
bool part_read_another(struct db *db, const struct part *part, const struct scan *scan,
		       struct summary *summary);

/* What the database holds of a part. Its names stay until db_limit_rosters, and its bytes are in an arena. */
struct loaded_part {
	const struct part *part;
	const char *host;
	const struct profile *profile;
	struct roster roster;
	struct block block;
};

/*
 * The two halves of reading. The second does not use the database. Where one fails, part_read may still
 * succeed, since it falls back from damaged totals to the cells.
 */
bool part_load(struct db *db, const struct part *part, const struct scan *scan, struct loaded_part *loaded,
	       struct arena *arena);
bool part_decode(const struct loaded_part *loaded, const struct scan *scan, struct summary *summary,
		 struct arena *arena);

void part_note_damaged(struct db *db, const struct part *part);
/* Takes it out of both tables, and lists the loss. */
void part_set_aside(struct db *db, const struct part *part);

/*
 * Stores the summary, and leaves it pending for the next level. A group's is merged with one of the same
 * keys that is still pending. Any other is not in the tables until part_flush, which db_end calls.
 */
void part_add(struct db *db, struct level level, uint32_t host, uint32_t profile,
	      const struct summary *summary);
void part_flush(struct db *db);
/* Takes the first parts of one batch, host and profile, in the table's order, out of `pending`. */
void part_unpend(struct db *db, const struct part *parts, size_t count);
/* Where just one row has gone from `pending`, the tally is its checksum, and `parts` has a copy of it. */
bool part_restore_pending(struct db *db, const struct tally_sum *tally);
/* Must be called for each level and batch that something was added to. */
void part_touch_batch(struct db *db, int level, uint64_t batch_ns, uint64_t fresh_ns, uint64_t now_ns);
/* Deletes the batch's next pack after `*id`, and sets that. Returns false if none is left. */
bool part_delete_pack(struct db *db, int level, uint64_t batch_ns, int64_t *id);
void part_close_readers(struct db *db);
void part_release_packs(struct db *db);
