/* copy.c: copies a store: page by page for a backup, or row by row, leaving damage behind, for a salvage. */
#include "aggregator/store/sqlite/copy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/open.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/tallies.h"

#define COMMIT_BYTES (32 * 1024 * 1024)

struct table_copy {
	struct db *from, *to;
	const struct db_table *table;
	sqlite3_stmt *insert;
	int64_t major, minor; /* of the last sound row */
	size_t uncommitted_bytes;
	struct arena arena;
};

/* The columns before these are what db_read_name reads, in a table of names. */
enum { AT_IS_SOUND = 3, AT_MAJOR, AT_MINOR, AT_COLUMNS };

static void copy_row(struct table_copy *copy, sqlite3_stmt *row)
{
	bool is_sound = db_integer(row, AT_IS_SOUND);
	struct stored_name name;

	arena_reset(&copy->arena);
	if (!is_sound && !(copy->table->name_column &&
			   db_read_name(copy->from, copy->table->name, row, &name, &copy->arena)))
		return;
	sqlite3_reset(copy->insert);
	for (int column = AT_COLUMNS; column < sqlite3_column_count(row); column++) {
		int parameter = column - AT_COLUMNS + 1;

		sqlite3_bind_value(copy->insert, parameter, sqlite3_column_value(row, column));
		if (sqlite3_column_type(row, column) == SQLITE_BLOB)
			copy->uncommitted_bytes += sqlite3_column_bytes(row, column);
		if (!is_sound && !strcmp(sqlite3_column_name(row, column), "checksum"))
			sqlite3_bind_int64(copy->insert, parameter, name.checksum);
	}
	if (is_sound) {
		copy->major = sqlite3_column_int64(row, AT_MAJOR);
		copy->minor = sqlite3_column_int64(row, AT_MINOR);
	} else {
		sqlite3_bind_int64(copy->insert, 1, name.id);
		if (strcmp(copy->table->name_column, "name"))
			sqlite3_bind_blob(copy->insert, 2, name.text.data, name.text.size, SQLITE_TRANSIENT);
		else
			sqlite3_bind_text(copy->insert, 2, (const char *)name.text.data, name.text.size,
					  SQLITE_TRANSIENT);
	}
	db_row(copy->to, copy->insert);
	if (copy->table->is_huge && copy->uncommitted_bytes > COMMIT_BYTES) {
		db_script(copy->to, "COMMIT; BEGIN IMMEDIATE");
		copy->uncommitted_bytes = 0;
	}
}

/* Returns false if a broken page ended the rows early. */
static bool copy_rows(struct table_copy *copy, sqlite3_stmt *rows)
{
	while (!copy->to->failure && db_row(copy->from, rows))
		copy_row(copy, rows);
	sqlite3_reset(rows);
	return !db_forgive_damage(copy->from);
}

/* Seeks ever further past the last good key, until a seek no longer lands on the broken page. */
static void copy_past_damage(struct table_copy *copy, sqlite3_stmt *rest)
{
	int64_t minor = copy->minor;

	for (int64_t major = MAX(copy->major, 0); major <= PENDING_LEVEL(LEVEL_COUNT); major++, minor = -1) {
		for (int64_t skip = 0, after;
		     rest && !__builtin_add_overflow(minor, skip, &after) && skip < INT64_MAX / 2;) {
			sqlite3_bind_int64(rest, 1, major);
			sqlite3_bind_int64(rest, 2, copy->minor = after);
			if (copy_rows(copy, rest))
				break;
			skip = copy->minor > after ? 0 : skip + skip / 16 + 1;
			minor = copy->minor > after ? copy->minor : minor;
		}
	}
}

/* Where a whole row has gone, its id and name are still in the index. Those of other rows are ignored. */
static void copy_indexed_names(struct db *from, struct db *to, const char *table, const char *column)
{
	sqlite3_stmt *rows = db_preparef(from, "SELECT id, %2$s FROM main.%1$s ORDER BY %2$s", table, column);
	sqlite3_stmt *insert = db_preparef(
		to, "INSERT OR IGNORE INTO main.%s (id, %s, checksum) VALUES (?1, ?2, checksum(?1, ?2))",
		table, column);

	while (!to->failure && db_row(from, rows)) {
		/* An entry whose header is damaged has neither its id nor its name. */
		if (sqlite3_column_type(rows, 0) != SQLITE_INTEGER || !sqlite3_column_bytes(rows, 1))
			continue;
		sqlite3_reset(insert);
		sqlite3_bind_int64(insert, 1, sqlite3_column_int64(rows, 0));
		sqlite3_bind_value(insert, 2, sqlite3_column_value(rows, 1));
		db_row(to, insert);
	}
	db_forgive_damage(from);
	sqlite3_finalize(rows);
	sqlite3_finalize(insert);
}

