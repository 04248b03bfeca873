/* error.c: fills in a struct error. */
#include "common/base/error.h"

#include <stdio.h>
#include <stdlib.h>

/* Formats into a copy, so that the old message may be among the arguments. */
static void write_message(struct error *err, const char *rest, const char *format, va_list arguments)
{
	char *start = xvasprintf(format, arguments);
	struct error next;

	snprintf(next.message, sizeof(next.message), "%s%s", start, rest);
	free(start);
	*err = next;
}

void error_format(struct error *err, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_message(err, "", format, arguments);
	va_end(arguments);
}

void error_prepend(struct error *err, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_message(err, err->message, format, arguments);
	va_end(arguments);
}
