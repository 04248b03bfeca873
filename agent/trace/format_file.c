/* format_file.c: the fields of one event, and the tables of names in its print format. */
#include "agent/trace/format_file.h"

#include <event-parse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * Rewrites an event's format without its print format, and with each field declared as a plain int. Offsets
 * and sizes stay, also that of a fixed array. The caller frees the result.
 */
static char *scalar_fields(const char *text, const char *end_of_fields)
{
	char *kept = xcalloc(2 * strlen(text) + 128, 1);
	char *end = kept + sprintf(kept, "name: recorded\nID: 1\nformat:\n");
	bool common = true;

	for (const char *line = strstr(text, "\n\tfield:"); line && line < end_of_fields;
	     line = strstr(line + 1, "\n\tfield:")) {
		char copy[160], declaration[81], offset[6], size[3];
		const char *field;

		snprintf(copy, sizeof(copy), "%.*s", (int)sizeof(copy) - 1, line);
		if (sscanf(copy, "\n\tfield:%80[][a-zA-Z0-9_ ];\toffset:%5[0-9];\tsize:%2[0-9];", declaration,
			   offset, size) != 3)
			continue;
		field = strrchr(declaration, ' ');
		if (field && strchr(field, '['))
			*strchr(field, '[') = '\0';
		if (!field || field[1] < 'a' || strchr(field, ']'))
			continue;
		if (common && strncmp(field, " common_", strlen(" common_"))) {
			*end++ = '\n';
			common = false;
		}
		end += sprintf(end, "\tfield:int%s;\toffset:%s;\tsize:%s;\tsigned:0;\n", field, offset, size);
	}
	sprintf(end, "%s\nprint fmt: \"\"\n", common ? "\n" : "");
	return kept;
}

struct format_file format_file_parse(const char *text, enum format_origin origin)
{
	struct format_file file = { tep_alloc() };
	char *fields = NULL;

	if (origin == FORMAT_OF_RECORDING) {
		file.print_format = strstr(text, "\nprint fmt:") ?: text + strlen(text);
		text = fields = scalar_fields(text, file.print_format);
	}
	/* It would print its complaints about a print format. */
	tep_set_loglevel(TEP_LOG_NONE);
	if (file.tep)
		tep_parse_format(file.tep, &file.event, text, strlen(text), "kvm");
	free(fields);
	return file;
}

void format_file_release(struct format_file *file)
{
	tep_free(file->tep);
}

struct symbol_walk {
	symbol_visitor *visit;
	void *context;
	unsigned table;
};

/* The library has worked out the keys that are expressions. One that is the name of an enum stays a name. */
static void walk_table(struct symbol_walk *walk, const struct tep_print_flag_sym *symbol)
{
	for (; symbol; symbol = symbol->next) {
		char *end;
		uint32_t number = strtoull(symbol->value, &end, 0);

		if (end != symbol->value && symbol->str && *symbol->str)
			walk->visit(walk->context, walk->table, number, symbol->str);
	}
	walk->table++;
}

static void walk_argument(struct symbol_walk *walk, const struct tep_print_arg *argument)
{
	if (argument && argument->type == TEP_PRINT_SYMBOL) {
		walk_table(walk, argument->symbol.symbols);
	} else if (argument && argument->type == TEP_PRINT_OP) {
		walk_argument(walk, argument->op.left);
		walk_argument(walk, argument->op.right);
	}
}

void format_file_symbols(const struct format_file *file, symbol_visitor *visit, void *context)
{
	struct symbol_walk walk = { visit, context };

	if (file->print_format) {
		print_format_symbols(file->print_format, visit, context);
	} else if (file->event && !(file->event->flags & TEP_EVENT_FL_FAILED)) {
		for (const struct tep_print_arg *next = file->event->print_fmt.args; next; next = next->next)
			walk_argument(&walk, next);
	}
}
