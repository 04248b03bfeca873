/* parsers.c: the option_parsers of options.h for plain types. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/suggest.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/cli/options.h"

#define LEAST_BARE_BYTES (1024 * 1024)

int option_flag(void *field, const char *text, struct arena *arena, struct error *err)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };
	int chosen = *text ? OPTION_CHOOSE("value", text, words, err) : 1;

	if (chosen < 0)
		return chosen;
	*(bool *)field = chosen % 2;
	return 0;
}

int option_text(void *field, const char *text, struct arena *arena, struct error *err)
{
	if (!*text)
		return error_set(err, -EUSAGE, "the value is empty");
	*(const char **)field = text;
	return 0;
}

int option_each(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_text(&text, text, arena, err);

	if (ret == 0)
		strings_add(field, text, arena);
	return ret;
}

int option_list(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct strings *list = field;
	size_t before = list->count;
	char *rest = arena_strdup(arena, text);

	for (char *item; (item = strtok_r(rest, ", \t", &rest));)
		strings_add(list, item, arena);
	return list->count > before ? 0 : error_set(err, -EUSAGE, "the list is empty");
}

int option_count(void *field, const char *text, struct arena *arena, struct error *err)
{
	u128 count;

	if (!text_to_u128(text, strlen(text), &count) || !count || count > INT64_MAX)
		return error_set(err, -EUSAGE, "'%s' is not a whole number from 1 up", text);
	*(uint64_t *)field = count;
	return 0;
}

/* Returns what follows the number and its spaces, or NULL. */
static const char *read_number(const char *text, double *number)
{
	char *rest;

	*number = strtod(text, &rest);
	return rest != text && isfinite(*number) && *number >= 0 ? rest + strspn(rest, " ") : NULL;
}

int option_number(void *field, const char *text, struct arena *arena, struct error *err)
{
	const char *rest = read_number(text, field);

	return rest && !*rest ? 0
			      : error_set(err, -EUSAGE, "'%s' is not a number from 0 up, such as 1.5", text);
}

int option_percent(void *field, const char *text, struct arena *arena, struct error *err)
{
	double *percent = field;
	const char *rest = read_number(text, percent);

	if (!rest || (*rest && strcmp(rest, "%")))
		return error_set(err, -EUSAGE, "'%s' is not a percentage, such as 20%%", text);
	if (!*rest && *percent > 0 && *percent < 1)
		return error_set(err, -EUSAGE, "'%s' could mean %g%% or %g%%; write the percent sign", text,
				 *percent, 100 * *percent);
	*percent /= 100;
	return 0;
}

static bool is_bare_number(const char *text)
{
	return !text[strspn(text, "0123456789. ")];
}

int option_bytes(void *field, const char *text, struct arena *arena, struct error *err)
{
	static const char prefixes[] = "KMGT";
	double size;
	const char *unit = read_number(text, &size);
	const char *prefix = unit && *unit ? strchr(prefixes, toupper((uint8_t)*unit)) : NULL;

	if (unit && !*unit && size > 0 && size < LEAST_BARE_BYTES)
		return error_set(err, -EUSAGE,
				 "'%s' has no unit, and cannot mean bytes; write one, as in %sM or %sG", text,
				 text, text);
	if (prefix) {
		size = ldexp(size, 10 * (int)(prefix - prefixes + 1));
		unit += 1 + (tolower((uint8_t)unit[1]) == 'i');
	}
	if (!unit || (*unit && strcasecmp(unit, "B")) || size < 1 || size >= 0x1p63)
		return error_set(err, -EUSAGE,
				 "'%s' is not a size; write a number and a unit (K, M, G, T), as in 256M",
				 text);
	*(uint64_t *)field = size;
	return 0;
}

int option_disk_size(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_bytes(field, text, arena, err);

	if (ret == 0 && *(uint64_t *)field < LEAST_BARE_BYTES)
		return error_set(err, -EUSAGE, "no store fits in '%s'; write a size such as 500M or 20G",
				 text);
	return ret;
}

/* A bare number is nanoseconds, but one below `least_bare_ns` is taken for a slip, and gets two examples. */
static int read_duration(uint64_t *duration_ns, const char *text, uint64_t least_bare_ns, const char *unit,
			 const char *other_unit, struct error *err)
{
	double number;

	if (is_bare_number(text) && read_number(text, &number) && number > 0 && number < least_bare_ns)
		return error_set(
			err, -EUSAGE,
			"'%s' has no unit, and %sns is too short to be meant; write one, as in %s%s or %s%s",
			text, text, text, unit, text, other_unit);
	return duration_parse(text, duration_ns, err);
}

int option_duration(void *field, const char *text, struct arena *arena, struct error *err)
{
	return read_duration(field, text, NS_PER_MS, "s", "m", err);
}

int option_latency(void *field, const char *text, struct arena *arena, struct error *err)
{
	/* A threshold of 1 is how scripts ask for every exit. */
	return read_duration(field, text, strcmp(text, "1") ? NS_PER_US : 1, "us", "ms", err);
}

/*
 * Other stores take a bare number of seconds or milliseconds, and 0 or -1 for "no limit". Nine years of
 * milliseconds, read as nanoseconds, are still under five minutes, so all such numbers are refused.
 */
int option_retention(void *field, const char *text, struct arena *arena, struct error *err)
{
	char *unit;

	if (strtod(text, &unit) <= 0 && unit != text && !strpbrk(unit, "123456789"))
		return error_set(err, -EUSAGE, "'%s' would keep nothing; to keep data for good, write 100y",
				 text);
	return read_duration(field, text, 5 * NS_PER_MINUTE, "h", "d", err);
}

int option_instant(void *field, const char *text, struct arena *arena, struct error *err)
{
	return instant_parse(text, clock_ns(CLOCK_REALTIME), field, err);
}

int option_refuse(const char *noun, const char *text, const struct strings *names, const char *remedy,
		  struct error *err)
{
	const char *meant = suggest_word(text, names);
	struct arena arena = { 0 };
	struct strings shown = { 0 };

	for (size_t i = 0; i < names->count; i++)
		if (*names->items[i])
			strings_add(&shown, names->items[i], &arena);
	error_format(err, "unknown %s '%.100s'%s; %s", noun, text,
		     meant ? arena_printf(&arena, "; the nearest is '%s'", meant) : "",
		     remedy ?: arena_printf(&arena, "choose from %s", text_join(&arena, &shown, ", ")));
	arena_release(&arena);
	return -EUSAGE;
}

int option_choose(const char *noun, const char *text, const struct strings *names, struct error *err)
{
	for (size_t i = 0; i < names->count; i++)
		if (!strcasecmp(text, names->items[i]))
			return i;
	return option_refuse(noun, text, names, NULL, err);
}
