/* alert.c: one table of an alert's fields, by which it is copied, printed and read back. */
#include "aggregator/alerts/alert.h"

#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "common/base/text.h"

#define FIELD(alert, column, type) (*(type *)((char *)(alert) + *(const size_t *)(column)->extra))

static struct value text_field(const void *alert, const struct column *column)
{
	return value_text(FIELD(alert, column, const char *));
}

static struct value integer_field(const void *alert, const struct column *column)
{
	uint64_t number = FIELD(alert, column, uint64_t);

	return number ? value_integer(number) : value_absent();
}

static struct value real_field(const void *alert, const struct column *column)
{
	double number = FIELD(alert, column, double);

	return number ? value_real(number) : value_absent();
}

#define COLUMN(name, header, unit, value, member)                   \
	{                                                           \
		name, header, unit, value, .extra = &(const size_t) \
		{                                                   \
			offsetof(struct alert, member)              \
		}                                                   \
	}
#define TEXT_COLUMN(member, header) COLUMN(#member, header, UNIT_TEXT, text_field, member)

/* The table for people has the first few. */
#define BRIEF_COLUMNS 10
static const struct column columns[] = {
	TEXT_COLUMN(id, "ID"),
	TEXT_COLUMN(kind, "Kind"),
	COLUMN("start", "Start", UNIT_TIME, integer_field, start_ns),
	COLUMN("end", "End", UNIT_TIME, integer_field, end_ns),
	TEXT_COLUMN(outcome, "Outcome"),
	TEXT_COLUMN(host_group, "Group"),
	TEXT_COLUMN(host, "Host"),
	TEXT_COLUMN(vm, "VM"),
	TEXT_COLUMN(ev_name, "Event name"),
	COLUMN("ratio", "Ratio", UNIT_AMOUNT, real_field, ratio),
	TEXT_COLUMN(rule, NULL),
	TEXT_COLUMN(severity, NULL),
	COLUMN("onset", NULL, UNIT_TIME, integer_field, onset_ns),
	TEXT_COLUMN(vm_id, NULL),
	TEXT_COLUMN(event, NULL),
	COLUMN("hosts", NULL, UNIT_COUNT, integer_field, hosts),
	COLUMN("mean_before_t", NULL, UNIT_DURATION, real_field, mean_before_ns),
	COLUMN("mean_now_t", NULL, UNIT_DURATION, real_field, mean_now_ns),
	COLUMN("excess_t", NULL, UNIT_DURATION, real_field, excess_ns),
	COLUMN("percent_runq", NULL, UNIT_PERCENT, real_field, percent_runq),
	TEXT_COLUMN(column, NULL),
	TEXT_COLUMN(limit, NULL),
	COLUMN("value", NULL, UNIT_AMOUNT, real_field, value),
	TEXT_COLUMN(summary, NULL),
	TEXT_COLUMN(description, NULL),
	TEXT_COLUMN(command, NULL),
	TEXT_COLUMN(query, NULL),
};

void alerts_add(struct alerts *list, const struct alert *alert, struct arena *arena)
{
	/* The room doubles whenever the count reaches a power of two. */
	if (!(list->count & (list->count - 1))) {
		struct alert *items = ARENA_NEW(arena, struct alert, 2 * list->count + 1);

		if (list->count)
			memcpy(items, list->items, list->count * sizeof(*items));
		list->items = items;
	}
	list->items[list->count++] = *alert;
}

static int compare_alerts(const void *left, const void *right)
{
	const struct alert *a = left, *b = right;

	return COMPARE(!b->end_ns, !a->end_ns) ?: COMPARE(b->start_ns, a->start_ns) ?: strcmp(a->id, b->id);
}

void alerts_sort(struct alerts *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare_alerts);
}

struct alert *alerts_find(const struct alerts *list, const char *id)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i].id, id))
			return &list->items[i];
	return NULL;
}

struct alert alert_copy(const struct alert *alert, struct arena *arena)
{
	struct alert copy = *alert;

	for (const struct column *column = columns; column < columns + ARRAY_SIZE(columns); column++)
		if (column->value == text_field)
			FIELD(&copy, column, char *) = arena_strdup(arena, FIELD(alert, column, char *));
	return copy;
}

static void tell_in_full(FILE *out, const struct alert *alert, struct arena *arena)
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
	struct arena arena = { 0 };

	table_use_columns(&table, columns, for_people ? BRIEF_COLUMNS : ARRAY_SIZE(columns), &arena);
	table_print(out, &table, "alerts", output);
	for (size_t i = 0; for_people && i < list->count; i++)
		if (!list->items[i].end_ns || list->count == 1)
			tell_in_full(out, &list->items[i], &arena);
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

/* Unknown members are passed over and missing ones stay empty, so fields can be added. */
static int parse_alert(const json_t *object, struct arena *arena, struct alert *alert, struct error *err)
{
	for (const struct column *column = columns; column < columns + ARRAY_SIZE(columns); column++) {
		const json_t *member = json_object_get(object, column->name);
		const char *text = json_string_value(member);

		if (column->value == text_field)
			FIELD(alert, column, char *) = arena_strdup(arena, text);
		else if (column->value == real_field)
			FIELD(alert, column, double) = json_number_value(member);
		else if (column->unit != UNIT_TIME)
			FIELD(alert, column, uint64_t) = MIN(MAX(json_number_value(member), 0), UINT32_MAX);
		else if (text && time_parse_rfc3339(text, &FIELD(alert, column, uint64_t), err) < 0)
			return error_wrap(err, -EBADMSG, "an alert's %s: ", column->name);
	}
	if (!alert->id || !alert->kind || !alert->summary || !alert->start_ns)
		return error_set(err, -EBADMSG, "an alert lacks its id, kind, start or summary");
	return 0;
}

int alerts_parse(const char *json, size_t size_bytes, struct arena *arena, struct alerts *list,
		 struct error *err)
{
	json_t *document = json_loadb(json, size_bytes, JSON_DECODE_INT_AS_REAL, NULL);
	const json_t *array = json_object_get(document, "alerts");
	int ret = json_is_array(array) ? 0 : error_set(err, -EBADMSG, "not a list of alerts");

	for (size_t i = 0; ret == 0 && i < json_array_size(array); i++) {
		struct alert alert = { 0 };

		ret = parse_alert(json_array_get(array, i), arena, &alert, err);
		if (ret == 0)
			alerts_add(list, &alert, arena);
	}
	json_decref(document);
	return ret;
}
