/* log.c: lines for the operator. */
#include "common/base/log.h"

#include <stdlib.h>

#include "common/base/text.h"
#include "common/base/times.h"

static void log_line(const char *level, const char *format, va_list arguments)
{
	char *line = xvasprintf(format, arguments);
	struct arena arena = { 0 };

	fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, level, text_printable(&arena, line));
	arena_release(&arena);
	free(line);
}

#define DEFINE_LEVEL(function, level)               \
	void function(const char *format, ...)      \
	{                                           \
		va_list arguments;                  \
		va_start(arguments, format);        \
		log_line(level, format, arguments); \
		va_end(arguments);                  \
	}

DEFINE_LEVEL(log_info, "")
DEFINE_LEVEL(log_warning, "warning: ")
DEFINE_LEVEL(log_error, "error: ")

bool log_is_due(uint64_t *last_ns, uint64_t interval_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (*last_ns && now_ns - *last_ns < interval_ns)
		return false;
	*last_ns = now_ns;
	return true;
}
