/* durations.c: the durations of times.h, to and from text. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/decimals.h"
#include "common/base/times.h"

#define UNIT_LIST "ns, us, ms, s, m, h, d, w, y"

/* Those that are printed. */
static const struct unit {
	const char *name;
	uint64_t ns;
} units[] = {
	{ "ns", 1 },	     { "us", NS_PER_US },    { "ms", NS_PER_MS },
	{ "s", NS_PER_S },   { "m", NS_PER_MINUTE }, { "h", NS_PER_HOUR },
	{ "d", NS_PER_DAY },
};

/* Those that are only read. A name of two letters or more may have an s after it. A year is 365 days. */
static const struct unit other_units[] = {
	{ "nsec", 1 },
	{ "nanosecond", 1 },
	{ "\u00b5s", NS_PER_US },
	{ "\u03bcs", NS_PER_US },
	{ "usec", NS_PER_US },
	{ "microsecond", NS_PER_US },
	{ "msec", NS_PER_MS },
	{ "millisecond", NS_PER_MS },
	{ "sec", NS_PER_S },
	{ "second", NS_PER_S },
	{ "min", NS_PER_MINUTE },
	{ "minute", NS_PER_MINUTE },
	{ "hr", NS_PER_HOUR },
	{ "hour", NS_PER_HOUR },
	{ "day", NS_PER_DAY },
	{ "w", 7 * NS_PER_DAY },
	{ "wk", 7 * NS_PER_DAY },
	{ "week", 7 * NS_PER_DAY },
	{ "y", 365 * NS_PER_DAY },
	{ "yr", 365 * NS_PER_DAY },
	{ "year", 365 * NS_PER_DAY },
};

static bool is_word(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && !strncasecmp(text, word, length);
}

/* In any case; but "M" is a month to systemd and Grafana. Returns 0 if there is no such unit. */
static uint64_t unit_ns(const char *text, size_t length)
{
	bool is_plural = length > 2 && tolower((uint8_t)text[length - 1]) == 's';

	if (length == 1 && *text == 'M')
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (is_word(text, length, units[i].name))
			return units[i].ns;
	for (size_t i = 0; i < ARRAY_SIZE(other_units); i++)
		if (is_word(text, length, other_units[i].name) ||
		    is_word(text, length - is_plural, other_units[i].name))
			return other_units[i].ns;
	return 0;
}

static int refuse_unit(const char *text, const char *unit, size_t length, struct error *err)
{
	if (!length)
		return error_set(err, -EUSAGE, "the last number of '%s' has no unit; write one, as in 1h30m",
				 text);
	if ((length == 1 && *unit == 'M') || !strncasecmp(unit, "mo", 2))
		return error_set(
			err, -EUSAGE,
			"months differ in length, so '%s' is not a duration; write days, as in 30d, or m "
			"for minutes",
			text);
	return error_set(err, -EUSAGE, "unknown unit '%.*s' in '%s'; the units are " UNIT_LIST, (int)length,
			 unit, text);
}

/* Reads "1.5" as the fraction 15 / 10. Both parts stay below 2^72, so that no product overflows. */
static bool read_number(const char **at, u128 *digits, u128 *divisor)
{
	const u128 ceiling = (u128)1 << 68; /* a last digit may take them to ten times this */
	const char *start = *at;

	for (*digits = 0, *divisor = 1; isdigit((uint8_t)(*at)[0]); ++*at)
		*digits = MIN(*digits * 10 + (**at - '0'), ceiling);
	if (**at == '.' && isdigit((uint8_t)(*at)[1])) {
		for (++*at; isdigit((uint8_t)(*at)[0]); ++*at) {
			if (*digits < ceiling && *divisor < ceiling) {
				*digits = *digits * 10 + (**at - '0');
				*divisor *= 10;
			}
		}
	}
	return *at != start;
}

int duration_parse(const char *text, uint64_t *duration_ns, struct error *err)
{
	const char *at = text + strspn(text, " ");
	u128 sum_ns = 0;
	bool first = true;

	do {
		u128 digits, divisor;
		uint64_t scale_ns;
		size_t length;

		if (!read_number(&at, &digits, &divisor))
			return error_set(err, -EUSAGE,
					 "'%s' is not a duration; write a number and a unit (" UNIT_LIST
					 "), as in 10s",
					 text);
		at += strspn(at, " ");
		length = strcspn(at, " 0123456789");
		scale_ns = first && !*at ? 1 : unit_ns(at, length);
		if (!scale_ns)
			return refuse_unit(text, at, length, err);
		sum_ns += digits * scale_ns / divisor;
		if (sum_ns > INT64_MAX)
			return error_set(err, -EUSAGE, "'%s' is too long; the limit is 292 years", text);
		at += length + strspn(at + length, " ");
		first = false;
	} while (*at);
	if (!sum_ns)
		return error_set(err, -EUSAGE, "'%s' is no time at all; give 1ns or more", text);
	*duration_ns = sum_ns;
	return 0;
}

struct time_text duration_scaled(double duration_ns)
{
	const struct unit *unit = units;
	struct time_text out;
	double size;

	/* Seconds stay seconds up to 999, which compare more easily than minutes. */
	while (unit + 1 < units + ARRAY_SIZE(units) &&
	       fabs(duration_ns) / unit->ns >= (unit->ns <= NS_PER_S ? 999.5 : 99.95))
		unit++;
	size = fabs(duration_ns) / unit->ns;
	decimals_print(out.text, sizeof(out.text), duration_ns / unit->ns,
		       unit == units ? 0 : (size < 99.95) + (size < 9.995), unit->name);
	return out;
}

struct time_text duration_exact(uint64_t duration_ns)
{
	const struct unit *unit = &units[ARRAY_SIZE(units) - 1];
	struct time_text out = { "0s" };

	while (duration_ns % unit->ns)
		unit--;
	if (duration_ns)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", duration_ns / unit->ns, unit->name);
	return out;
}

struct time_text duration_of_window(uint64_t duration_ns)
{
	struct time_text out = { "" };
	size_t used = 0;

	if (!duration_ns || duration_ns % NS_PER_S)
		return duration_scaled(duration_ns);
	for (const struct unit *unit = &units[ARRAY_SIZE(units) - 1]; duration_ns; unit--) {
		if (duration_ns >= unit->ns)
			used += snprintf(out.text + used, sizeof(out.text) - used, "%" PRIu64 "%s",
					 duration_ns / unit->ns, unit->name);
		duration_ns %= unit->ns;
	}
	return out;
}
