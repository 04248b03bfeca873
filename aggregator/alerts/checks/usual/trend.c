/* trend.c: learns what a cost should be at each load, and at each time of day. */
#include "aggregator/alerts/checks/usual/trend.h"

#include <math.h>
#include <stdlib.h>

/* The loads that were seen reach this many standard deviations from their mean. */
#define SEEN_DEVIATIONS 2
/* A rise may pass its habit by this factor. */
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

/* How far from their mean the loads that were seen reach. */
static float reach_of(const struct load_trend *trend)
{
	return SEEN_DEVIATIONS * sqrtf(trend->xx);
}

float trend_expect(const struct load_trend *trend, float x, float steepest)
{
	float dx = x - trend->x, reach = 0, slope = 0, seen;

	if (trend->xx > 0) {
		reach = reach_of(trend);
		slope = MAX(-steepest, MIN(trend->xy / trend->xx, steepest));
	}
	seen = MAX(-reach, MIN(dx, reach));
	return trend->y + slope * seen + (dx < seen ? -steepest : MAX(slope, 0)) * (dx - seen);
}

bool trend_is_above_seen(const struct load_trend *trend, float x)
{
	return x > trend->x + reach_of(trend);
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

void habit_merge(struct habit **habit, const struct habit *other)
{
	if (other && !*habit)
		*habit = xcalloc(1, sizeof(**habit));
	for (size_t hour = 0; other && hour < 24; hour++) {
		(*habit)->once[hour] = MAX((*habit)->once[hour], other->once[hour]);
		(*habit)->twice[hour] = MAX((*habit)->twice[hour], other->twice[hour]);
	}
}

static float rise_of(uint8_t level)
{
	return level ? exp2f((level - 128) / 16.0f) : 0;
}

float habit_note(struct habit **place, float rise, bool is_alerting, uint64_t at_ns)
{
	unsigned hour = at_ns / NS_PER_HOUR % 24;
	uint8_t level = rise > 0 ? fmaxf(1, fminf(128.5f + 16 * log2f(rise), UINT8_MAX)) : 0,
		least = UINT8_MAX;
	struct habit *habit = *place;
	uint8_t *twice;

	if (!habit && !level)
		return 0;
	if (!habit)
		habit = *place = xcalloc(1, sizeof(*habit));
	twice = habit->twice;
	if (habit->hour != hour) {
		unsigned last = habit->hour % 24;

		/* What does not recur fades by one step a day. */
		twice[last] = MAX(twice[last] - 1, MIN(habit->once[last], habit->peak));
		habit->once[last] = MAX(habit->once[last] - 1, habit->peak);
		habit->hour = hour;
		habit->peak = 0;
	}
	/* Only under an alert may a habit pass its highest day, or trouble could creep up behind it. */
	habit->peak = MAX(habit->peak, is_alerting || !twice[hour] ? level : MIN(level, habit->once[hour]));
	for (size_t i = 0; i < 24; i++)
		least = MIN(least, twice[i]);
	/* Jobs start late, run long, and move by an hour with summer time. What all hours have is noise. */
	level = MAX(twice[hour], MAX(twice[(hour + 1) % 24], twice[(hour + 23) % 24]));
	return HABIT_MARGIN * fmaxf(rise_of(level) - 2 * rise_of(least), 0);
}
