/* test_recording_pass.c: the check that a reader gives just as many events as it has made. */
#include "tests/unit/unit.h"

#include "agent/recording/reader.h"

/* Reads a real recording to its end. `vanished` events are claimed on top of those that the reader makes. */
static int read_all(uint64_t vanished, struct error *err)
{
	struct event events[SOURCE_BATCH];
	struct recording *rec;
	struct source *source;
	int count;

	assert_int_equal(recording_open(&rec, TEST_DATA "/recordings/empty-feature.perf.data", err), 0);
	assert_int_equal(recording_start_pass(&source, rec, err), 0);
	rec->events_in += vanished;
	while ((count = source_read(source, events, SOURCE_BATCH, err)) > 0)
		continue;
	source_free(source);
	recording_close(rec);
	return count;
}

static void a_pass_fails_if_an_event_goes_in_and_does_not_come_out(void **state)
{
	struct error err;

	assert_int_equal(read_all(0, &err), 0);
	assert_int_equal(read_all(1, &err), -ENOTRECOVERABLE);
	assert_contains(err.message, "7 events were read, but 6 came out");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pass_fails_if_an_event_goes_in_and_does_not_come_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
