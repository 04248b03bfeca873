/*
 * trend.h: what days of history say of one cost: what it should be at a given load, and at what hours of the
 * day it is known to rise.
 */
#pragma once

#include "common/base/times.h"
#include "common/base/util.h"

/* A trend is the plain mean of its first hours, up to this many. After that it hardly moves. */
#define TREND_YOUTH_HOURS 72
#define TREND_MEMORY_HOURS (28 * 24)

/*
 * A straight line through the past, in logarithms. x is the load: exits, or the guest's own work, in a
 * second. y is the time that each unit of load cost. The rest are their covariances. It starts zeroed.
 */
struct load_trend {
	float hours, x, y, xx, xy, yy;
};

void trend_learn(struct load_trend *trend, float x, float y, float hours);
/*
 * The y to expect at the load `x`. The line is trusted only across the loads that were seen. Below them, y
 * may rise by `steepest` for each unit that x falls; above them, it need not fall.
 */
float trend_expect(const struct load_trend *trend, float x, float steepest);
/* Whether the load `x` is above those that were seen. */
bool trend_is_above_seen(const struct load_trend *trend, float x);
/* The standard deviation of y around the line. */
float trend_spread(const struct load_trend *trend);

/*
 * For each hour of the day, the highest rise that it has had, and the highest that it has had on two days.
 * They are logarithms, in steps of 4%, and 0 is none. These bytes are stored as they are.
 */
struct habit {
	uint8_t once[24], twice[24];
	uint8_t hour, peak; /* the current hour, and its highest rise so far */
};

/*
 * Notes the rise of one step, as a share of the usual cost, or 0. Returns the rise that is usual at this time
 * of day. `*habit` is NULL until there has been one; the caller frees it.
 */
float habit_note(struct habit **habit, float rise, bool is_alerting, uint64_t at_ns);
/* Raises each hour of `*habit` to that of `other`, which may be NULL. */
void habit_merge(struct habit **habit, const struct habit *other);
void habit_forget(struct habit **habit);
