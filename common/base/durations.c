/* durations.c: the durations of times.h, to and from text. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/times.h"

#define UNIT_LIST "ns, us, ms, s, m, h, d"

static const struct unit {
	const char *name;
	uint64_t ns;
	const char *other_names[4];
} units[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US, { "\u00b5s", "\u03bcs" } },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_S, { "sec", "second", "seconds" } },
	{ "m", NS_PER_MINUTE, { "min", "minute", "minutes" } },
	{ "h", NS_PER_HOUR, { "hour", "hours" } },
	{ "d", NS_PER_DAY, { "day", "days" } },
};

static bool is_word(const char *text, size_t length, const char *word)
{
	return word && strlen(word) == length && !memcmp(text, word, length);
}

static uint64_t unit_ns(const char *text, size_t length)
{
	for (const struct unit *unit = units; unit < units + ARRAY_SIZE(units); unit++) {
		if (is_word(text, length, unit->name))
			return unit->ns;
		for (size_t i = 0; i < ARRAY_SIZE(unit->other_names); i++)
			if (is_word(text, length, unit->other_names[i]))
				return unit->ns;
	}
	return 0;
}

/* Reads "12" or "1.5" as digits over a power of ten, which stop growing once they are absurd. */
static bool read_number(const char **at, u128 *digits, u128 *divisor)
{
	const u128 absurd = (u128)1 << 72;
	const char *start = *at;

	for (*digits = 0, *divisor = 1; isdigit((uint8_t)(*at)[0]); ++*at)
		*digits = MIN(*digits * 10 + (**at - '0'), absurd);
	if (**at == '.' && isdigit((uint8_t)(*at)[1])) {
		for (++*at; isdigit((uint8_t)(*at)[0]); ++*at) {
			if (*digits < absurd && *divisor < absurd) {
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
			return error_set(err, -EUSAGE,
					 "unknown unit '%.*s' in '%s'; the units are " UNIT_LIST, (int)length,
					 at, text);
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
	snprintf(out.text, sizeof(out.text), "%.*f%s",
		 unit == units || size >= 99.95 ? 0
		 : size >= 9.995		? 1
						: 2,
		 duration_ns / unit->ns, unit->name);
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
