/* trend.c: learns what a cost should be at each load, and at each time of day. */
#include "aggregator/alerts/checks/usual/trend.h"

#include <math.h>
#include <stdlib.h>

/* The loads that were seen reach this many standard deviations from their mean. */
#define SEEN_DEVIATIONS 2
/* A habit keeps this share of its size each day, and a rise may pass it by this factor. */
#define HABIT_KEPT 0.95f
#define HABIT_MARGIN 1.5f

void trend_learn(struct load_trend *trend, float x, float y, float hours)
{
	float weight =
		hours / (hours + (trend->hours < TREND_YOUTH_HOURS ? trend->hours : TREND_MEMORY_HOURS));
	float dx = x - trend->x, dy = y - trend->y;

	trend->hours = MIN(trend->hours + hours, TREND_YOUTH_HOURS);
	trend->x += weight * dx;
	trend->y += weight * dy;
	trend->xx = (1 - weight) * (trend->xx + weight * dx * dx);
	trend->xy = (1 - weight) * (trend->xy + weight * dx * dy);
	trend->yy = (1 - weight) * (trend->yy + weight * dy * dy);
}

float trend_expect(const struct load_trend *trend, float x, float steepest)
{
	float dx = x - trend->x, reach = 0, slope = 0, seen;

	if (trend->xx > 0) {
		reach = SEEN_DEVIATIONS * sqrtf(trend->xx);
		slope = MAX(-steepest, MIN(trend->xy / trend->xx, steepest));
	}
	seen = MAX(-reach, MIN(dx, reach));
	return trend->y + slope * seen + (dx < seen ? -steepest : MAX(slope, 0)) * (dx - seen);
}

float trend_expect_seen(const struct load_trend *trend, float x, float steepest)
{
	return trend_expect(trend, fmaxf(x, trend->x - SEEN_DEVIATIONS * sqrtf(trend->xx)), steepest);
}

float trend_spread(const struct load_trend *trend)
{
	return sqrtf(fmaxf(trend->yy - (trend->xx > 0 ? trend->xy * trend->xy / trend->xx : 0), 0));
}

void habit_forget(struct habit **habit)
{
	free(*habit);
	*habit = NULL;
}

float habit_note(struct habit **place, float rise, bool is_alerting, uint64_t at_ns)
{
	unsigned hour = at_ns / NS_PER_HOUR % 24;
	struct habit *habit = *place ?: rise ? *place = xcalloc(1, sizeof(**place)) : NULL;
	small_float *once, *twice, least = UINT16_MAX, most;

	if (!habit)
		return 0;
	once = &habit->once[habit->hour % 24];
	twice = &habit->twice[habit->hour % 24];
	if (habit->hour != hour) {
		*twice = MAX(small_from(HABIT_KEPT * small_value(*twice)), MIN(*once, habit->peak));
		*once = MAX(small_from(HABIT_KEPT * small_value(*once)), habit->peak);
		habit->hour = hour;
		habit->peak = 0;
	}
	twice = habit->twice;
	/* A habit grows only under an alert, or trouble could creep up behind it. */
	habit->peak = MAX(habit->peak,
			  MIN(small_from(rise), is_alerting || !twice[hour] ? UINT16_MAX : twice[hour]));
	for (size_t i = 0; i < 24; i++)
		least = MIN(least, twice[i]);
	/* Jobs start late, run long, and move by an hour with summer time. What all hours have is only noise.
	 */
	most = MAX(twice[hour], MAX(twice[(hour + 1) % 24], twice[(hour + 23) % 24]));
	return HABIT_MARGIN * fmaxf(small_value(most) - 2 * small_value(least), 0);
}
