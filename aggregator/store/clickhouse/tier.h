/*
 * tier.h: how the levels lie in the table `data`, and which is made from which.
 *
 *     quantum ─► minute ─► hour ─► day                                 by VM, and by host
 *        └─► group_quantum ─► group_minute ─► group_hour ─► group_day  of the shard's hosts
 *
 * A partition holds one tier over one stretch of time, in one generation. Data goes into generation 0 until
 * some of its time is about to expire. What arrives for that time later goes into the next generation, and
 * stays in it in every tier. So a rollup can always be recomputed from the rows of its own generation, and is
 * never replaced by one that was made after a part of its sources had gone.
 */
#pragma once

#include "aggregator/store/level.h"

/* The values of the column `tier`. */
enum { TIER_RAW = 0, TIER_GROUPS = PERIOD_COUNT, TIER_COUNT = 2 * PERIOD_COUNT };

static inline const char *tier_name(int tier)
{
	static const char *const names[TIER_COUNT] = { "quantum",    "minute",	      "hour",
						       "day",	     "group_quantum", "group_minute",
						       "group_hour", "group_day" };

	return names[tier];
}

static inline int tier_of(struct level level)
{
	return (level.detail == DETAIL_GROUPS ? TIER_GROUPS : 0) + (int)level.period;
}

static inline enum period tier_period(int tier)
{
	return (unsigned)tier % PERIOD_COUNT;
}

/* The tier that it is made from. Not for TIER_RAW. */
static inline int tier_source(int tier)
{
	return tier == TIER_GROUPS ? TIER_RAW : tier - 1;
}

/* Whether `later` is made from `tier`, in any number of steps. */
static inline bool tier_feeds(int tier, int later)
{
	return tier < later && (tier == TIER_RAW || tier >= TIER_GROUPS || later < TIER_GROUPS);
}

/* The length of a unit: the stretch of time that is recomputed as a whole. */
static inline uint64_t tier_unit_ns(int tier)
{
	return tier_period(tier) == PERIOD_QUANTUM ? 10 * NS_PER_S : period_ns(tier_period(tier));
}

/* FINAL opens all the parts that it reads at once, so a statement keeps to about this many partitions. */
#define PARTITIONS_AT_ONCE 24

/* The length of a partition, which expires as a whole. Each length divides that of the next tier. */
static inline uint64_t tier_partition_ns(int tier)
{
	static const uint64_t lengths_ns[] = { NS_PER_HOUR, NS_PER_DAY, 8 * NS_PER_DAY, 32 * NS_PER_DAY };

	return tier == TIER_GROUPS ? NS_PER_DAY : lengths_ns[tier_period(tier)];
}
