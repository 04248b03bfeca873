/* test_slow_table.c: the list of slow exits says as much about its coverage as a report does. */
#include "tests/unit/unit.h"

#include "common/report/slow_table.h"

static void assert_empty_list_says(const struct coverage *coverage, bool local, enum format format,
				   const char *part)
{
	const struct query query = { .local = local };
	const struct output output = { format };
	struct slow_table *table;
	struct error err;
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	assert_int_equal(slow_table_new(&table, &query, &output, out, NS_PER_MS, &err), 0);
	slow_table_finish(table, coverage, &(struct strings){ 0 });
	slow_table_free(table);
	fclose(out);
	assert_contains(text, part);
	free(text);
}

static void a_doubt_about_a_recording_is_told(void **state)
{
	const struct coverage coverage = { .doubt = "the file is damaged" };

	assert_empty_list_says(&coverage, true, FORMAT_TABLE, "events may be missing (the file is damaged)");
	assert_empty_list_says(&coverage, true, FORMAT_JSON, "\"doubt\": \"the file is damaged\"");
}

static void stopped_hosts_and_a_high_share_of_unpaired_exits_are_in_json_too(void **state)
{
	const struct coverage coverage = { .hosts_stopped = 2, .unpaired_share = 0.25 };

	assert_empty_list_says(&coverage, false, FORMAT_JSON,
			       "\"hosts_stopped\": 2, \"percent_unpaired\": 25.00}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_doubt_about_a_recording_is_told),
		cmocka_unit_test(stopped_hosts_and_a_high_share_of_unpaired_exits_are_in_json_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
