/* print.c: alerts as users see them: a table, JSON or CSV; and as they are stored. */
#include "aggregator/alerts/print.h"

#include <stdlib.h>

#include "common/base/text.h"

/* In lists and webhooks. A receiver may refuse a message of megabytes, and the page would be lost. */
#define MAX_LISTED_PLACES 100

/* A column's `extra` is the offset of its field, in an alert or in a place. */
#define FIELD(type) ((type const *)((const char *)row + (size_t)column->extra))
COLUMN_VALUE(text_at, void, value_text(*FIELD(char *)))
COLUMN_VALUE(integer_at, void, *FIELD(uint64_t) ? value_integer(*FIELD(uint64_t)) : value_absent())
COLUMN_VALUE(figure_at, void, *FIELD(struct value))
COLUMN_VALUE(labels_at, void, value_labels(FIELD(struct labels)))

#define COLUMN(name, member, header, unit, at) \
	{ name, header, unit, at, .extra = (void *)offsetof(ROW, member) },
#define TEXT(member, header) COLUMN(#member, member, header, UNIT_TEXT, text_at)
#define TIME(name, member, header) COLUMN(name, member, header, UNIT_TIME, integer_at)
#define COUNT(member) COLUMN(#member, member, NULL, UNIT_COUNT, integer_at)
#define REAL(name, member, header, unit) COLUMN(name, member, header, unit, figure_at)
#define LABELS(member, header) COLUMN(#member, member, header, UNIT_TEXT, labels_at)
#define ROW struct alert
#define ONE(...) 1,
#define SHOWN_COUNT sizeof((char[]){ ALERT_SHOWN_FIELDS(ONE, ONE, ONE, ONE) })
static const struct column columns[] = { ALERT_FIELDS(TEXT, TIME, COUNT, REAL) };
#undef ROW
#define ROW struct place
static const struct column place_columns[] = { PLACE_FIELDS(TEXT, TIME, LABELS) };

static struct table table_of_places(const struct places *list, struct arena *arena)
{
	struct table table = { .rows = list->items,
			       .row_count = list->count,
			       .row_bytes = sizeof(*list->items) };

	table_use_columns(&table, place_columns, ARRAY_SIZE(place_columns), arena);
	return table;
}

static void add_places(FILE *out, const struct alert *alert, size_t most)
{
	size_t first = alert->places.count - MIN(alert->places.count, most);
	struct arena arena = { 0 };
	struct table table = table_of_places(&alert->places, &arena);

	fputs(", \"places\": [", out);
	for (size_t i = first; i < alert->places.count; i++) {
		fputs(i > first ? ", " : "", out);
		table_print_json_row(out, &table, &alert->places.items[i]);
	}
	putc(']', out);
	arena_release(&arena);
}

static void add_newest_places(FILE *out, const void *alert)
{
	add_places(out, alert, MAX_LISTED_PLACES);
}

static void add_all_places(FILE *out, const void *alert)
{
	add_places(out, alert, SIZE_MAX);
}

static struct table table_of(const struct alert *alerts, size_t count, struct arena *arena)
{
	struct table table = { NULL, 0, alerts, count, sizeof(*alerts), add_newest_places };

	table_use_columns(&table, columns, SHOWN_COUNT, arena);
	return table;
}

void alerts_print(FILE *out, const struct alerts *list, const struct output *output)
{
	struct arena arena = { 0 };
	struct table table = table_of(list->items, list->count, &arena);
	bool for_people = output->format == FORMAT_TABLE;

	while (for_people && !columns[table.column_count - 1].header)
		table.column_count--;
	table_print(out, &table, "alerts", output);
	for (const struct alert *alert = list->items; for_people && alert < END_OF(list); alert++)
		if (!alert->end_ns || list->count == 1)
			fprintf(out, "\n%s  %s\n  %s\n  %s\n", text_printable(&arena, alert->id),
				text_printable(&arena, alert->summary),
				text_printable(&arena, alert->description ?: ""),
				text_printable(&arena, alert->command ?: ""));
	arena_release(&arena);
}

void alert_print_in_full(FILE *out, const struct alert *alert, const struct output *output)
{
	struct arena arena = { 0 };
	struct table table = table_of(alert, 1, &arena);

	table.json_more = add_all_places;
	if (output->format == FORMAT_TABLE) {
		for (const struct column *column = columns; column < columns + SHOWN_COUNT; column++)
			if (column->value(alert, column).type)
				fprintf(out, "%-16s %s\n", column->name,
					value_for_people(column->value(alert, column), column->unit,
							 output->ns, &arena));
		putc('\n', out);
		table = table_of_places(&alert->places, &arena);
		table_print_text(out, &table, output->ns);
	} else {
		table_print(out, &table, "alerts", output);
	}
	arena_release(&arena);
}

void alert_print_json(FILE *out, const struct alert *alert)
{
	struct arena arena = { 0 };
	struct table table = table_of(alert, 1, &arena);

	table_print_json_row(out, &table, alert);
	arena_release(&arena);
}

char *alerts_encode(const struct alerts *list, struct arena *arena)
{
	struct table table = { NULL, 0, list->items, list->count, sizeof(*list->items), add_all_places };
	size_t size_bytes;
	char *text, *copy;
	FILE *out = open_memstream(&text, &size_bytes);

	table_use_columns(&table, columns, ARRAY_SIZE(columns), arena);
	table_print(out, &table, "alerts", &(struct output){ .format = FORMAT_JSON });
	fclose(out);
	copy = arena_strdup(arena, text);
	free(text);
	return copy;
}