void db_copy_table(struct db *from, struct db *to, const struct db_table *table)
{
	struct table_copy copy = { from, to, table, .minor = -1 };
	const char *names = from->version > 1 ? table->name_column : NULL;
	char *select =
		xasprintf("SELECT %s, %s, %s, %s, %s, %s, * FROM main.%s NOT INDEXED", names ? "id" : "0",
			  names ?: "0", names ? "checksum" : "0", from->version > 1 ? table->is_sound : "1",
			  table->major, table->minor, table->name);
	sqlite3_stmt *all = db_preparef(from, "%s", select);
	sqlite3_stmt *rest =
		db_preparef(from, "%s WHERE %s = ? AND %s > ?", select, table->major, table->minor);
	const char *places = "?";

	for (int column = AT_COLUMNS + 1; column < sqlite3_column_count(all); column++)
		places = arena_printf(&copy.arena, "%s, ?", places);
	if (!from->failure) {
		copy.insert =
			db_preparef(to, "INSERT OR IGNORE INTO main.%s VALUES (%s)", table->name, places);
		if (!copy_rows(&copy, all))
			copy_past_damage(&copy, rest);
		if (names && !from->failure)
			copy_indexed_names(from, to, table->name, names);
	}
	if (from->failure && !to->failure)
		to->failure = db_take_failure(from, &to->why);
	sqlite3_finalize(all);
	sqlite3_finalize(rest);
	sqlite3_finalize(copy.insert);
	arena_release(&copy.arena);
	free(select);
}

static void remove_files(const char *folder)
{
	const char *const suffixes[] = { "", "-journal", "-wal", "-shm" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *name = xasprintf("%s/" DB_FILE "%s", folder, suffixes[i]);

		unlink(name);
		free(name);
	}
}

/* The store's identity is the last to be copied, so a copy that is cut short cannot be opened. */
static int copy_tables(struct db *from, struct db *to, struct error *err)
{
	struct error ignored;

	db_begin(from, DB_READ);
	db_begin(to, DB_WRITE);
	db_script(to, "DELETE FROM main.store");
	for (const struct db_table *table = db_tables; table->name && !to->failure; table++) {
		if (!schema_has_table(to, table->name))
			continue;
		db_scriptf(to, "DELETE FROM main.%s", table->name);
		db_copy_table(from, to, table);
	}
	db_end(from, &ignored);
	/* With no step to take, this only notes the checksum of the copy's own schema. */
	schema_migrate(to, to->version);
	return db_end(to, err);
}

int db_salvage(struct store *store, const char *folder, struct error *err)
{
	struct db *from = db_of(store), *to = NULL;
	int ret = db_open(&to, folder, STORE_CREATE, from->version, store->monitor, err);

	if (ret >= 0) {
		from->is_being_salvaged = true;
		ret = copy_tables(from, to, err);
		db_close(to);
	}
	if (ret < 0)
		remove_files(folder);
	return ret;
}

int db_backup(struct store *store, const char *folder, struct error *err)
{
	struct db copy = { .store.monitor = store->monitor, .path = db_path_in(folder) };
	int keep_log = 1, ret = db_make_file(copy.path, folder, err);
	sqlite3_backup *backup;

	if (ret >= 0 &&
	    db_check(&copy, sqlite3_open_v2(copy.path, &copy.sqlite, SQLITE_OPEN_READWRITE, NULL))) {
		sqlite3_file_control(copy.sqlite, "main", SQLITE_FCNTL_PERSIST_WAL, &keep_log);
		backup = sqlite3_backup_init(copy.sqlite, "main", db_of(store)->sqlite, "main");
		/* In one step, which reads one state of the store and holds up no writer. */
		db_check(&copy, backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy.sqlite));
		db_check(&copy, sqlite3_backup_finish(backup));
		/* Reading it makes the log's files. */
		db_script(&copy, "SELECT * FROM store");
	}
	sqlite3_close(copy.sqlite);
	if (copy.failure)
		remove_files(folder);
	free(copy.path);
	return ret < 0 ? ret : db_take_failure(&copy, err);
}
