/* db.c: prepared statements, transactions, and SQLite's errors in words that an operator can act on. */
#include "aggregator/store/sqlite/db.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/parts.h"
#include "aggregator/store/sqlite/schema.h"
#include "aggregator/store/sqlite/space.h"
#include "aggregator/store/sqlite/tallies.h"

#define DAMAGE_REMEDY "run `kvmstat-agg verify`, then with --repair; or restore a backup"

/* A statement calls a page corrupt that the disk has failed to read, and only errno tells the two apart. */
static bool is_unreadable(int result)
{
	return result == SQLITE_IOERR_CORRUPTFS ||
	       ((result & 0xff) == SQLITE_CORRUPT && (errno == EIO || errno == ENXIO));
}

static int explain(struct db *db, int result)
{
	struct error *err = &db->why;
	int system = sqlite3_system_errno(db->sqlite);

	/* The next try may succeed, so it is no damage, for which data would be given up for good. */
	if (is_unreadable(result))
		return error_set(err, db->is_being_salvaged ? -EBADMSG : -EIO,
				 "the disk has failed to read a part of %s; check the disk, and if this "
				 "lasts, save the rest with `kvmstat-agg verify --salvage DIR`",
				 db->path);
	switch (result & 0xff) {
	case SQLITE_IOERR:
		if (system != ENOSPC && system != EDQUOT && system != EFBIG && result != SQLITE_IOERR_SHMSIZE)
			return error_set(err, -EIO, "cannot use %s: %s; check the disk", db->path,
					 system ? strerror(system) : sqlite3_errstr(result));
		/* fall through */
	case SQLITE_FULL:
		return error_set(err, -ENOSPC,
				 "cannot write %s: the disk is full; free some space, or lower --max-disk",
				 db->path);
	case SQLITE_BUSY:
		return error_set(err, -EBUSY,
				 "%s stays locked by another process; try again when that has ended",
				 db->path);
	case SQLITE_CANTOPEN:
	case SQLITE_READONLY:
	case SQLITE_PERM:
		if (system == ENOSPC || system == EMFILE)
			return error_set(err, -system, "cannot open %s: %s", db->path, strerror(system));
		return error_set(err, -EACCES,
				 "cannot %s %s: permission denied; run this as the user who owns its folder, "
				 "or with sudo",
				 sqlite3_db_readonly(db->sqlite, "main") == 1 &&
						 (result & 0xff) == SQLITE_READONLY
					 ? "write"
					 : "open",
				 db->path);
	case SQLITE_NOTADB:
		return error_set(err, -EBADMSG,
				 "%s is damaged, or is no kvmstat store; restore a backup, or choose another "
				 "--data-dir",
				 db->path);
	/* Only a damaged row or schema makes our statements break a constraint or miss a column. */
	case SQLITE_CORRUPT:
	case SQLITE_CONSTRAINT:
	case SQLITE_MISMATCH:
	case SQLITE_TOOBIG:
	case SQLITE_ERROR:
		store_monitor_request_repair(db->store.monitor);
		return error_set(err, -EBADMSG, "%s is damaged (%s); " DAMAGE_REMEDY, db->path,
				 sqlite3_errmsg(db->sqlite));
	default:
		return error_set(err, -EIO, "cannot use %s: %s", db->path, sqlite3_errmsg(db->sqlite));
	}
}

bool db_check(struct db *db, int result)
{
	if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE && !db->failure) {
		db->failure = explain(db, result);
		errno = 0; /* or it would be taken for the cause of the next failure too */
	}
	return !db->failure;
}

void db_damaged(struct db *db, const char *what)
{
	if (db->failure)
		return;
	store_monitor_request_repair(db->store.monitor);
	db->failure = error_set(&db->why, -EBADMSG, "%s is damaged: %s cannot be read; " DAMAGE_REMEDY,
				db->path, what);
}

bool db_forgive_damage(struct db *db)
{
	if (db->failure != -EBADMSG)
		return false;
	db->failure = 0;
	return true;
}

int db_take_failure(struct db *db, struct error *err)
{
	int failure = db->failure;

	if (failure)
		*err = db->why;
	db->failure = 0;
	return failure;
}

static int bind(sqlite3_stmt *statement, int index, const struct sql_parameter *parameters)
{
	const struct sql_parameter *parameter = &parameters[index - 1];

	switch (parameter->type) {
	case PARAMETER_CHECKSUM:
		return sqlite3_bind_int64(statement, index, checksum_of_parameters(parameters));
	case PARAMETER_REAL:
		return sqlite3_bind_double(statement, index, parameter->real);
	case PARAMETER_TEXT:
		return sqlite3_bind_text(statement, index, parameter->data ?: "", -1, SQLITE_STATIC);
	case PARAMETER_BLOB:
		return sqlite3_bind_blob64(statement, index, parameter->data ?: "", parameter->integer,
					   SQLITE_STATIC);
	default:
		return sqlite3_bind_int64(statement, index, parameter->integer);
	}
}

sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct sql_parameter *parameters)
{
	uint32_t number = keymap_add(&db->statement_numbers, &sql, sizeof(sql));
	sqlite3_stmt **statement;

	if (number == db->statements.count)
		*VECTOR_PUSH(&db->statements) = NULL;
	statement = &db->statements.items[number];
	if (db->failure)
		return NULL;
	if (!*statement && !db_check(db, sqlite3_prepare_v3(db->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT,
							    statement, NULL)))
		return NULL;
	sqlite3_reset(*statement);
	for (int i = 0; parameters[i].type != PARAMETER_END; i++)
		db_check(db, bind(*statement, i + 1, parameters));
	return *statement;
}

bool db_row(struct db *db, sqlite3_stmt *rows)
{
	int result;

	if (db->failure)
		return false;
	result = sqlite3_step(rows);
	return db_check(db, result) && result == SQLITE_ROW;
}

int64_t db_first_number(struct db *db, sqlite3_stmt *rows, int64_t otherwise)
{
	int64_t number = otherwise;

	if (db_row(db, rows) && sqlite3_column_type(rows, 0) != SQLITE_NULL)
		number = sqlite3_column_int64(rows, 0);
	sqlite3_reset(rows);
	return number;
}

void db_script(struct db *db, const char *sql)
{
	if (!db->failure)
		db_check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

void db_scriptf(struct db *db, const char *format, ...)
{
	va_list arguments;
	char *sql;

	va_start(arguments, format);
	sql = xvasprintf(format, arguments);
	va_end(arguments);
	db_script(db, sql);
	free(sql);
}

sqlite3_stmt *db_preparef(struct db *db, const char *format, ...)
{
	sqlite3_stmt *statement = NULL;
	va_list arguments;
	char *sql;

	va_start(arguments, format);
	sql = xvasprintf(format, arguments);
	va_end(arguments);
	if (!db->failure)
		db_check(db, sqlite3_prepare_v2(db->sqlite, sql, -1, &statement, NULL));
	free(sql);
	return statement;
}

char *db_copy(sqlite3_stmt *rows, int column, size_t *size_bytes, struct arena *arena)
{
	const char *data = sqlite3_column_blob(rows, column);
	size_t size = sqlite3_column_bytes(rows, column);

	if (size_bytes)
		*size_bytes = size;
	return arena_strndup(arena, data ?: "", size);
}

/* SQLite's own handler backs off to 100 ms, and would miss the short pauses that upkeep leaves. */
int db_wait_for_lock(void *db, int tries)
{
	usleep(1000);
	return tries < ((const struct db *)db)->timeout_ms;
}

/* The lock is on the folder: to close a second descriptor of the file would undo SQLite's locks on it. */
bool db_lock(struct db *db)
{
	if (db->folder_fd < 0)
		return db_check(db, SQLITE_READONLY);
	for (int tries = 0; !db->failure && flock(db->folder_fd, LOCK_EX | LOCK_NB) < 0; tries++) {
		if (errno != EWOULDBLOCK)
			db->failure = error_set(&db->why, -errno,
						"cannot lock %s: %m; use a local file system", db->folder);
		else if (!db_wait_for_lock(db, tries))
			db_check(db, SQLITE_BUSY);
	}
	return !db->failure;
}

void db_unlock(struct db *db)
{
	flock(db->folder_fd, LOCK_UN);
}

static void begin_writing(struct db *db, enum db_access access)
{
	if (db->durable != (access == DB_WRITE)) {
		db_script(db,
			  access == DB_WRITE ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
		db->durable ^= !db->failure;
	}
	db->is_writing = db_lock(db);
	db_run(db, "BEGIN IMMEDIATE");
}

void db_begin(struct db *db, enum db_access access)
{
	if (db->depth++)
		return;
	db->version_at_begin = db->version;
	db->access = access;
	if (access == DB_READ)
		db_run(db, "BEGIN");
	else
		begin_writing(db, access);
	schema_follow(db);
	db_follow_names(db);
}

void db_reset_statements(struct db *db)
{
	part_close_readers(db);
	for (size_t i = 0; i < db->statements.count; i++)
		sqlite3_reset(db->statements.items[i]);
}

int db_end(struct db *db, struct error *err)
{
	bool is_whole_read;

	if (--db->depth)
		return db_take_failure(db, err);
	part_flush(db);
	tallies_write_changes(db);
	db_forget_rosters(db);
	if (db->is_writing)
		space_extend_file(db);
	db_reset_statements(db);
	/* SQLite checkpoints within a commit, and so under the lock. */
	is_whole_read = !db->is_writing && !db->failure;
	db_run(db, "COMMIT");
	if (db->failure) {
		/* This fails, harmlessly, where SQLite has rolled back by itself. */
		sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
		db_forget_names(db);
		db->version = db->version_at_begin;
	}
	/* It refuses to commit even a read that has met a corrupt page, and has dealt with that. */
	if (is_whole_read)
		db_forgive_damage(db);
	if (db->is_writing && db->failure == -ENOSPC)
		space_make_room(db);
	if (db->is_writing)
		db_unlock(db);
	db->is_writing = false;
	return db_take_failure(db, err);
}
