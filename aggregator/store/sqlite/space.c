/* space.c: the sizes of the file, of its log and of the reserve. */
#include "aggregator/store/sqlite/space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "aggregator/store/sqlite/operations.h"
#include "common/base/owner.h"

/* Free pages are reused. They go back to the file system only beyond this share of the file, or the cap. */
#define MAX_FREE_SHARE 4
#define MIN_FREE_BYTES (16 * 1024 * 1024)
#define LOG_TIMEOUT_MS 100
#define LOG_RETRY_NS (10 * NS_PER_S)

/* With this much free, the file is left to grow at checkpoints, which is cheaper. */
#define AMPLE_FREE_BYTES (UINT64_C(4) * DB_LOG_BYTES)

#define RESERVE_FILE "reserve"
#define RESERVE_SHARE 16 /* of the cap, and of the disk */
#define MAX_RESERVE_BYTES (32 * 1024 * 1024)

uint64_t space_free_bytes(const struct db *db)
{
	struct statvfs disk;

	return statvfs(db->folder, &disk) < 0 ? 0 : (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* The size of the reserve if it is given up, and else 0. It keeps its size, and has no blocks. */
static uint64_t missing_reserve_bytes(const struct db *db)
{
	struct stat status;

	if (fstatat(db->folder_fd, RESERVE_FILE, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    status.st_blocks * 512 >= status.st_size)
		return 0;
	return status.st_size;
}

static int open_reserve(const struct db *db, int flags)
{
	return openat(db->folder_fd, RESERVE_FILE, O_WRONLY | O_NOFOLLOW | O_CLOEXEC | flags, 0640);
}

static void give_up_reserve(const struct db *db)
{
	int fd = open_reserve(db, 0);

	if (fd < 0)
		return;
	fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, MAX_RESERVE_BYTES);
	close(fd);
}

/* Returns false if there is no room. On a file system that cannot set room aside, it stays empty. */
static bool take_reserve(const struct db *db, uint64_t size_bytes)
{
	int fd;

	if (space_free_bytes(db) < size_bytes)
		return false;
	fd = open_reserve(db, O_CREAT | O_TRUNC);
	if (fd >= 0) {
		owner_inherit(fd, db->folder);
		fallocate(fd, 0, 0, size_bytes);
		close(fd);
	}
	return true;
}

void space_require_reserve(struct db *db)
{
	uint64_t size_bytes = db->failure ? 0 : missing_reserve_bytes(db);

	if (size_bytes && !take_reserve(db, size_bytes))
		db_check(db, SQLITE_FULL);
}

void space_extend_file(struct db *db)
{
	sqlite3_int64 size_bytes;
	uint64_t reserve_bytes;
	struct stat file;

	if (space_free_bytes(db) > AMPLE_FREE_BYTES)
		return;
	size_bytes = db_number(db, 0, "PRAGMA page_count") * DB_PAGE_BYTES;
	reserve_bytes = db->access == DB_UPKEEP ? missing_reserve_bytes(db) : 0;
	if (db->failure || stat(db->path, &file) < 0 || size_bytes <= file.st_size)
		return;
	/* Rolling up may take half of the reserve. The rest is for the log of the deleting that follows. */
	if ((reserve_bytes && space_free_bytes(db) < size_bytes - file.st_size + reserve_bytes / 2) ||
	    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_SIZE_HINT, &size_bytes) != SQLITE_OK)
		db_check(db, SQLITE_FULL);
}

/* With the writers' lock. It makes writers wait for the readers of the log, but only briefly. */
static bool force_checkpoint(struct db *db, int mode)
{
	int result;

	db->timeout_ms = LOG_TIMEOUT_MS;
	result = sqlite3_wal_checkpoint_v2(db->sqlite, "main", mode, NULL, NULL);
	db->timeout_ms = DB_TIMEOUT_MS;
	return result == SQLITE_OK;
}

void space_make_room(struct db *db)
{
	if (db->access == DB_UPKEEP)
		give_up_reserve(db);
	force_checkpoint(db, SQLITE_CHECKPOINT_RESTART);
}

struct space {
	uint64_t file_bytes, free_bytes;
};

static int measure(struct db *db, struct space *space, struct error *err)
{
	db_begin(db, DB_READ);
	space->file_bytes = DB_PAGE_BYTES * db_number(db, 0, "PRAGMA page_count");
	space->free_bytes = DB_PAGE_BYTES * db_number(db, 0, "PRAGMA freelist_count");
	return db_end(db, err);
}

int db_used_bytes(struct store *store, uint64_t *used_bytes, struct error *err)
{
	struct space space;
	int ret = measure(db_of(store), &space, err);

	*used_bytes = space.file_bytes - space.free_bytes;
	return ret;
}

static uint64_t size_of(const char *path)
{
	struct stat status;

	return stat(path, &status) < 0 ? 0 : status.st_size;
}

/*
 * The log starts over only at an instant when nobody reads from it, which overlapping reports may never
 * leave. So a long one is emptied by force. A backup or an export outlasts the wait, and then it is not tried
 * again soon. The file too shrinks only when all of the log is copied.
 */
static void shorten_files(struct db *db, const struct space *space, uint64_t log_limit_bytes)
{
	bool log_is_long =
		size_of(sqlite3_filename_wal(sqlite3_db_filename(db->sqlite, "main"))) > log_limit_bytes;

	if (clock_ns(CLOCK_MONOTONIC) < db->log_retry_ns ||
	    (!log_is_long && size_of(db->path) <= space->file_bytes) || !db_lock(db))
		return;
	if (!force_checkpoint(db, log_is_long ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_FULL))
		db->log_retry_ns = clock_ns(CLOCK_MONOTONIC) + LOG_RETRY_NS;
	db_unlock(db);
}

static void keep_reserve(struct db *db, uint64_t cap_bytes)
{
	struct stat status = { 0 };
	struct statvfs disk = { 0 };
	uint64_t size_bytes;

	statvfs(db->folder, &disk);
	size_bytes = MIN(MIN(cap_bytes, (uint64_t)disk.f_blocks * disk.f_frsize) / RESERVE_SHARE,
			 MAX_RESERVE_BYTES);
	fstatat(db->folder_fd, RESERVE_FILE, &status, AT_SYMLINK_NOFOLLOW);
	if (((uint64_t)status.st_size == size_bytes && !missing_reserve_bytes(db)) || !db_lock(db))
		return;
	/* A reserve that fills the disk would only be given up again. */
	if (space_free_bytes(db) > 2 * size_bytes)
		take_reserve(db, size_bytes);
	db_unlock(db);
}

int db_tidy(struct store *store, uint64_t cap_bytes, struct error *err)
{
	struct db *db = db_of(store);
	bool is_short = missing_reserve_bytes(db);
	struct space space;
	int ret = measure(db, &space, err);

	if (ret < 0)
		return ret;
	if (space.free_bytes > (is_short || space.file_bytes > cap_bytes
					? 0
					: MAX(space.file_bytes / MAX_FREE_SHARE, MIN_FREE_BYTES))) {
		db_begin(db, DB_UPKEEP);
		/* Each page that moves passes through the log, for which a full disk has only the reserve. */
		db_script(db, is_short ? "PRAGMA incremental_vacuum(16)" : "PRAGMA incremental_vacuum(128)");
		return db_end(db, err) ?: 1;
	}
	shorten_files(db, &space, is_short ? 0 : MIN(DB_LOG_BYTES, cap_bytes / 16));
	keep_reserve(db, cap_bytes);
	return db_take_failure(db, err);
}
