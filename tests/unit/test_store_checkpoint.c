/*
 * test_store_checkpoint.c: no writer can commit while another handle checkpoints. SQLite before 3.51.3 allows
 * it, and can then corrupt its file. Here each checkpoint is paused, and another handle tries to write.
 */
#include "aggregator/store/sqlite/db.h"
#include "tests/unit/store_fixture.h"

#define CHECKPOINT_LOCK 1

static struct {
	sqlite3_io_methods real, pausing;
	struct store *other;
	unsigned pauses, commits;
} shim;

static int put_record(struct store *store)
{
	static unsigned count;

	count++;
	return store_put_records(store, "test", &(struct record){ "count", &count, sizeof(count) }, 1, &err);
}

static int lock_and_pause(sqlite3_file *file, int offset, int count, int flags)
{
	int result = shim.real.xShmLock(file, offset, count, flags);

	if (result == SQLITE_OK && offset == CHECKPOINT_LOCK &&
	    flags == (SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE)) {
		shim.pauses++;
		shim.commits += put_record(shim.other) >= 0;
	}
	return result;
}

static int open_two(void **state)
{
	static struct scratch scratch;
	sqlite3_file *file;

	scratch = scratch_open();
	*state = &scratch;
	shim.pauses = shim.commits = 0;
	assert_ok(store_open(&shim.other, &(struct store_config){ scratch.folder }, STORE_WRITE, &err));
	db_of(shim.other)->timeout_ms = 20;
	assert_ok(put_record(shim.other));
	sqlite3_file_control(db_of(scratch.store)->sqlite, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	shim.real = shim.pausing = *file->pMethods;
	shim.pausing.xShmLock = lock_and_pause;
	file->pMethods = &shim.pausing;
	return 0;
}

static int close_two(void **state)
{
	scratch_close(*state);
	store_close(shim.other);
	return 0;
}

static void sqlite_alone_lets_a_writer_in(void **state)
{
	const struct scratch *scratch = *state;

	sqlite3_wal_checkpoint(db_of(scratch->store)->sqlite, "main");
	assert_int_equal(shim.commits, 1);
}

static void the_checkpoint_after_a_commit_keeps_writers_out(void **state)
{
	const struct scratch *scratch = *state;

	sqlite3_wal_autocheckpoint(db_of(scratch->store)->sqlite, 1);
	assert_ok(put_record(scratch->store));
	assert_true(shim.pauses && !shim.commits);
	assert_ok(put_record(shim.other));
}

static void a_checkpoint_that_shortens_the_log_keeps_writers_out(void **state)
{
	const struct scratch *scratch = *state;
	int more;

	do
		assert_ok(more = scratch->store->backend->tidy(scratch->store, 1000, &err));
	while (more);
	assert_true(shim.pauses && !shim.commits);
	assert_ok(put_record(shim.other));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(sqlite_alone_lets_a_writer_in, open_two, close_two),
		cmocka_unit_test_setup_teardown(the_checkpoint_after_a_commit_keeps_writers_out, open_two,
						close_two),
		cmocka_unit_test_setup_teardown(a_checkpoint_that_shortens_the_log_keeps_writers_out,
						open_two, close_two),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
