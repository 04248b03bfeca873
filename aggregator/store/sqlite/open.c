/* open.c: finds, makes, checks and copies the SQLite file, and names the backend's operations. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "aggregator/store/sqlite/db.h"
#include "common/base/owner.h"

#define FORMAT_VERSION 1
#define APPLICATION_ID 0x6b766d73 /* "kvms" */

/* Times are nanoseconds since 1970. `level` is a level_number. */
static const char schema[] =
	"CREATE TABLE store (id TEXT NOT NULL, default_cap_bytes INTEGER NOT NULL);"
	"CREATE TABLE records (kind TEXT NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (kind, "
	"name));"
	"CREATE TABLE profiles (id INTEGER PRIMARY KEY, data BLOB NOT NULL UNIQUE);"
	"CREATE TABLE hosts (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, profile INTEGER, flags "
	"INTEGER,"
	" last_seen_ns INTEGER, data_until_ns INTEGER, quantum_ns INTEGER, lost_events INTEGER, version TEXT,"
	" key_id TEXT, skew_ns INTEGER, cpu_percent REAL, resident_bytes INTEGER, spooled_bytes INTEGER,"
	" dropped_quanta INTEGER, cloned_ns INTEGER, spans BLOB);"
	/* The ranges of sequence numbers that have been stored. They outlive the data. */
	"CREATE TABLE seen (host INTEGER, run INTEGER, first INTEGER, last INTEGER,"
	" PRIMARY KEY (host, run, first)) WITHOUT ROWID;"
	"CREATE TABLE rosters (id INTEGER PRIMARY KEY, period INTEGER, scope_ns INTEGER, hash INTEGER, data "
	"BLOB);"
	"CREATE INDEX rosters_by_hash ON rosters (period, scope_ns, hash);"
	"CREATE TABLE packs (id INTEGER PRIMARY KEY, level INTEGER, batch_ns INTEGER, data BLOB);"
	"CREATE INDEX packs_by_batch ON packs (level, batch_ns);"
	"CREATE TABLE parts (level INTEGER, start_ns INTEGER, host INTEGER, profile INTEGER, pack INTEGER,"
	" head_at INTEGER, head_bytes INTEGER, tail_at INTEGER, tail_bytes INTEGER, roster INTEGER,"
	" PRIMARY KEY (level, start_ns, host, profile, pack, head_at)) WITHOUT ROWID;"
	/* The parts that the next level does not hold yet. */
	"CREATE TABLE pending (level INTEGER, batch_ns INTEGER, host INTEGER, profile INTEGER, start_ns "
	"INTEGER,"
	" pack INTEGER, head_at INTEGER, head_bytes INTEGER, tail_at INTEGER, tail_bytes INTEGER, roster "
	"INTEGER,"
	" PRIMARY KEY (level, batch_ns, host, profile, start_ns, pack, head_at)) WITHOUT ROWID;"
	"CREATE TABLE batches (level INTEGER, batch_ns INTEGER, fresh_ns INTEGER, touched_ns INTEGER,"
	" PRIMARY KEY (level, batch_ns)) WITHOUT ROWID;"
	"CREATE INDEX batches_by_age ON batches (level, fresh_ns);"
	"CREATE TABLE holes (level INTEGER, since_ns INTEGER, until_ns INTEGER, fresh_ns INTEGER,"
	" PRIMARY KEY (level, until_ns)) WITHOUT ROWID;";

/* SQLite's own handler backs off to 100 ms, and would miss the short pauses that upkeep leaves. */
static int wait_for_lock(void *context, int tries)
{
	const struct db *db = context;

	usleep(1000);
	return tries < db->timeout_ms;
}

static uint64_t free_bytes(const char *folder)
{
	struct statvfs disk;

	return statvfs(folder, &disk) < 0 ? 0 : (uint64_t)disk.f_bavail * disk.f_frsize;
}

static void make_schema(struct db *db, const char *folder)
{
	struct arena arena = { 0 };

	db_script(db, schema);
	db_run(db, "INSERT INTO store VALUES (lower(hex(randomblob(16))), ?)",
	       INTEGER(free_bytes(folder) / 2));
	db_script(db, arena_printf(&arena, "PRAGMA application_id = %d; PRAGMA user_version = %d",
				   APPLICATION_ID, FORMAT_VERSION));
	arena_release(&arena);
}

