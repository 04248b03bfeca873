/*
 * db.h: the SQLite store's handle, and what its files share.
 *
 * Failure is sticky: after the first, statements do nothing and yield no rows, and db_end reports it.
 * So the code between db_begin and db_end reads as the work that it does.
 */
#pragma once

#include <sqlite3.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/sqlite/block.h"
#include "common/base/keymap.h"
#include "common/model/rollup.h"

#define DB_FILE "store.db"
#define DB_TIMEOUT_MS 60000
#define DB_READERS 8
/* The log keeps this size for reuse: to cut it and grow it again costs more than to write over it. */
#define DB_LOG_BYTES (512 * 1024 * 1024)

/* A stored summary: a block in a pack. There may be several of one level, start, host and profile. */
struct part {
	struct level level;
	uint64_t start_ns; /* of its period */
	uint32_t host, profile;
	int64_t pack;
	uint32_t head_at, head_bytes, tail_at, tail_bytes;
	int64_t roster;
};

/*
 * Blocks of one level and batch that will be one row: all heads, then all tails. A row for each block
 * would leave a fifth of SQLite's pages empty, and a scan of heads would have to read the tails too.
 */
struct pack {
	VECTOR(struct part) parts;
	VECTOR(uint8_t) heads, tails;
};

struct db {
	struct store store;
	sqlite3 *sqlite;
	char *path;
	int failure;
	struct error why;
	bool durable;	       /* commits wait for the disk */
	int timeout_ms;	       /* how long to wait for a lock */
	unsigned depth;	       /* of db_begin */
	uint64_t log_retry_ns; /* when a long log may next be emptied by force */

	struct keymap statement_numbers; /* by the address of the SQL */
	VECTOR(sqlite3_stmt *) statements;
	struct pack packs[LEVEL_COUNT]; /* that are being filled */
	struct pack_reader {
		sqlite3_blob *blob;
		int64_t pack;
	} readers[DB_READERS];
	unsigned next_reader;

	/* Hosts and profiles are never deleted or renumbered, so these last until a rollback. */
	struct arena names;
	VECTOR(const char *) host_names;
	VECTOR(const struct profile *) profiles;
	struct keymap profile_numbers;
	VECTOR(uint32_t) profile_ids;

	/* These last for a transaction. */
	struct arena roster_memory;
	struct keymap roster_numbers;
	VECTOR(struct roster) rosters;

	struct arena encoded, decoded; /* each holds one block at a time */
	struct rollup *rollup, *sibling_rollup;
};

static inline struct db *db_of(struct store *store)
{
	return CONTAINER_OF(store, struct db, store);
}

/* db.c: statements and transactions */

struct sql_parameter {
	enum { PARAMETER_END, PARAMETER_INTEGER, PARAMETER_REAL, PARAMETER_TEXT, PARAMETER_BLOB } type;
	int64_t integer; /* or the size of a blob */
	double real;
	const void *data;
};

#define INTEGER(number)                                         \
	{                                                       \
		PARAMETER_INTEGER, .integer = (int64_t)(number) \
	}
#define REAL(number)                             \
	{                                        \
		PARAMETER_REAL, .real = (number) \
	}
#define TEXT(text)                             \
	{                                      \
		PARAMETER_TEXT, .data = (text) \
	}
#define BLOB(bytes, size)                                                   \
	{                                                                   \
		PARAMETER_BLOB, .integer = (int64_t)(size), .data = (bytes) \
	}

/* `sql` must be a constant. Parameters are borrowed until the last row has been read. */
sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct sql_parameter *parameters);
#define db_query(db, sql, ...) \
	db_bind(db, sql, (const struct sql_parameter[]){ __VA_ARGS__ __VA_OPT__(, ){ 0 } })
/* Steps to the next row. */
bool db_row(struct db *db, sqlite3_stmt *rows);
#define db_run(db, ...) ((void)db_row(db, db_query(db, __VA_ARGS__)))
/* The first column of the first row, or `otherwise` if there is none or it is NULL. */
int64_t db_first_number(struct db *db, sqlite3_stmt *rows, int64_t otherwise);
#define db_number(db, otherwise, ...) db_first_number(db, db_query(db, __VA_ARGS__), otherwise)
/* Several statements, with no parameters and no rows. */
void db_script(struct db *db, const char *sql);

