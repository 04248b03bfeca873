/* util.c: allocation that does not fail. */
#include "common/base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Thread_local int64_t thread_growth_bytes;

static void *or_die(void *memory)
{
	if (!memory) {
		fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
		abort();
	}
	return memory;
}

void *xcalloc(size_t count, size_t size_bytes)
{
	return or_die(calloc(MAX(count, 1), MAX(size_bytes, 1)));
}

void *xreallocarray(void *memory, size_t count, size_t size_bytes)
{
	return or_die(reallocarray(memory, MAX(count, 1), MAX(size_bytes, 1)));
}

void *vector_reallocate(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
	size_t before = *capacity;

	*capacity = MAX(wanted, before * 2 + 8);
	thread_growth_bytes += (*capacity - before) * item_bytes;
	return xreallocarray(items, *capacity, item_bytes);
}

char *xstrdup(const char *text)
{
	return or_die(strdup(text));
}

char *xvasprintf(const char *format, va_list arguments)
{
	char *text;

	return or_die(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	return text;
}
