/* shape.c: the options that choose a report's rows and columns, and the ways in which they may be typed. */
#include <string.h>

#include "common/model/part_shares.h"
#include "common/report/internal.h"

#define FIELD_PARTS "parts"
#define BLANKS " \t"
/* As in "Mean Time (ns)". */
#define MOST_HEADER_WORDS 3

void shape_list_keys(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < report_column_count; i++)
		if (column_traits(&report_columns[i])->key)
			strings_add(words, report_columns[i].name, arena);
	strings_add(words, LABEL_PREFIX "KEY", arena);
	strings_add(words, VM_LABEL_PREFIX "KEY", arena);
}

void shape_list_columns(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < report_column_count; i++)
		strings_add(words, report_columns[i].name, arena);
	strings_add(words, LABEL_PREFIX "KEY", arena);
	strings_add(words, VM_LABEL_PREFIX "KEY", arena);
}

struct strings report_expand_fields(const struct strings *fields, struct arena *arena)
{
	struct strings expanded = { 0 };

	for (size_t i = 0; i < fields->count; i++) {
		const char *item = fields->items[i], *plus = *item == '+' ? "+" : "";

		if (strcasecmp(item + strlen(plus), FIELD_PARTS)) {
			strings_add(&expanded, item, arena);
			continue;
		}
		FOR_EACH_MEASURE(id, MEASURES_OF_PARTS)
			strings_add(&expanded, arena_printf(arena, "%spercent_%s", plus, part_name(id)),
				    arena);
	}
	return expanded;
}

static void list_fields(struct strings *words, struct arena *arena)
{
	shape_list_columns(words, arena);
	strings_add(words, FIELD_PARTS, arena);
}

/* The item with its column's own name, and with any "+" before it and direction after it; or NULL. */
static const char *standard_spelling(const char *text, size_t length, struct arena *arena)
{
	static const char *const directions[] = { ":asc", "", ":desc" };
	char *name = arena_strndup(arena, text, length);
	int direction = cut_direction(name);
	const struct column *column = report_find_column(name, arena);
	/* One header starts with a plus of its own. */
	bool adds = !column && *name == '+';

	if (adds)
		column = report_find_column(name + 1, arena);
	if (!column || (column_traits(column)->label_key && strpbrk(name, BLANKS)))
		return NULL;
	return arena_printf(arena, "%s%s%s", adds ? "+" : "", column->name, directions[direction + 1]);
}

/* Adds the most words that name one column, or else the first word as it is. Returns what follows. */
static const char *take_item(struct strings *list, const char *text, struct arena *arena)
{
	const char *taken = text + strcspn(text, "," BLANKS), *end = text;
	const char *item = arena_strndup(arena, text, taken - text);

	for (int words = 0; words < MOST_HEADER_WORDS && *end && *end != ','; words++) {
		const char *name;

		end += strcspn(end, "," BLANKS);
		name = standard_spelling(text, end - text, arena);
		if (name) {
			item = name;
			taken = end;
		}
		end += strspn(end, BLANKS);
	}
	strings_add(list, item, arena);
	return taken;
}

/* Commas and blanks part the items, except for the blanks within a header such as "Mean Time". */
static int option_columns(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct strings *list = field;
	size_t before = list->count;

	while (*(text += strspn(text, "," BLANKS)))
		text = take_item(list, text, arena);
	return list->count > before ? 0 : error_set(err, -EUSAGE, "the list is empty");
}

#define FIELD(name) offsetof(struct report_shape, name)
static const struct option_def defs[] = {
	{ "group-by", "LIST", option_columns, FIELD(group_by),
	  "a row for each of these; a host label's key will do for label:KEY", "ev_name",
	  .choices = shape_list_keys },
	{ "time-quantum", "TIME", option_duration, FIELD(quantum_ns),
	  "also a row for each period this long, such as 1m; periods are laid on UTC, so 1d is a UTC day" },
	{ "sort", "LIST", option_columns, FIELD(sort),
	  "order by these columns, given by name or header; numbers descend and names ascend, unless "
	  "NAME:asc or NAME:desc says otherwise",
	  .alias = "key", .letter = 'k', .choices = shape_list_columns },
	{ "fields", "LIST", option_columns, FIELD(fields),
	  "show these columns, or add some with +NAME; +parts adds the five shares of the exits' time",
	  .letter = 'F', .choices = list_fields },
	{ "limit", "N", option_count, FIELD(limit), "show only the first N rows" },
	{ "histogram", NULL, option_flag, FIELD(histogram), "show the distribution of each row" },
	{ 0 },
};
const struct option_group report_shape_options = { "Rows and columns", defs, sizeof(struct report_shape) };

struct query query_from_options(const struct options *options)
{
	return (struct query){
		.selection = *(struct selection *)options_values(options, &selection_options),
		.shape = *(struct report_shape *)options_values(options, &report_shape_options),
	};
}
