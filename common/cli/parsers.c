/* parsers.c: the option_parsers of options.h for plain types. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/suggest.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/cli/options.h"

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

int option_bytes(void *field, const char *text, struct arena *arena, struct error *err)
{
	static const char *const units[] = { "",    "B", "B",  "K",   "KB", "KiB", "M",	 "MB",
					     "MiB", "G", "GB", "GiB", "T",  "TB",  "TiB" };
	double size;
	const char *unit = read_number(text, &size);

	for (size_t i = 0; unit && i < ARRAY_SIZE(units); i++) {
		double size_bytes = ldexp(size, 10 * (int)(i / 3));

		if (!strcasecmp(unit, units[i]) && size_bytes >= 1 && size_bytes < 0x1p63) {
			*(uint64_t *)field = size_bytes;
			return 0;
		}
	}
	return error_set(err, -EUSAGE,
			 "'%s' is not a size; write a number and a unit (K, M, G, T), as in 256M", text);
}

int option_duration(void *field, const char *text, struct arena *arena, struct error *err)
{
	return duration_parse(text, field, err);
}

int option_instant(void *field, const char *text, struct arena *arena, struct error *err)
{
	return instant_parse(text, clock_ns(CLOCK_REALTIME), field, err);
}

int option_unknown(const char *noun, const char *text, const struct strings *names, struct error *err)
{
	const char *meant = suggest_word(text, names);

	if (meant)
		return error_set(err, -EUSAGE, "unknown %s '%.100s'; the nearest is '%s'", noun, text, meant);
	return error_set(err, -EUSAGE, "unknown %s '%.100s'; --help lists the options", noun, text);
}

int option_choose(const char *noun, const char *text, const struct strings *names, struct error *err)
{
	struct arena arena = { 0 };
	const char *meant;

	for (size_t i = 0; i < names->count; i++)
		if (!strcasecmp(text, names->items[i]))
			return i;
	meant = suggest_word(text, names);
	error_format(err, "unknown %s '%.100s'%s; choose from %s", noun, text,
		     meant ? arena_printf(&arena, "; the nearest is '%s'", meant) : "",
		     text_join(&arena, names, ", "));
	arena_release(&arena);
	return -EUSAGE;
}
