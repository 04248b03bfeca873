/* print.c: alerts as users see them: a table, JSON or CSV. */
#include "aggregator/alerts/print.h"

#include "common/base/text.h"

#define TEXT_VALUE(member, header) COLUMN_VALUE(value_of_##member, struct alert, value_text(row->member))
#define NUMBER_VALUE(member, make) \
	COLUMN_VALUE(value_of_##member, struct alert, row->member ? make(row->member) : value_absent())
#define TIME_VALUE(name, member, header) NUMBER_VALUE(member, value_integer)
#define COUNT_VALUE(member) NUMBER_VALUE(member, value_integer)
#define REAL_VALUE(name, member, header, unit) NUMBER_VALUE(member, value_real)
ALERT_SHOWN_FIELDS(TEXT_VALUE, TIME_VALUE, COUNT_VALUE, REAL_VALUE)

#define COLUMN(name, member, header, unit) { name, header, unit, value_of_##member },
#define TEXT_COLUMN(member, header) COLUMN(#member, member, header, UNIT_TEXT)
#define TIME_COLUMN(name, member, header) COLUMN(name, member, header, UNIT_TIME)
#define COUNT_COLUMN(member) COLUMN(#member, member, NULL, UNIT_COUNT)
static const struct column columns[] = { ALERT_SHOWN_FIELDS(TEXT_COLUMN, TIME_COLUMN, COUNT_COLUMN, COLUMN) };

static void print_in_full(FILE *out, const struct alert *alert, struct arena *arena)
{
	const char *lines[] = { alert->description, alert->command };

	fprintf(out, "\n%s  %s\n", text_printable(arena, alert->id), text_printable(arena, alert->summary));
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		if (lines[i])
			fprintf(out, "  %s\n", text_printable(arena, lines[i]));
}

void alerts_print(FILE *out, const struct alerts *list, const struct output *output)
{
	struct table table = { .rows = list->items,
			       .row_count = list->count,
			       .row_bytes = sizeof(struct alert) };
	bool for_people = output->format == FORMAT_TABLE;
	size_t count = ARRAY_SIZE(columns);
	struct arena arena = { 0 };

	while (for_people && !columns[count - 1].header)
		count--;
	table_use_columns(&table, columns, count, &arena);
	table_print(out, &table, "alerts", output);
	for (size_t i = 0; for_people && i < list->count; i++)
		if (!list->items[i].end_ns || list->count == 1)
			print_in_full(out, &list->items[i], &arena);
	arena_release(&arena);
}

void alert_print_json(FILE *out, const struct alert *alert)
{
	struct table table = { 0 };
	struct arena arena = { 0 };

	table_use_columns(&table, columns, ARRAY_SIZE(columns), &arena);
	table_print_json_row(out, &table, alert);
	arena_release(&arena);
}
