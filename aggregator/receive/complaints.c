/* complaints.c: warnings about peers, at a bounded rate. */
#include "aggregator/receive/complaints.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "common/base/times.h"

#define REPEAT_INTERVAL_NS (10 * NS_PER_MINUTE)
#define LINES_PER_MINUTE 60

static bool has_room(struct complaints *complaints)
{
	if (log_is_due(&complaints->minute_ns, NS_PER_MINUTE)) {
		if (complaints->unsaid)
			log_warning("%" PRIu64 " more warnings about agents were left out",
				    complaints->unsaid);
		complaints->lines_in_minute = complaints->unsaid = 0;
	}
	complaints->unsaid += complaints->lines_in_minute >= LINES_PER_MINUTE;
	return complaints->lines_in_minute < LINES_PER_MINUTE;
}

void complain(struct complaints *complaints, const char *subject, const char *format, ...)
{
	uint64_t hash = XXH3_64bits_withSeed(subject, strlen(subject), (uintptr_t)format);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	size_t slot = hash % ARRAY_SIZE(complaints->recent);
	va_list arguments;
	char *line;

	if (complaints->recent[slot].hash == hash &&
	    now_ns - complaints->recent[slot].logged_ns < REPEAT_INTERVAL_NS)
		return;
	if (!has_room(complaints))
		return;
	complaints->recent[slot].hash = hash;
	complaints->recent[slot].logged_ns = now_ns;
	complaints->lines_in_minute++;
	va_start(arguments, format);
	line = xvasprintf(format, arguments);
	va_end(arguments);
	log_warning("%s", line);
	free(line);
}
