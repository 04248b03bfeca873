/* times.c: reads the clocks of times.h, and prints points in time. */
#include "common/base/times.h"

#include <stdio.h>

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static struct time_text format_time(const struct tm *tm, const char *date_format, uint64_t time_ns,
				    const char *zone_format)
{
	struct time_text out;
	size_t used = strftime(out.text, sizeof(out.text), date_format, tm);
	unsigned fraction = time_ns % NS_PER_S;
	int digits = 9;

	if (fraction) {
		for (; fraction % 1000 == 0; fraction /= 1000)
			digits -= 3;
		used += snprintf(out.text + used, sizeof(out.text) - used, ".%0*u", digits, fraction);
	}
	strftime(out.text + used, sizeof(out.text) - used, zone_format, tm);
	return out;
}

struct time_text time_rfc3339(uint64_t time_ns)
{
	time_t seconds = time_ns / NS_PER_S;
	struct tm tm;

	return format_time(gmtime_r(&seconds, &tm), "%FT%T", time_ns, "Z");
}

static _Thread_local struct time_zone client_zone;

void time_use_zone(struct time_zone zone)
{
	client_zone = zone.name ? zone : (struct time_zone){ 0 };
}

struct time_zone time_zone_in_use(void)
{
	return client_zone;
}

long time_utc_offset_s(uint64_t time_ns)
{
	struct tm tm;

	return client_zone.name ? client_zone.utc_offset_s
				: localtime_r(&(time_t){ time_ns / NS_PER_S }, &tm)->tm_gmtoff;
}

struct time_text time_local(uint64_t time_ns)
{
	time_t seconds = (time_t)(time_ns / NS_PER_S) + client_zone.utc_offset_s;
	struct tm tm;

	if (client_zone.name)
		gmtime_r(&seconds, &tm)->tm_zone = client_zone.name;
	else
		localtime_r(&seconds, &tm);
	return format_time(&tm, "%F %T", time_ns, " %Z");
}
