/* instants.c: reads the points in time of times.h, and finds the day of those that name none. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/times.h"

/* 2^63 nanoseconds end in 2262. */
#define LATEST_S (INT64_MAX / (int64_t)NS_PER_S - 1)
#define S_PER_DAY INT64_C(86400)
#define DAYS_PER_WEEK 7

static int64_t local_offset_s(time_t seconds)
{
	return time_utc_offset_s(MIN(MAX(seconds, 0), LATEST_S) * NS_PER_S);
}

/* Here, a day is a number of days since 1970-01-01, on the calendar of the time's zone. */
static int64_t day_at(const struct time_of_day *time, uint64_t time_ns)
{
	int64_t seconds = time_ns / NS_PER_S;

	return (seconds + (time->has_zone ? time->utc_offset_s : local_offset_s(seconds))) / S_PER_DAY;
}

/*
 * When the clock shows `time` on `day`. Where clocks go back it shows it twice, and `later` chooses. Where
 * they skip it, both are as long after the jump as the time is. mktime would choose by its earlier calls.
 */
static int64_t seconds_on(int64_t day, const struct time_of_day *time, bool later)
{
	int64_t shown_s = day * S_PER_DAY + (int64_t)(time->ns / NS_PER_S), before_s, after_s;
	bool fits_before, fits_after;

	if (time->has_zone)
		return shown_s - time->utc_offset_s;
	before_s = local_offset_s(shown_s - S_PER_DAY);
	after_s = local_offset_s(shown_s + S_PER_DAY);
	fits_before = local_offset_s(shown_s - before_s) == before_s;
	fits_after = local_offset_s(shown_s - after_s) == after_s;
	return shown_s - (fits_after && (later || !fits_before) ? after_s : before_s);
}

static uint64_t ns_on(int64_t day, const struct time_of_day *time, bool later)
{
	int64_t seconds = seconds_on(day, time, later);

	return seconds < 0 ? 0 : MIN(seconds, LATEST_S) * NS_PER_S + time->ns % NS_PER_S;
}

