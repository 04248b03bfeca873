/* trends.c: asks for a report split by time, of no more than the rows at hand. */
#include "common/top/trends.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static uint64_t trend_step_ns(uint64_t span_ns)
{
	static const unsigned steps_s[] = {
		1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps_s); i++)
		if (steps_s[i] * NS_PER_S * TREND_POINTS >= span_ns)
			return steps_s[i] * NS_PER_S;
	return time_ceil(span_ns / TREND_POINTS, NS_PER_DAY);
}

static void add_point(struct trends *trends, const char *key, uint64_t age, double mean_ns)
{
	uint32_t number = keymap_add_text(&trends->numbers, key);

	if (number >= trends->values.count) {
		struct trend *trend = VECTOR_PUSH(&trends->values);

		for (size_t i = 0; i < TREND_POINTS; i++)
			trend->means_ns[i] = NAN;
	}
	if (age < TREND_POINTS)
		trends->values.items[number].means_ns[TREND_POINTS - 1 - age] = mean_ns;
}

void trends_fetch(struct trends *trends, struct top_source *source, struct query query, struct report *table,
		  const struct row *const *rows, size_t count)
{
	const struct coverage *coverage = report_coverage(table);
	struct arena arena = { 0 };
	struct report *report;
	struct error ignored;

	trends->values.count = 0;
	keymap_reset(&trends->numbers);
	query.selection = report_narrow(table, rows, count, &arena);
	query.shape.quantum_ns = trend_step_ns(coverage->until_ns - coverage->since_ns);
	query.shape.fields = query.shape.sort = strings_of("quantum", &arena);
	if (source->report(source, &query, &report, &ignored) == 0) {
		const struct row *points = report_rows(report, &count);
		uint64_t step_ns = report_needs(report)->quantum_ns;
		uint64_t last_ns = coverage->until_ns - 1;

		for (const struct row *point = points; point < points + count; point++)
			add_point(trends, report_row_key(point, &arena),
				  last_ns / step_ns - point->scope->quantum_ns / step_ns,
				  moments_mean_ns(&point->stats.moments));
		report_free(report);
	}
	arena_release(&arena);
}

const struct trend *trends_find(const struct trends *trends, const struct row *row)
{
	struct arena arena = { 0 };
	const char *key = report_row_key(row, &arena);
	uint32_t number = keymap_find(&trends->numbers, key, strlen(key));

	arena_release(&arena);
	return number < trends->values.count ? &trends->values.items[number] : NULL;
}

void trends_release(struct trends *trends)
{
	keymap_release(&trends->numbers);
	free(trends->values.items);
}
