/*
 * db.h: the SQLite store's handle, its statements and its transactions.
 *
 * Failure is sticky: after the first, statements do nothing and yield no rows, and db_end reports it.
 * So the code between db_begin and db_end reads as the work that it does.
 *
 * SQLite does not notice a flipped bit, so rows end in a checksum of their other columns; schema.h lists
 * them. A reader notes the damage that it meets and goes on. A writer that meets a damaged block sets it
 * aside. One that meets a damaged row fails with db_damaged, and repair.c rebuilds the table before it tries
 * again.
 */
#pragma once

#include <sqlite3.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/sqlite/roster.h"
#include "common/base/keymap.h"
#include "common/base/pipeline.h"
#include "common/model/rollup.h"

#define DB_FILE "store.db"
#define DB_TIMEOUT_MS 60000
#define DB_READERS 8
#define DB_PAGE_BYTES 16384
/* The log keeps this size for reuse: to cut it and grow it again costs more than to write over it. */
#define DB_LOG_BYTES (512 * 1024 * 1024)
/* How long a step of upkeep may keep other writers waiting. */
#define DB_STEP_NS (40 * NS_PER_MS)

enum db_access {
	DB_READ,
	DB_WRITE,
	DB_UPKEEP, /* a write that a power cut may undo, as a whole: it will be done again */
};

struct db {
	struct store store;
	sqlite3 *sqlite;
	char *folder, *path;
	int folder_fd; /* a writer's; see db_lock */
	int failure;
	struct error why;
	int version, version_at_begin; /* of the format, as the file has it */
	int wanted_version;	       /* to which a write migrates it */
	bool has_damaged_identity, has_tried_repair, checkpoints_on_close;
	bool is_being_salvaged; /* what the disk cannot read counts as damaged */
	bool durable;		/* commits wait for the disk */
	enum db_access access;	/* of the open transaction */
	bool is_writing;	/* the open transaction holds the writers' lock */
	int timeout_ms;		/* how long to wait for a lock */
	unsigned depth;		/* of db_begin */
	unsigned logged_losses;
	uint64_t log_retry_ns;	  /* when a long log may next be emptied by force */
	uint64_t repair_retry_ns; /* when the tables may next be searched for damage */

	struct keymap statement_numbers; /* by the address of the SQL */
	VECTOR(sqlite3_stmt *) statements;

	struct pack *packs; /* for each level, the one that is being filled */
	struct pack_reader {
		sqlite3_blob *blob;
		int64_t pack;
	} readers[DB_READERS];
	unsigned next_reader;
	struct keymap broken_packs; /* that SQLite has failed to open or to delete */

	struct due_digests *due_digests;

	/* How far the current round of db_forget has come. */
	struct forgetting {
		uint32_t next_host;
		bool has_dropped_spans;
	} forgetting;

	/* The cache of names lasts until a rollback, or until db_follow_names finds it stale or large. */
	int64_t names_generation;
	struct arena names;
	VECTOR(const char *) host_names; /* NULL where there is none */
	struct keymap host_numbers;	 /* of the first `numbered_hosts` of them */
	uint32_t numbered_hosts;
	VECTOR(uint32_t) host_ids;
	VECTOR(const struct profile *) profiles;
	struct keymap profile_numbers;
	VECTOR(uint32_t) profile_ids;

	/* These last for a transaction. */
	struct arena roster_memory;
	struct keymap roster_numbers;
	VECTOR(struct roster) rosters;
	struct tallies *tally_changes;

	struct arena encoded, decoded;	      /* each holds one block at a time */
	struct arena bundles[PIPELINE_SLOTS]; /* of read_ahead.c, kept from one scan to the next */
	struct rollup *rollup, *sibling_rollup;
};

static inline struct db *db_of(struct store *store)
{
	return CONTAINER_OF(store, struct db, store);
}

struct sql_parameter {
	enum {
		PARAMETER_END,
		PARAMETER_INTEGER,
		PARAMETER_TEXT,
		PARAMETER_BLOB,
		PARAMETER_REAL,
		PARAMETER_CHECKSUM
	} type;
	int64_t integer; /* or the size of a blob */
	double real;
	const void *data;
};

/* clang-format off */
#define INTEGER(number) { PARAMETER_INTEGER, .integer = (int64_t)(number) }
#define REAL(number) { PARAMETER_REAL, .real = (number) }
#define TEXT(text) { PARAMETER_TEXT, .data = (text) }
#define BLOB(bytes, size) { PARAMETER_BLOB, .integer = (int64_t)(size), .data = (bytes) }
/* The checksum of all the parameters before it. */
#define CHECKSUM { PARAMETER_CHECKSUM }
#define PARAMETERS(...) ((const struct sql_parameter[]){ __VA_ARGS__ __VA_OPT__(, ){ 0 } })
/* clang-format on */

/* `sql` must be a constant. Parameters are borrowed until the last row has been read. */
sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct sql_parameter *parameters);
#define db_query(db, sql, ...) db_bind(db, sql, PARAMETERS(__VA_ARGS__))
/* Steps to the next row. */
bool db_row(struct db *db, sqlite3_stmt *rows);
#define db_run(db, ...) ((void)db_row(db, db_query(db, __VA_ARGS__)))
/* The first column of the first row, or `otherwise` if there is none or it is NULL. */
int64_t db_first_number(struct db *db, sqlite3_stmt *rows, int64_t otherwise);
#define db_number(db, otherwise, ...) db_first_number(db, db_query(db, __VA_ARGS__), otherwise)
/* Several statements, with no parameters and no rows. */
void db_script(struct db *db, const char *sql);
void db_scriptf(struct db *db, const char *format, ...) PRINTF(2);
/* For SQL that is no constant. The caller finalizes it. */
sqlite3_stmt *db_preparef(struct db *db, const char *format, ...) PRINTF(2);

static inline uint64_t db_integer(sqlite3_stmt *rows, int column)
{
	return sqlite3_column_int64(rows, column);
}

/* A text or a blob, valid until the statement's next row. Its `data` is never NULL. */
static inline struct bytes db_bytes(sqlite3_stmt *rows, int column)
{
	const uint8_t *data = sqlite3_column_blob(rows, column) ?: "";

	return (struct bytes){ data, sqlite3_column_bytes(rows, column) };
}

/* A copy of a text or a blob, with a NUL after it. `size_bytes` may be NULL. */
char *db_copy(sqlite3_stmt *rows, int column, size_t *size_bytes, struct arena *arena);

/* Makes a SQLite result that is no success the failure. Returns whether all is well. */
bool db_check(struct db *db, int result);
/* Fails with -EBADMSG, and asks for a repair. */
void db_damaged(struct db *db, const char *what);
/* Clears the failure if it is damage, and returns whether it was. SQLite may refuse to write until db_end. */
bool db_forgive_damage(struct db *db);

/*
 * Keeps other writers and checkpoints out, in all processes. SQLite before 3.51.3 can corrupt its file if one
 * connection checkpoints while another commits and starts the log anew, and its own locks allow that.
 */
bool db_lock(struct db *db);
void db_unlock(struct db *db);
/* Sleeps for a moment, and returns whether to try again. It is SQLite's busy handler too. */
int db_wait_for_lock(void *db, int tries);

/* A read may be nested in another transaction. The first write to an older format migrates it. */
void db_begin(struct db *db, enum db_access access);
/* Commits, or rolls back and returns the failure. */
int db_end(struct db *db, struct error *err);
/* Returns the failure of statements that ran in no transaction, and clears it. */
int db_take_failure(struct db *db, struct error *err);
/* Ends all statements, as dropping a table requires. */
void db_reset_statements(struct db *db);