static bool is_blank(struct db *db)
{
	return !db_number(db, 1, "SELECT count(*) FROM sqlite_schema");
}

/* Two processes that turn on the log at once are not made to wait for each other: one is refused. */
static void turn_on_log(struct db *db)
{
	int result, tries = 0;

	do
		result = sqlite3_exec(db->sqlite, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
	while ((result & 0xff) == SQLITE_BUSY && wait_for_lock(db, tries++));
	db_check(db, result);
}

static int create(struct db *db, const char *folder, struct error *err)
{
	db_script(db, "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL");
	turn_on_log(db);
	db_begin(db, DB_WRITE);
	if (is_blank(db))
		make_schema(db, folder);
	return db_end(db, err);
}

static int no_store(const char *folder, struct error *err)
{
	return error_set(err, -ENOENT,
			 "there is no store in %s; give the folder that `serve` uses with --data-dir, "
			 "or make one with `serve`, `enroll` or `import`",
			 folder);
}

static int check_format(struct db *db, struct error *err)
{
	int64_t application = db_number(db, 0, "PRAGMA application_id");
	int64_t version = db_number(db, 0, "PRAGMA user_version");
	sqlite3_stmt *row;

	if (db->failure)
		return db_take_failure(db, err);
	if (application != APPLICATION_ID)
		return error_set(err, -EBADMSG, "%s is another program's database; choose another --data-dir",
				 db->path);
	if (version > FORMAT_VERSION)
		return error_set(err, -EPROTONOSUPPORT,
				 "%s was made by a newer release (its format is %d, this one reads up to %d) "
				 "and is left untouched; upgrade kvmstat-agg",
				 db->path, (int)version, FORMAT_VERSION);
	row = db_query(db, "SELECT id, default_cap_bytes FROM store");
	if (db_row(db, row)) {
		snprintf(db->store.id, sizeof(db->store.id), "%s", sqlite3_column_text(row, 0));
		db->store.default_cap_bytes = db_integer(row, 1);
	} else {
		db_damaged(db, "its identity");
	}
	sqlite3_reset(row);
	return db_take_failure(db, err);
}

/*
 * Made here, and not by SQLite, for its mode and owner, which SQLite copies to its other two files. A store
 * that root makes in the service's folder thus belongs to the service.
 */
static int make_file(const char *path, const char *folder, struct error *err)
{
	/* Only a new file may be opened: closing an old one would undo the locks of this process's handles.
	 */
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0640);

	if (fd < 0 && errno != EEXIST)
		return error_set(err, -errno, "cannot make %s: %m; choose a folder that you may write to",
				 path);
	if (fd >= 0) {
		owner_inherit(fd, folder);
		close(fd);
	}
	return 0;
}

static int find_file(const char *path, const char *folder, enum store_mode mode, struct error *err)
{
	if (!faccessat(AT_FDCWD, path, mode == STORE_READ ? R_OK : R_OK | W_OK, AT_EACCESS))
		return 0;
	if (errno == ENOENT)
		return mode == STORE_CREATE ? make_file(path, folder, err) : no_store(folder, err);
	if (errno == ENOTDIR)
		return error_set(err, -errno,
				 "%s is not a folder; --data-dir takes the one that holds " DB_FILE, folder);
	return error_set(err, -errno, "cannot %s %s: %m; run this with sudo, or as %s",
			 mode == STORE_READ ? "read" : "write", path,
			 mode == STORE_READ ? "a member of the folder's group" : "the folder's owner");
}