/* An optional ".25"; returns what follows. */
static const char *read_fraction(const char *text, uint64_t *time_ns)
{
	if (text[0] != '.' || !isdigit((uint8_t)text[1]))
		return text;
	text++;
	for (uint64_t digit_ns = NS_PER_S / 10; isdigit((uint8_t)*text); digit_ns /= 10)
		*time_ns += (*text++ - '0') * digit_ns;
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

/* Steps over `word` in any case, and the spaces after it, unless more letters follow. */
static bool take_word(const char **at, const char *word)
{
	size_t length = strlen(word);

	if (strncasecmp(*at, word, length) || isalpha((uint8_t)(*at)[length]))
		return false;
	*at += length + strspn(*at + length, ", ");
	return true;
}

/* Steps over what strptime reads, and the spaces after it. */
static bool take_format(const char **at, const char *format, struct tm *tm)
{
	struct tm read = *tm;
	const char *rest = strptime(*at, format, &read);

	if (!rest)
		return false;
	*tm = read;
	*at = rest + strspn(rest, " ");
	return true;
}

/* What the parts of a text have said. */
struct written {
	struct time_of_day time;
	bool has_time, has_date, is_last;
	/* A name of the local zone, such as CEST. It tells the two halves of a repeated hour apart. */
	const char *zone_name;
	int64_t day; /* since 1970 if `has_date`, else from today */
	bool has_day;
	int weekday; /* 1 for Sunday; 0 if none */
};

static void take_zone(const char **at, struct written *written)
{
	struct tm tm = { 0 };

	if (take_word(at, "UTC") || take_word(at, "GMT") || take_word(at, "Z") ||
	    ((**at == '+' || **at == '-') && take_format(at, "%z", &tm))) {
		written->time.has_zone = true;
		written->time.utc_offset_s = tm.tm_gmtoff;
	}
	for (int i = 0; i < 2 && !written->time.has_zone && !written->zone_name; i++)
		if (take_word(at, tzname[i]))
			written->zone_name = tzname[i];
}

/* "14:05[:07[.25]]", "2:05pm", "2 PM", "noon" or "midnight", and then perhaps a zone. */
static bool take_time(const char **at, struct written *written)
{
	const char *rest = *at;
	struct tm tm = { 0 };
	uint64_t fraction_ns = 0;

	if (take_word(&rest, "noon")) {
		tm.tm_hour = 12;
	} else if (!take_word(&rest, "midnight")) {
		bool has_minutes = take_format(&rest, "%H:%M:%S", &tm) || take_format(&rest, "%H:%M", &tm),
		     pm;

		if (!has_minutes && !take_format(&rest, "%H", &tm))
			return false;
		rest = read_fraction(rest, &fraction_ns);
		rest += strspn(rest, " ");
		pm = take_word(&rest, "pm");
		if (pm || take_word(&rest, "am")) {
			if (tm.tm_hour < 1 || tm.tm_hour > 12)
				return false;
			tm.tm_hour = tm.tm_hour % 12 + 12 * pm;
		} else if (!has_minutes) {
			return false;
		}
	}
	written->time.ns = (tm.tm_hour * 3600 + tm.tm_min * 60 + tm.tm_sec) * NS_PER_S + fraction_ns;
	take_zone(&rest, written);
	*at = rest;
	return true;
}

/* "2026-01-01", with the T of RFC 3339 if a time follows. */
static bool take_date(const char **at, struct written *written)
{
	const char *rest = *at;
	struct tm tm = { 0 };
	int day_of_month;

	if (!take_format(&rest, "%Y-%m-%d", &tm) && !take_format(&rest, "%Y/%m/%d", &tm))
		return false;
	day_of_month = tm.tm_mday;
	written->day = timegm(&tm) / S_PER_DAY;
	/* strptime lets February 30 through, and the year 26. */
	if (tm.tm_mday != day_of_month || tm.tm_year < 70 || (isdigit((uint8_t)*rest) && rest[-1] != ' '))
		return false;
	*at = rest + (toupper((uint8_t)*rest) == 'T' && isdigit((uint8_t)rest[1]));
	return written->has_date = true;
}

static bool take_day(const char **at, struct written *written)
{
	static const char *const days[] = { "yesterday", "today", "tomorrow" };

	for (int i = 0; i < (int)ARRAY_SIZE(days); i++) {
		if (take_word(at, days[i])) {
			written->day = i - 1;
			return true;
		}
	}
	return take_date(at, written);
}

/* "tuesday", "Tue" or "last tuesday". */
static bool take_weekday(const char **at, struct written *written)
{
	static const char *const names[DAYS_PER_WEEK] = { "sunday",   "monday", "tuesday", "wednesday",
							  "thursday", "friday", "saturday" };
	const char *rest = *at;
	bool is_last = take_word(&rest, "last");
	size_t length = 0;

	while (isalpha((uint8_t)rest[length]))
		length++;
	for (int i = 0; length >= 3 && i < DAYS_PER_WEEK; i++) {
		if (!strncasecmp(rest, names[i], length)) {
			written->weekday = i + 1;
			written->is_last = is_last;
			*at = rest + length + strspn(rest + length, ", ");
			return true;
		}
	}
	return false;
}

/* A weekday, a day and a time, each at most once and in any order. */
static bool read_written(const char *text, struct written *written)
{
	do {
		if (!written->has_day && take_day(&text, written))
			written->has_day = true;
		else if (!written->has_time && take_time(&text, written))
			written->has_time = true;
		else if ((written->weekday || !take_weekday(&text, written)) &&
			 (written->has_time || !take_word(&text, "at") || !*text))
			return false;
	} while (*text);
	return true;
}

/* The days since the last such weekday: 0 if `day` is one. 1970 began on a Thursday. */
static int days_since(int weekday, int64_t day)
{
	return ((day + 4 - (weekday - 1)) % DAYS_PER_WEEK + DAYS_PER_WEEK) % DAYS_PER_WEEK;
}

/* Turns the name of our own zone into the offset that it has around `day`, in either season. */
static void find_named_zone(struct written *written, int64_t day)
{
	for (int step = 0; step < 27 && !written->time.has_zone; step++) {
		/* That day, then ever further before and after it, to half a year. */
		time_t seconds = (day + (step % 2 ? -7 : 7) * (step + step % 2)) * S_PER_DAY;
		struct tm tm;

		if (localtime_r(&seconds, &tm) && !strcmp(tm.tm_zone, written->zone_name)) {
			written->time.has_zone = true;
			written->time.utc_offset_s = tm.tm_gmtoff;
		}
	}
}

static bool to_instant(struct written *written, uint64_t now_ns, struct instant *instant)
{
	const struct time_of_day local = { 0 };
	int64_t day = written->day + (written->has_date ? 0 : day_at(&local, now_ns)), seconds;
	int back = written->weekday ? days_since(written->weekday, day) : 0;

	/* journalctl prints "Tue 2026-01-06 14:05:00 CET". */
	if (written->has_day && (back || written->is_last))
		return false;
	day -= written->is_last && !back ? DAYS_PER_WEEK : back;
	if (written->zone_name)
		find_named_zone(written, day);
	seconds = seconds_on(day, &written->time, false);
	*instant = (struct instant){ INSTANT_AT, ns_on(day, &written->time, false), .time = written->time };
	if (!written->has_day && !written->is_last)
		instant->repeats = written->weekday ? REPEATS_WEEKLY : REPEATS_DAILY;
	return seconds >= 0 && seconds <= LATEST_S;
}

int time_parse_rfc3339(const char *text, uint64_t *time_ns, struct error *err)
{
	struct written written = { 0 };
	struct instant instant;

	if (read_written(text, &written) && written.has_date && written.time.has_zone &&
	    to_instant(&written, 0, &instant)) {
		*time_ns = instant.ns;
		return 0;
	}
	return error_set(err, -EUSAGE,
			 "'%s' is not an RFC 3339 time from 1970 to 2261; write it with its zone, as in "
			 "2026-01-01T14:05:00Z",
			 text);
}

/* "15m" or "15 minutes ago", without a sign. */
static int parse_ago(const char *text, struct instant *instant, struct error *err)
{
	size_t length = strlen(text);
	struct arena arena = { 0 };
	int ret;

	if (length > 4 && !strcasecmp(text + length - 4, " ago"))
		length -= 4;
	/* Whoever gives a bare number here means seconds on a clock, not nanoseconds ago. */
	if (strspn(text, "0123456789. ") >= length)
		return error_set(
			err, -EUSAGE,
			"'%s' has no unit; write 15m for that long ago, or @SECONDS for a time on the clock",
			text);
	instant->kind = INSTANT_AGO;
	ret = duration_parse(arena_strndup(&arena, text, length), &instant->ns, err);
	arena_release(&arena);
	return ret;
}

int instant_parse(const char *text, uint64_t now_ns, struct instant *instant, struct error *err)
{
	struct written written = { 0 };
	const char *number = text += strspn(text, " ");

	tzset();
	*instant = (struct instant){ .kind = INSTANT_AT };
	/* Grafana writes "now-15m", and journalctl "-15m". */
	if (take_word(&number, "now") && !*number) {
		instant->kind = INSTANT_AGO;
		return 0;
	}
	if (*text == '@' && read_seconds(text + 1, &instant->ns)) {
		instant->time.has_zone = true;
		return 0;
	}
	if (read_written(text, &written) && to_instant(&written, now_ns, instant))
		return 0;
	number = *number == '-' ? number + 1 + strspn(number + 1, " ") : text;
	if (isdigit((uint8_t)*number) && !strpbrk(number, ":-/"))
		return parse_ago(number, instant, err);
	return error_set(err, -EUSAGE,
			 "'%s' is not a time from 1970 to 2261; write 15m (that long ago), now, 14:05, "
			 "'yesterday 14:05', 'tuesday 14:05', '2026-01-01 14:05', 2026-01-01T14:05:00Z or "
			 "@SECONDS",
			 text);
}

uint64_t instant_resolve(struct instant instant, uint64_t now_ns, uint64_t if_unset_ns)
{
	if (instant.kind == INSTANT_UNSET)
		return if_unset_ns;
	return instant.kind == INSTANT_AT ? instant.ns : now_ns - MIN(instant.ns, now_ns);
}

/* The last time up to `time_ns`, and the first after it, that a repeating instant comes round. */
static void find_neighbours(struct instant instant, uint64_t time_ns, uint64_t *last_ns, uint64_t *next_ns)
{
	int64_t step = instant.repeats == REPEATS_WEEKLY ? DAYS_PER_WEEK : 1;
	int64_t day = day_at(&instant.time, time_ns);

	day -= (day - day_at(&instant.time, instant.ns)) % step;
	*last_ns = 0;
	*next_ns = INT64_MAX;
	for (int64_t other = day - 2 * step; other <= day + 2 * step; other += step) {
		for (int later = 0; later < 2; later++) {
			uint64_t other_ns = ns_on(other, &instant.time, later);

			if (other_ns <= time_ns)
				*last_ns = MAX(*last_ns, other_ns);
			else
				*next_ns = MIN(*next_ns, other_ns);
		}
	}
}

struct instant instant_as_since(struct instant since, uint64_t now_ns)
{
	uint64_t next_ns;

	if (since.repeats && since.ns > now_ns)
		find_neighbours(since, now_ns, &since.ns, &next_ns);
	return (struct instant){ since.kind, since.ns };
}

struct instant instant_as_until(struct instant until, struct instant since, uint64_t now_ns)
{
	uint64_t since_ns = instant_resolve(instant_as_since(since, now_ns), now_ns, 0), last_ns;

	/* "--since 30d --until tuesday" ends on the latest Tuesday, not on the first. */
	if (since.kind && until.repeats && (until.repeats == REPEATS_DAILY || until.ns <= since_ns))
		find_neighbours(until, since_ns, &last_ns, &until.ns);
	return (struct instant){ until.kind, until.ns };
}

struct instant instant_near(struct instant instant, uint64_t time_ns)
{
	uint64_t last_ns, next_ns;

	if (!instant.repeats)
		return instant;
	find_neighbours(instant, time_ns, &last_ns, &next_ns);
	return (struct instant){ INSTANT_AT, time_ns - last_ns <= next_ns - time_ns ? last_ns : next_ns };
}
