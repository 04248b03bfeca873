/* table.c: the options of output, the names of columns, and rows as JSON or CSV. */
#include "common/table/table.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/decimals.h"
#include "common/base/text.h"
#include "common/base/times.h"

static const char *const format_names[] = { "table", "json", "csv" };

static int option_format(void *field, const char *text, struct arena *arena, struct error *err)
{
	int chosen = OPTION_CHOOSE("format", text, format_names, err);

	if (chosen >= 0)
		*(enum format *)field = chosen;
	return MIN(chosen, 0);
}

static void list_formats(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(format_names); i++)
		strings_add(words, format_names[i], arena);
}

static const struct option_def output_defs[] = {
	{ "format", "FORMAT", option_format, offsetof(struct output, format), "table, json or csv", "table",
	  .choices = list_formats },
	{ "ns", NULL, option_flag, offsetof(struct output, ns),
	  "whole nanoseconds in the table, not scaled units" },
	{ 0 },
};
const struct option_group output_options = { "Output", output_defs, sizeof(struct output) };

void table_use_columns(struct table *table, const struct column *columns, size_t count, struct arena *arena)
{
	const struct column **pointers = ARENA_NEW(arena, const struct column *, count);

	for (size_t i = 0; i < count; i++)
		pointers[i] = &columns[i];
	table->columns = pointers;
	table->column_count = count;
}

/* `word` ends after `length` bytes. */
static bool is_spelling_of(const char *text, const char *word, size_t length, bool may_have_unit)
{
	const char *end = word + length;

	for (;; text++, word++) {
		text += strspn(text, " _-");
		word += strspn(word, " _-");
		if (word >= end)
			return !*text || (may_have_unit && !strcasecmp(text, "(ns)"));
		if (tolower((unsigned char)*text) != tolower((unsigned char)*word))
			return false;
	}
}

bool column_is_called(const struct column *column, const char *text)
{
	size_t length = strlen(column->name);
	bool is_duration = column->unit == UNIT_DURATION;

	return is_spelling_of(text, column->name, length, is_duration) ||
	       is_spelling_of(text, column->header, strlen(column->header), is_duration) ||
	       (length > 2 && !strcmp(column->name + length - 2, "_t") &&
		is_spelling_of(text, column->name, length - 2, is_duration));
}

const struct column *column_find(const struct column *columns, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++)
		if (column_is_called(&columns[i], text))
			return &columns[i];
	return NULL;
}

const char *column_header(const struct column *column, bool ns, struct arena *arena)
{
	const char *header = text_printable(arena, column->header);

	return ns && column->unit == UNIT_DURATION ? arena_printf(arena, "%s (ns)", header) : header;
}

bool column_is_left_aligned(const struct column *column)
{
	return column->unit == UNIT_TEXT || column->unit == UNIT_TIME;
}

/* Three decimals at most, but never fewer than four digits that count. */
static void print_real(FILE *out, double number, enum unit unit)
{
	char text[DECIMALS_BYTES];
	int length;

	if (unit == UNIT_PERCENT || unit == UNIT_CHANGE) {
		fwrite(text, 1, decimals_print(text, sizeof(text), number, 2, ""), out);
	} else if (number != 0 && fabs(number) < 0.99995) {
		fprintf(out, "%.4g", number);
	} else {
		length = decimals_print(text, sizeof(text), number, 3, "");
		while (text[length - 1] == '0' && text[length - 2] != '.')
			length--;
		fwrite(text, 1, length, out);
	}
}

static void print_labels(FILE *out, const struct labels *labels)
{
	putc('{', out);
	for (size_t i = 0; i < labels->count; i++) {
		fputs(i ? ", " : "", out);
		text_put_json(out, labels->items[i].key);
		fputs(": ", out);
		text_put_json(out, labels->items[i].value);
	}
	putc('}', out);
}

static void print_exact(FILE *out, struct value value, enum unit unit, bool json)
{
	void (*put_text)(FILE *, const char *) = json ? text_put_json : text_put_csv;
	char digits[TEXT_U128_BYTES];
	struct arena arena = { 0 };

	if (value.type == VALUE_TEXT)
		put_text(out, value.text);
	else if (value.type == VALUE_INTEGER && unit == UNIT_TIME)
		put_text(out, time_rfc3339(value.integer).text);
	else if (value.type == VALUE_INTEGER)
		fputs(text_from_u128(digits, value.integer), out);
	else if (value.type == VALUE_REAL && isfinite(value.real))
		print_real(out, value.real, unit);
	else if (value.type == VALUE_FLAG)
		fputs(value.flag ? "true" : "false", out);
	else if (json && value.type == VALUE_LABELS)
		print_labels(out, value.labels);
	else if (json)
		fputs("null", out);
	else if (value.type == VALUE_LABELS && value.labels->count)
		put_text(out, value_for_people(value, unit, false, &arena));
	arena_release(&arena);
}

void table_print_json_row(FILE *out, const struct table *table, const void *row)
{
	putc('{', out);
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = table->columns[i];

		fputs(i ? ", " : "", out);
		text_put_json(out, column->name);
		fputs(": ", out);
		print_exact(out, column->value(row, column), column->unit, true);
	}
	if (table->json_more)
		table->json_more(out, row);
	putc('}', out);
}

void table_print_json(FILE *out, const struct table *table)
{
	putc('[', out);
	for (size_t row = 0; row < table->row_count; row++) {
		fputs(row ? ",\n  " : "\n  ", out);
		table_print_json_row(out, table, table_row(table, row));
	}
	putc(']', out);
}

void table_print_csv_header(FILE *out, const struct table *table)
{
	for (size_t i = 0; i < table->column_count; i++) {
		fputs(i ? "," : "", out);
		text_put_csv(out, table->columns[i]->name);
	}
	putc('\n', out);
}

void table_print_csv_row(FILE *out, const struct table *table, const void *row)
{
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = table->columns[i];

		fputs(i ? "," : "", out);
		print_exact(out, column->value(row, column), column->unit, false);
	}
	putc('\n', out);
}

void table_print_csv(FILE *out, const struct table *table)
{
	table_print_csv_header(out, table);
	for (size_t row = 0; row < table->row_count; row++)
		table_print_csv_row(out, table, table_row(table, row));
}

void table_print(FILE *out, const struct table *table, const char *json_name, const struct output *output)
{
	if (output->format == FORMAT_TABLE) {
		table_print_text(out, table, output->ns);
	} else if (output->format == FORMAT_CSV) {
		table_print_csv(out, table);
	} else {
		fprintf(out, "{\"%s\": ", json_name);
		table_print_json(out, table);
		fputs("}\n", out);
	}
}
