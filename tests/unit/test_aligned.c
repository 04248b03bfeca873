/* test_aligned.c: a table for people is the same however long it is, and whichever thread makes its texts. */
#include "common/base/times.h"
#include "common/table/table.h"
#include "tests/unit/unit.h"

#define NAME_WIDTH 12

struct item {
	const char *name;
	uint64_t number, time_ns;
};

COLUMN_VALUE(name_of, struct item, value_text(row->name))
COLUMN_VALUE(number_of, struct item, value_integer(row->number))
COLUMN_VALUE(time_of, struct item, value_integer(row->time_ns))

static const struct column columns[] = {
	{ "name", "Name", UNIT_TEXT, name_of },
	{ "number", "Number", UNIT_COUNT, number_of },
	{ "time", "Time", UNIT_TIME, time_of },
};

/* The last row has the widest name. */
static char *print_items(size_t count, struct arena *arena)
{
	struct item *items = ARENA_NEW(arena, struct item, count);
	struct table table = { .rows = items, .row_count = count, .row_bytes = sizeof(*items) };
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	for (size_t i = 0; i < count; i++)
		items[i] = (struct item){ i + 1 < count ? "web" : "a-wider-name", i, NS_PER_DAY };
	table_use_columns(&table, columns, ARRAY_SIZE(columns), arena);
	table_print_text(out, &table, false);
	fclose(out);
	return text;
}

static void lines_are_in_order_and_aligned_and_in_the_callers_zone(void **state)
{
	static const size_t counts[] = { 1, 63, 64, 511, 512, 513, 1535, 1536, 2048, 50000 };
	struct arena arena = { 0 };

	time_use_zone((struct time_zone){ 19800, "IST" });
	for (const size_t *count = counts; count < counts + ARRAY_SIZE(counts); count++) {
		char *text = print_items(*count, &arena), *rest = text;

		assert_string_equal(strsep(&rest, "\n"), "Name          Number  Time");
		for (size_t i = 0; i < *count; i++)
			assert_string_equal(strsep(&rest, "\n"),
					    arena_printf(&arena, "%-*s  %6zu  1970-01-02 05:30:00 IST",
							 NAME_WIDTH, i + 1 < *count ? "web" : "a-wider-name",
							 i));
		assert_string_equal(rest, "");
		free(text);
	}
	arena_release(&arena);
}

static void a_table_without_rows_has_its_headings(void **state)
{
	struct arena arena = { 0 };
	char *text = print_items(0, &arena);

	assert_string_equal(text, "Name  Number  Time\n");
	free(text);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_in_order_and_aligned_and_in_the_callers_zone),
		cmocka_unit_test(a_table_without_rows_has_its_headings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
