/* open.c: finds, makes and checks the SQLite file, and names the backend's operations. */
#include "aggregator/store/sqlite/open.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/digests.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/parts.h"
#include "aggregator/store/sqlite/repair.h"
#include "aggregator/store/sqlite/schema_text.h"
#include "aggregator/store/sqlite/space.h"
#include "common/base/owner.h"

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
	while ((result & 0xff) == SQLITE_BUSY && db_wait_for_lock(db, tries++));
	db_check(db, result);
}

static int create(struct db *db, struct error *err)
{
	db_scriptf(db, "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", DB_PAGE_BYTES);
	turn_on_log(db);
	db_begin(db, DB_WRITE);
	if (is_blank(db))
		schema_migrate(db, db->wanted_version);
	return db_end(db, err);
}

static int no_store(const char *folder, struct error *err)
{
	return error_set(err, -ENOENT,
			 "there is no store in %s; give the folder that `serve` uses with --data-dir, "
			 "or make one with `serve`, `enroll` or `import`",
			 folder);
}

/* A default cap that damage has made small would empty the store, so it is then worked out anew. */
static void read_identity(struct db *db)
{
	sqlite3_stmt *row = db_query(db, "SELECT id, default_cap_bytes, checksum FROM store");

	if (!db_row(db, row)) {
		db_damaged(db, "its identity");
		return;
	}
	snprintf(db->store.id, sizeof(db->store.id), "%s",
		 sqlite3_column_text(row, 0) ?: (const uint8_t *)"");
	db->store.default_cap_bytes = db_integer(row, 1);
	db->has_damaged_identity = !db_is_sound(db, row, 2);
	if (db->has_damaged_identity) {
		db->store.default_cap_bytes =
			2 * db_number(db, 0, "PRAGMA page_count") * DB_PAGE_BYTES + space_free_bytes(db) / 2;
		store_monitor_request_repair(db->store.monitor);
	}
}

static int check_format(struct db *db, struct error *err)
{
	if (db_number(db, 0, "PRAGMA application_id") != APPLICATION_ID && !db->failure)
		return error_set(err, -EBADMSG, "%s is another program's database; choose another --data-dir",
				 db->path);
	db_begin(db, DB_READ);
	if (!db->version)
		db_damaged(db, "its version");
	read_identity(db);
	return db_end(db, err);
}

/*
 * Made here, and not by SQLite, for its mode and owner, which SQLite copies to its other two files. A store
 * that root makes in the service's folder thus belongs to the service.
 */
int db_make_file(const char *path, const char *folder, struct error *err)
{
	/* It opens only a new file: to close an old one would undo this process's locks on it. */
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
		return mode == STORE_CREATE ? db_make_file(path, folder, err) : no_store(folder, err);
	if (errno == ENOTDIR)
		return error_set(err, -errno,
				 "%s is not a folder; --data-dir takes the one that holds " DB_FILE, folder);
	return error_set(err, -errno, "cannot %s %s: %m; run this with sudo, or as %s",
			 mode == STORE_READ ? "read" : "write", path,
			 mode == STORE_READ ? "a member of the folder's group" : "the folder's owner");
}

