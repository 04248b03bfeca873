/* times.c: the clocks and points in time of times.h, to and from text. */
#include "common/base/times.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"

/* 2^63 nanoseconds end in 2262. */
#define LATEST_S (INT64_MAX / (int64_t)NS_PER_S - 1)

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

struct written_time {
	struct tm tm;
	uint64_t fraction_ns;
	bool has_zone;
};

/* An optional ".25"; returns what follows. */
static const char *read_fraction(const char *text, uint64_t *fraction_ns)
{
	if (text[0] != '.' || !isdigit((uint8_t)text[1]))
		return text;
	text++;
	for (uint64_t digit_ns = NS_PER_S / 10; isdigit((uint8_t)*text); digit_ns /= 10)
		*fraction_ns += (*text++ - '0') * digit_ns;
	return text;
}

/* "57.25" */
static bool read_seconds(const char *text, uint64_t *time_ns)
{
	size_t length = strcspn(text, ".");
	u128 seconds;

	if (!text_to_u128(text, length, &seconds) || seconds > LATEST_S)
		return false;
	*time_ns = seconds * NS_PER_S;
	return !*read_fraction(text + length, time_ns);
}

/* "14:05[:07[.25]][ ][Z|UTC|+01:00]", to the end of the text. */
static bool read_time_of_day(const char *text, struct written_time *time)
{
	const char *rest = strptime(text, "%H:%M", &time->tm);

	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &time->tm);
	if (!rest)
		return false;
	rest = read_fraction(rest, &time->fraction_ns);
	rest += strspn(rest, " ");
	/* Our own zone's name, as tables print it. */
	tzset();
	time->tm.tm_isdst = -1;
	for (int summer = 1; summer >= 0; summer--)
		if (!strcmp(rest, tzname[summer]))
			time->tm.tm_isdst = summer;
	if (!*rest || time->tm.tm_isdst >= 0) {
		time->has_zone = !strcmp(rest, "UTC");
		time->tm.tm_gmtoff = 0;
		return true;
	}
	time->has_zone = true;
	time->tm.tm_gmtoff = 0;
	if (!strcasecmp(rest, "UTC") || !strcasecmp(rest, "Z"))
		return true;
	rest = strptime(rest, "%z", &time->tm);
	return rest && !*rest;
}

static bool read_date_and_time(const char *text, struct written_time *time)
{
	const char *rest = strptime(text, "%Y-%m-%d", &time->tm);
	struct tm date = time->tm;

	time->tm.tm_isdst = -1;
	/* strptime lets February 30 through. */
	if (!rest || timegm(&date) < 0 || date.tm_mday != time->tm.tm_mday)
		return false;
	return !*rest || (strchr("Tt ", *rest) && read_time_of_day(rest + 1, time));
}

static bool read_day_and_time(const char *text, uint64_t now_ns, struct written_time *time)
{
	static const char *const days[] = { "yesterday", "today", "tomorrow" };
	time_t now_s = now_ns / NS_PER_S;

	localtime_r(&now_s, &time->tm);
	time->tm.tm_hour = time->tm.tm_min = time->tm.tm_sec = 0;
	time->tm.tm_isdst = -1;
	for (int i = 0; i < (int)ARRAY_SIZE(days); i++) {
		if (!strncasecmp(text, days[i], strlen(days[i]))) {
			time->tm.tm_mday += i - 1;
			text += strlen(days[i]);
			return !*text || read_time_of_day(text, time);
		}
	}
	return read_time_of_day(text, time);
}

static bool to_wall_ns(struct written_time *time, uint64_t *time_ns)
{
	long offset_s = time->tm.tm_gmtoff;
	time_t seconds;

	seconds = time->has_zone ? timegm(&time->tm) - offset_s : mktime(&time->tm);
	*time_ns = seconds * NS_PER_S + time->fraction_ns;
	return seconds >= 0 && seconds <= LATEST_S;
}

int time_parse_rfc3339(const char *text, uint64_t *time_ns, struct error *err)
{
	struct written_time time = { 0 };

	if (read_date_and_time(text, &time) && time.has_zone && to_wall_ns(&time, time_ns))
		return 0;
	return error_set(err, -EUSAGE,
			 "'%s' is not an RFC 3339 time from 1970 to 2261; write it with its zone, as in "
			 "2026-01-01T14:05:00Z",
			 text);
}

static int parse_ago(const char *text, struct instant *instant, struct error *err)
{
	size_t length = strlen(text);
	char duration[64];

	if (length > 4 && !strcmp(text + length - 4, " ago"))
		length -= 4;
	snprintf(duration, sizeof(duration), "%.*s", (int)length, text);
	/* Whoever gives a bare number here means seconds on a clock, not nanoseconds ago. */
	if (!duration[strspn(duration, "-0123456789. ")])
		return error_set(
			err, -EUSAGE,
			"'%s' has no unit; write 15m for that long ago, or @SECONDS for a time on the clock",
			text);
	instant->kind = INSTANT_AGO;
	return duration_parse(duration + (*duration == '-'), &instant->ns, err);
}

int instant_parse(const char *text, uint64_t now_ns, struct instant *instant, struct error *err)
{
	struct written_time dated = { 0 }, undated = { 0 };
	const char *number = text + (*text == '-');

	*instant = (struct instant){ .kind = INSTANT_AT };
	if (!strcasecmp(text, "now")) {
		instant->kind = INSTANT_AGO;
		return 0;
	}
	if (*text == '@' && read_seconds(text + 1, &instant->ns))
		return 0;
	if (read_date_and_time(text, &dated) && to_wall_ns(&dated, &instant->ns))
		return 0;
	if (read_day_and_time(text, now_ns, &undated) && to_wall_ns(&undated, &instant->ns))
		return 0;
	if (isdigit((uint8_t)*number) && !strpbrk(number, ":-/"))
		return parse_ago(text, instant, err);
	return error_set(err, -EUSAGE,
			 "'%s' is not a time from 1970 to 2261; write 15m (that long ago), now, 14:05, "
			 "'yesterday 14:05', '2026-01-01 14:05', 2026-01-01T14:05:00Z or @SECONDS",
			 text);
}

uint64_t instant_resolve(struct instant instant, uint64_t now_ns, uint64_t if_unset_ns)
{
	if (instant.kind == INSTANT_UNSET)
		return if_unset_ns;
	return instant.kind == INSTANT_AT ? instant.ns : now_ns - MIN(instant.ns, now_ns);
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

static _Thread_local struct {
	long utc_offset_s;
	const char *name;
} client_zone;

void time_use_zone(long utc_offset_s, const char *name)
{
	client_zone.utc_offset_s = name ? utc_offset_s : 0;
	client_zone.name = name;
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
