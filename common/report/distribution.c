/* distribution.c: joins buckets until they fit, and draws a bar for each. */
#include "common/report/distribution.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/table/table.h"

static uint64_t count_between(const struct stats *stats, unsigned first, unsigned end)
{
	uint64_t count = 0;

	end = MIN(end, (unsigned)stats->first_bucket + stats->bucket_count);
	for (unsigned bucket = MAX(first, stats->first_bucket); bucket < end; bucket++)
		count += stats_count(stats, bucket - stats->first_bucket);
	return count;
}

/* In eighths of a column, and never invisible: the rare slow exits are what people look for. */
static const char *bar(uint64_t count, uint64_t largest, int width, struct arena *arena)
{
	static const char *const blocks[] = { "",	"\u258f", "\u258e", "\u258d", "\u258c",
					      "\u258b", "\u258a", "\u2589", "\u2588" };
	int eighths = count ? (int)ceil(8.0 * MAX(width, 1) * count / largest) : 0;
	char *text = arena_zero(arena, 3 * (eighths / 8 + 1) + 3), *end = stpcpy(text, count ? "  " : "");

	for (; eighths > 0; eighths -= 8)
		end = stpcpy(end, blocks[MIN(eighths, 8)]);
	return text;
}

struct strings distribution_lines(const struct stats *stats, unsigned max_lines, unsigned width, bool ns,
				  struct arena *arena)
{
	const struct moments *moments = &stats->moments;
	unsigned first = bucket_of(moments->min_ns), last = bucket_of(moments->max_ns), step = 1;
	int time_width = ns ? snprintf(NULL, 0, "%" PRIu64, moments->max_ns) : 6;
	int count_width = snprintf(NULL, 0, "%" PRIu64, moments->count);
	struct strings lines = { 0 };
	uint64_t largest = 0;

	if (!moments->count || !max_lines)
		return lines;
	while (last / step - first / step >= max_lines)
		step *= 2;
	first -= first % step;
	for (unsigned at = first; at <= last; at += step)
		largest = MAX(largest, count_between(stats, at, at + step));
	for (unsigned at = first; at <= last; at += step) {
		uint64_t count = count_between(stats, at, at + step);
		uint64_t low_ns = MAX(bucket_lowest_ns(at), moments->min_ns);
		uint64_t high_ns = at + step > last ? moments->max_ns : bucket_highest_ns(at + step - 1);
		const char *numbers = arena_printf(
			arena, "%*s - %*s  %*" PRIu64 "  %6.2f%%", time_width,
			value_for_people(value_integer(low_ns), UNIT_DURATION, ns, arena), time_width,
			value_for_people(value_integer(high_ns), UNIT_DURATION, ns, arena), count_width,
			count, 100.0 * count / moments->count);
		int room = (int)width - (int)strlen(numbers) - 2;

		strings_add(&lines, arena_printf(arena, "%s%s", numbers, bar(count, largest, room, arena)),
			    arena);
	}
	return lines;
}