static int connect_to(struct db *db, enum store_mode mode, struct error *err)
{
	int flags = SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE |
		    (mode == STORE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
	int keep_log = 1, chunk_bytes = DB_PAGE_BYTES, ret;

	if (mode != STORE_READ && (db->folder_fd = open(db->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_set(err, -errno, "cannot open %s: %m", db->folder);
	if (!db_check(db, sqlite3_open_v2(db->path, &db->sqlite, flags, NULL)) ||
	    !db_check(db, checksum_register(db->sqlite)))
		return db_take_failure(db, err);
	sqlite3_busy_handler(db->sqlite, db_wait_for_lock, db);
	/* Those who may only read the folder cannot make the log's two files, so they stay. */
	sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_PERSIST_WAL, &keep_log);
	/* Without a chunk size, SQLite ignores the hint by which space_extend_file grows the file. */
	sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_CHUNK_SIZE, &chunk_bytes);
	/* Closing must not write to a file that may not be ours, nor checkpoint without db_lock. */
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	db_script(db, "PRAGMA temp_store = MEMORY");
	if (is_blank(db) && (ret = mode == STORE_CREATE ? create(db, err) : no_store(db->folder, err)) < 0)
		return ret;
	ret = check_format(db, err);
	if (ret == -EBADMSG && mode != STORE_READ && schema_text_mend(db))
		ret = check_format(db, err);
	if (ret < 0)
		return ret;
	if (mode == STORE_READ) {
		/* A scan reads most pages once, so a larger cache would only cost memory. */
		db_script(db, "PRAGMA cache_size = 48");
		return db_take_failure(db, err);
	}
	/* Debian's SQLite overwrites what is deleted, which would double the writing. */
	db_scriptf(db,
		   "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384;"
		   "PRAGMA wal_autocheckpoint = 2048; PRAGMA journal_size_limit = %d",
		   DB_LOG_BYTES);
	db->durable = db->checkpoints_on_close = true;
	return db_take_failure(db, err);
}

void db_close(struct db *db)
{
	for (size_t i = 0; i < db->statements.count; i++)
		sqlite3_finalize(db->statements.items[i]);
	/* If another writer is at work, this handle is not the last, and the log is that one's to copy. */
	db->timeout_ms = 0;
	if (db->checkpoints_on_close && db_lock(db))
		sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
	sqlite3_close(db->sqlite);
	if (db->folder_fd >= 0)
		close(db->folder_fd);
	keymap_release(&db->statement_numbers);
	keymap_release(&db->broken_packs);
	keymap_release(&db->host_numbers);
	keymap_release(&db->profile_numbers);
	keymap_release(&db->roster_numbers);
	arena_release(&db->names);
	arena_release(&db->roster_memory);
	arena_release(&db->encoded);
	arena_release(&db->decoded);
	for (size_t slot = 0; slot < PIPELINE_SLOTS; slot++)
		arena_release(&db->bundles[slot]);
	rollup_free(db->rollup);
	rollup_free(db->sibling_rollup);
	tallies_release(db->tally_changes);
	part_release_packs(db);
	digests_forget_due(db);
	free(db->tally_changes);
	free(db->statements.items);
	free(db->host_names.items);
	free(db->host_ids.items);
	free(db->profiles.items);
	free(db->profile_ids.items);
	free(db->rosters.items);
	free(db->folder);
	free(db->path);
	free(db);
}

/* A relative path gets a prefix, so that SQLite never takes it for a URI. */
char *db_path_in(const char *folder)
{
	return xasprintf("%s%s/" DB_FILE, strncmp(folder, "file:", 5) ? "" : "./", folder);
}

/* To count its memory, which nothing here asks for, SQLite would take a global lock for each allocation. */
static void configure_sqlite(void)
{
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static struct db *db_new(const char *folder, int version, struct store_monitor *monitor)
{
	static pthread_once_t configured = PTHREAD_ONCE_INIT;
	struct db *db = xcalloc(1, sizeof(*db));

	pthread_once(&configured, configure_sqlite);
	*db = (struct db){ .store.monitor = monitor,
			   .folder = xstrdup(folder),
			   .path = db_path_in(folder),
			   .folder_fd = -1,
			   .wanted_version = version,
			   .timeout_ms = DB_TIMEOUT_MS,
			   .packs = xcalloc(LEVEL_COUNT, sizeof(struct pack)),
			   .tally_changes = xcalloc(1, sizeof(struct tallies)),
			   .rollup = rollup_new(),
			   .sibling_rollup = rollup_new() };
	return db;
}

struct db *db_open_in_memory(const struct db *like)
{
	struct db *db = db_new(like->folder, FORMAT_VERSION, like->store.monitor);

	if (db_check(db, sqlite3_open(":memory:", &db->sqlite)) &&
	    db_check(db, checksum_register(db->sqlite)))
		schema_migrate(db, FORMAT_VERSION);
	return db;
}

int db_open(struct db **out, const char *folder, enum store_mode mode, int version,
	    struct store_monitor *monitor, struct error *err)
{
	struct db *db = db_new(folder, version, monitor);
	int ret = find_file(db->path, folder, mode, err);

	if (ret >= 0)
		ret = connect_to(db, mode, err);
	if (ret < 0)
		db_close(db);
	else
		*out = db;
	return ret;
}

static int open_store(struct store **out, const struct store_config *config, enum store_mode mode,
		      struct error *err)
{
	struct db *db;
	int ret = db_open(&db, config->data_dir, mode, FORMAT_VERSION, config->monitor, err);

	if (ret >= 0)
		*out = &db->store;
	return ret;
}

static void close_store(struct store *store)
{
	db_close(db_of(store));
}

/* Mending comes first, since rolling up may need it. Digests and a migration's backfill come last. */
static int keep_up(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err)
{
	struct db *db = db_of(store);
	bool has_backfill;
	int ret;

	db_repair_if_due(db, err);
	ret = db_compact(store, urgency, now_ns, err);
	if (ret == -EBADMSG && db_repair_if_due(db, err) >= 0)
		ret = db_compact(store, urgency, now_ns, err);
	if (!ret)
		ret = digests_make_next(db, err);
	db_begin(db, DB_READ);
	losses_count(db);
	has_backfill = schema_has_backfill(db);
	if (db_end(db, &(struct error){ 0 }) < 0 || ret || !has_backfill)
		return ret;
	db_begin(db, DB_UPKEEP);
	schema_backfill(db, clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS);
	return db_end(db, err) ?: 1;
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
	.open = open_store,
	.close = close_store,
	.put = db_put,
	.hosts = db_hosts,
	.forget_hosts = db_forget_hosts,
	.put_records = db_put_records,
	.get_records = db_get_records,
	.span = db_span,
	.backup = db_backup,
	.verify = db_verify,
	.accept_damage = db_accept_damage,
	.salvage = db_salvage,
	.begin_read = db_begin_read,
	.end_read = db_end_read,
	.scan = db_scan,
	.scan_slow = db_scan_slow,
	.drop_slow = db_drop_slow,
	.timelines = db_timelines,
	.holes = db_holes,
	.compact = keep_up,
	.oldest = db_oldest,
	.drop = db_drop,
	.forget = db_forget,
	.oldest_before = db_oldest_before,
	.used_bytes = db_used_bytes,
	.tidy = db_tidy,
};