static int connect_to(struct db *db, const char *folder, enum store_mode mode, struct error *err)
{
	int flags = SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE |
		    (mode == STORE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
	int keep_log = 1, ret;
	char limit[64];

	if (!db_check(db, sqlite3_open_v2(db->path, &db->sqlite, flags, NULL)))
		return db_take_failure(db, err);
	sqlite3_busy_handler(db->sqlite, wait_for_lock, db);
	/* Those who may only read the folder cannot make the log's two files, so they stay. */
	sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_PERSIST_WAL, &keep_log);
	/* Until the file is known to be ours, closing must not write to it. */
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	if (is_blank(db) &&
	    (ret = mode == STORE_CREATE ? create(db, folder, err) : no_store(folder, err)) < 0)
		return ret;
	ret = check_format(db, err);
	if (ret < 0 || mode == STORE_READ)
		return ret;
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
	/* Debian's SQLite overwrites what is deleted, which would double the writing. */
	db_script(db, "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384;"
		      "PRAGMA wal_autocheckpoint = 2048; PRAGMA temp_store = MEMORY");
	snprintf(limit, sizeof(limit), "PRAGMA journal_size_limit = %d", DB_LOG_BYTES);
	db_script(db, limit);
	db->durable = true;
	return db_take_failure(db, err);
}

static void db_close(struct store *store)
{
	struct db *db = db_of(store);

	for (size_t i = 0; i < db->statements.count; i++)
		sqlite3_finalize(db->statements.items[i]);
	sqlite3_close(db->sqlite);
	keymap_release(&db->statement_numbers);
	keymap_release(&db->profile_numbers);
	keymap_release(&db->roster_numbers);
	arena_release(&db->names);
	arena_release(&db->roster_memory);
	arena_release(&db->encoded);
	arena_release(&db->decoded);
	rollup_free(db->rollup);
	rollup_free(db->sibling_rollup);
	free(db->statements.items);
	free(db->host_names.items);
	free(db->profiles.items);
	free(db->profile_ids.items);
	free(db->rosters.items);
	part_release_packs(db);
	free(db->path);
	free(db);
}

/* A relative path gets a prefix, so that SQLite never takes it for a URI. */
static char *path_in(const char *folder)
{
	return xasprintf("%s%s/" DB_FILE, strncmp(folder, "file:", 5) ? "" : "./", folder);
}

static int db_open(struct store **out, const struct store_config *config, enum store_mode mode,
		   struct error *err)
{
	struct db *db = xcalloc(1, sizeof(*db));
	int ret;

	db->path = path_in(config->data_dir);
	db->timeout_ms = DB_TIMEOUT_MS;
	db->rollup = rollup_new();
	db->sibling_rollup = rollup_new();
	ret = find_file(db->path, config->data_dir, mode, err);
	if (ret >= 0)
		ret = connect_to(db, config->data_dir, mode, err);
	if (ret < 0) {
		db_close(&db->store);
		return ret;
	}
	*out = &db->store;
	return 0;
}

static void remove_files(const char *path)
{
	const char *const suffixes[] = { "", "-journal", "-wal", "-shm" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *name = xasprintf("%s%s", path, suffixes[i]);

		unlink(name);
		free(name);
	}
}

static int db_backup(struct store *store, const char *folder, struct error *err)
{
	struct db copy = { .path = path_in(folder) };
	int keep_log = 1, ret = make_file(copy.path, folder, err);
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
		remove_files(copy.path);
	free(copy.path);
	return ret < 0 ? ret : db_take_failure(&copy, err);
}

static int db_begin_read(struct store *store, struct error *err)
{
	struct db *db = db_of(store);

	db_begin(db, DB_READ);
	return db->failure ? db_end(db, err) : 0;
}

static void db_end_read(struct store *store)
{
	struct error ignored;

	db_end(db_of(store), &ignored);
}

const struct backend sqlite_backend = {
	.open = db_open,
	.close = db_close,
	.put = db_put,
	.hosts = db_hosts,
	.forget_host = db_forget_host,
	.put_records = db_put_records,
	.get_records = db_get_records,
	.span = db_span,
	.backup = db_backup,
	.begin_read = db_begin_read,
	.end_read = db_end_read,
	.scan = db_scan,
	.timelines = db_timelines,
	.holes = db_holes,
	.compact = db_compact,
	.oldest = db_oldest,
	.drop = db_drop,
	.oldest_before = db_oldest_before,
	.used_bytes = db_used_bytes,
	.tidy = db_tidy,
};
