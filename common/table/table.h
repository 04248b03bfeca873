/* table.h: rows of any kind as a table for people, as JSON or as CSV, driven by an array of columns. */
#pragma once

#include <stdio.h>

#include "common/cli/options.h"
#include "common/model/summary.h"

struct value {
	enum { VALUE_ABSENT, VALUE_TEXT, VALUE_INTEGER, VALUE_REAL, VALUE_FLAG, VALUE_LABELS } type;
	union {
		const char *text;
		u128 integer;
		double real;
		bool flag;
		const struct labels *labels;
	};
};

#define value_absent() ((struct value){ .type = VALUE_ABSENT })
#define value_integer(number) ((struct value){ .type = VALUE_INTEGER, .integer = (number) })
#define value_real(number) ((struct value){ .type = VALUE_REAL, .real = (number) })
#define value_flag(yes) ((struct value){ .type = VALUE_FLAG, .flag = (yes) })
#define value_labels(pointer) ((struct value){ .type = VALUE_LABELS, .labels = (pointer) })
/* Absent for NULL and "". */
struct value value_text(const char *text);
struct value value_unless_nan(double number);
/* Exact. Absent values come first. */
int value_compare(struct value a, struct value b);

/* The order of two rows under --sort. Those without a value go last either way. */
static inline int value_sort_order(struct value a, struct value b, bool descending)
{
	return descending || a.type == VALUE_ABSENT || b.type == VALUE_ABSENT ? value_compare(b, a)
									      : value_compare(a, b);
}

/* How people see a value. JSON and CSV get the bare number, and times as RFC 3339. */
enum unit {
	UNIT_TEXT,
	UNIT_ID,       /* a number that names something */
	UNIT_COUNT,    /* 71951 */
	UNIT_AMOUNT,   /* 0.25, 12.5, 1200 */
	UNIT_PERCENT,  /* 79.91% */
	UNIT_CHANGE,   /* +12.50% */
	UNIT_DURATION, /* nanoseconds, which may be negative: 1.21ms */
	UNIT_BYTES,    /* 12.0MiB */
	UNIT_TIME,     /* wall time */
	UNIT_CLOCK,    /* nanoseconds on a recording's clock: 1234.500000 */
};

struct column {
	const char *name, *header;
	enum unit unit;
	/* It changes nothing, since two threads may call it at once. */
	struct value (*value)(const void *row, const struct column *column);
	const char *help;
	int ns_width;	   /* the least width under --ns */
	const void *extra; /* for `value` */
};

/* Defines a column's `value` as an expression of `row`, which points to a `type`, and `column`. */
#define COLUMN_VALUE(name, type, expression)                                       \
	static struct value name(const void *any_row, const struct column *column) \
	{                                                                          \
		const __typeof__(type) *row = any_row;                             \
		return expression;                                                 \
	}

enum format { FORMAT_TABLE, FORMAT_JSON, FORMAT_CSV };

/* --format and --ns */
struct output {
	enum format format;
	bool ns;
	FILE *aside; /* for what does not belong among the rows of CSV; NULL is standard error */
};
extern const struct option_group output_options;

/* Programs read JSON, CSV and the fixed columns of --ns, so only the plain table may grow with the data. */
static inline bool output_wants_hints(const struct output *output)
{
	return output->format == FORMAT_TABLE && !output->ns;
}

struct table {
	const struct column *const *columns;
	size_t column_count;
	const void *rows;
	size_t row_count, row_bytes;
	/* Optional: writes further members of a row's JSON object, each after a comma. */
	void (*json_more)(FILE *out, const void *row);
};

static inline const void *table_row(const struct table *table, size_t index)
{
	return (const char *)table->rows + index * table->row_bytes;
}

/* Fills `table->columns` with the whole of an array. */
void table_use_columns(struct table *table, const struct column *columns, size_t count, struct arena *arena);

/* JSON comes as {"NAME": [rows]}. */
void table_print(FILE *out, const struct table *table, const char *json_name, const struct output *output);
/* The three formats alone. JSON is only the array, with no newline after it. */
void table_print_text(FILE *out, const struct table *table, bool ns);
void table_print_json(FILE *out, const struct table *table);
void table_print_csv(FILE *out, const struct table *table);

/* For lists that are printed as they come: one row, as a JSON object or as a line of CSV. */
void table_print_json_row(FILE *out, const struct table *table, const void *row);
void table_print_csv_header(FILE *out, const struct table *table);
void table_print_csv_row(FILE *out, const struct table *table, const void *row);

/*
 * Whether `text` is a way to type the column: its name, that without "_t", or its header, with or without
 * "(ns)". Case, spaces, dashes and underscores make no difference.
 */
bool column_is_called(const struct column *column, const char *text);
/* The first of an array that is so called, or NULL. */
const struct column *column_find(const struct column *columns, size_t count, const char *text);
/* The heading that people see. */
const char *column_header(const struct column *column, bool ns, struct arena *arena);
/* Whether the table aligns the column to the left. All others are aligned to the right. */
bool column_is_left_aligned(const struct column *column);
/* A value as people see it, safe for a terminal. */
const char *value_for_people(struct value value, enum unit unit, bool ns, struct arena *arena);