static inline uint64_t db_integer(sqlite3_stmt *rows, int column)
{
	return sqlite3_column_int64(rows, column);
}

/* A copy of a text or a blob, with a NUL after it. `size_bytes` may be NULL. */
char *db_copy(sqlite3_stmt *rows, int column, size_t *size_bytes, struct arena *arena);

/* Makes a SQLite result that is no success the failure. Returns whether all is well. */
bool db_check(struct db *db, int result);
void db_damaged(struct db *db, const char *what);

enum db_access {
	DB_READ,
	DB_WRITE,
	DB_UPKEEP, /* a write that a power cut may undo, as a whole: it will be done again */
};

/* A read may be nested in another transaction. */
void db_begin(struct db *db, enum db_access access);
/* Commits, or rolls back and returns the failure. */
int db_end(struct db *db, struct error *err);
/* Returns the failure of statements that ran in no transaction, and clears it. */
int db_take_failure(struct db *db, struct error *err);

/* names.c: hosts, profiles and rosters by number */

#define NO_HOST 0 /* in the rollups of groups */

/* These yield placeholders after a failure. */
const char *db_host_name(struct db *db, uint32_t id);
/* Reads all names, and returns the id after the last. */
uint32_t db_load_host_names(struct db *db);
const struct profile *db_profile(struct db *db, uint32_t id);
const struct profile *db_add_profile(struct db *db, const char *host_group, const struct labels *labels,
				     unsigned events);
/* Valid until the next call. */
const struct roster *db_roster(struct db *db, int64_t id);
int64_t db_add_roster(struct db *db, enum period period, const struct summary *summary);
/* Drops the rosters around `time_ns` if nothing at this period can need them any more. */
void db_drop_rosters(struct db *db, enum period period, uint64_t time_ns);
void db_forget_rosters(struct db *db);
void db_forget_names(struct db *db);

/* parts.c: blocks, and the index of them */

/* A query that starts with these columns gives parts. */
#define PART_COLUMNS "level, start_ns, host, profile, pack, head_at, head_bytes, tail_at, tail_bytes, roster"
struct part part_of_row(sqlite3_stmt *rows);

/* All of it, or what `scan` needs if that is not NULL. Valid until the next call. False after a failure. */
bool part_read(struct db *db, const struct part *part, const struct scan *scan, struct summary *summary);
/*
 * Stores the summary, and leaves it pending for the next level. A group's is merged with one of the same
 * keys that is still pending. Any other is not in the tables until part_flush, which db_end calls.
 */
void part_add(struct db *db, struct level level, uint32_t host, uint32_t profile,
	      const struct summary *summary);
void part_flush(struct db *db);
/* Takes it out of `parts`. Its bytes go with their pack. */
void part_unlist(struct db *db, const struct part *part);
/* Due for each level and batch that parts were added to. */
void part_touch_batch(struct db *db, struct level level, uint64_t start_ns, uint64_t fresh_ns,
		      uint64_t now_ns);
void part_close_readers(struct db *db);
void part_release_packs(struct db *db);

/* expire.c */

void db_add_hole(struct db *db, struct hole hole);

/* The operations of struct backend. */

int db_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err);
int db_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count, struct error *err);
int db_forget_host(struct store *store, const char *name, struct error *err);
int db_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
		 struct timeline **timelines, size_t *count, struct error *err);
int db_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
		   struct error *err);
int db_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
		   struct record **records, size_t *count, struct error *err);
int db_scan(struct store *store, const struct scan *scan, struct error *err);
int db_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err);
int db_holes(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct hole **holes, size_t *count, struct error *err);
int db_compact(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err);
int db_oldest(struct store *store, struct level level, struct batch *batch, struct error *err);
int db_oldest_before(struct store *store, struct level level, uint64_t time_ns, struct batch *batch,
		     struct error *err);
int db_drop(struct store *store, struct level level, const struct batch *batch, struct error *err);
int db_used_bytes(struct store *store, uint64_t *used_bytes, struct error *err);
int db_tidy(struct store *store, uint64_t cap_bytes, struct error *err);

/* How long a step of upkeep may keep other writers waiting. */
#define DB_STEP_NS (40 * NS_PER_MS)
