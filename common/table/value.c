/* value.c: the values of table.h: their order, and how people see them. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/decimals.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/table/table.h"

struct value value_text(const char *text)
{
	return text && *text ? (struct value){ .type = VALUE_TEXT, .text = text } : value_absent();
}

struct value value_unless_nan(double number)
{
	return isnan(number) ? value_absent() : value_real(number);
}

int value_compare(struct value a, struct value b)
{
	if (a.type != b.type)
		return COMPARE(a.type, b.type);
	switch (a.type) {
	case VALUE_TEXT:
		return strcmp(a.text, b.text);
	case VALUE_INTEGER:
		return COMPARE(a.integer, b.integer);
	case VALUE_REAL:
		return COMPARE(a.real, b.real);
	case VALUE_FLAG:
		return COMPARE(a.flag, b.flag);
	default:
		return 0;
	}
}

static const char *labels_text(const struct labels *labels, struct arena *arena)
{
	struct strings pairs = { 0 };

	for (size_t i = 0; i < labels->count; i++)
		strings_add(&pairs,
			    arena_printf(arena, "%s=%s", labels->items[i].key, labels->items[i].value),
			    arena);
	return text_join(arena, &pairs, ", ");
}

static const char *bytes_text(double size, struct arena *arena)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;

	for (; size >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		size /= 1024;
	return arena_printf(arena, "%.*f%s", unit > 0, size, units[unit]);
}

static const char *with_decimals(double number, unsigned decimals, const char *suffix, struct arena *arena)
{
	char text[DECIMALS_BYTES];

	return arena_strndup(arena, text, decimals_print(text, sizeof(text), number, decimals, suffix));
}

static const char *number_text(struct value value, enum unit unit, bool ns, struct arena *arena)
{
	double number = value.type == VALUE_REAL ? value.real : (double)value.integer;
	char digits[TEXT_U128_BYTES];

	switch (unit) {
	case UNIT_AMOUNT:
		return arena_printf(arena, fabs(number) >= 100 ? "%.0f" : "%.3g", number);
	case UNIT_PERCENT:
		return with_decimals(number, 2, "%", arena);
	case UNIT_CHANGE:
		return arena_printf(arena, "%+.1f%%", fabs(number) < 0.05 ? 0 : number);
	case UNIT_BYTES:
		return bytes_text(number, arena);
	case UNIT_TIME:
		return arena_strdup(arena, time_local(value.integer).text);
	case UNIT_CLOCK:
		return arena_printf(arena, "%" PRIu64 ".%0*" PRIu64, (uint64_t)value.integer / NS_PER_S,
				    ns ? 9 : 6, (uint64_t)value.integer % NS_PER_S / (ns ? 1 : NS_PER_US));
	default:
		if (unit == UNIT_DURATION && !ns)
			return arena_strdup(arena, duration_scaled(number).text);
		return value.type == VALUE_REAL ? with_decimals(number, 0, "", arena)
						: arena_strdup(arena, text_from_u128(digits, value.integer));
	}
}

const char *value_for_people(struct value value, enum unit unit, bool ns, struct arena *arena)
{
	switch (value.type) {
	case VALUE_ABSENT:
		return "-";
	case VALUE_TEXT:
		return text_printable(arena, value.text);
	case VALUE_FLAG:
		return value.flag ? "yes" : "no";
	case VALUE_LABELS:
		return value.labels->count ? text_printable(arena, labels_text(value.labels, arena)) : "-";
	default:
		return value.type == VALUE_REAL && !isfinite(value.real)
			       ? "-"
			       : number_text(value, unit, ns, arena);
	}
}
