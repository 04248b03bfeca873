/*
 * print_format.c: the tables of numbers and names in the `print fmt` line of a recording's format file.
 *
 * format_file.h says why libtraceevent does not do this. The tables have a small grammar:
 * { 0x040 + 14, "PF" " excp" }.
 */
#include "agent/trace/print_format.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define TABLE_START "__print_symbolic"
#define NAME_BYTES 64

/* Up to the comma: a sum of C integers. Kernels use parentheses only around single numbers or the whole. */
static bool parse_key(const char **text, uint32_t *number)
{
	const char *at = *text;
	bool negative = false, found = false;

	for (*number = 0; *at != ',';) {
		if (isdigit((unsigned char)*at)) {
			char *end;
			uint32_t term = strtoull(at, &end, 0);

			*number += negative ? -term : term;
			at = end + strspn(end, "uUlL");
			negative = false;
			found = true;
		} else if (*at && strchr(" ()+-", *at)) {
			negative ^= *at++ == '-';
		} else {
			return false;
		}
	}
	*text = at + 1;
	return found;
}

/* Adjacent string literals, joined. */
static bool parse_name(const char *at, char name[NAME_BYTES])
{
	size_t length = 0;

	for (at += strspn(at, " "); *at == '"'; at += strspn(at, " ")) {
		for (at++; *at != '"'; at++) {
			if (*at < ' ' || *at > '~' || length == NAME_BYTES - 1)
				return false;
			name[length++] = *at;
		}
		at++;
	}
	name[length] = '\0';
	return length > 0;
}

/* Returns where the table ends. */
static const char *parse_table(const char *at, unsigned table, symbol_visitor *visit, void *context)
{
	for (at += strcspn(at, "{"); *at == '{'; at += strspn(at, "}, ")) {
		char name[NAME_BYTES];
		uint32_t number;

		at++;
		if (parse_key(&at, &number) && parse_name(at, name))
			visit(context, table, number, name);
		at += strcspn(at, "}");
	}
	return at;
}

void print_format_symbols(const char *print_format, symbol_visitor *visit, void *context)
{
	const char *at = print_format;

	for (unsigned table = 0; (at = strstr(at, TABLE_START)); table++)
		at = parse_table(at, table, visit, context);
}
