/*
 * trusted_time.h: the time by which a store deletes. One reading of the wall clock is never enough for that.
 *
 * An estimate of the time moves on with the monotonic clock, and is kept in the store between runs. A wall
 * clock that differs from it is believed only once it has done so for as long as the difference is, or for a
 * day. Until then, deleting goes by the earlier of the two. So expiry goes on at its usual pace under a clock
 * that is ahead, and catches up a day after a server that really was off for a month has come back.
 */
#pragma once

#include "aggregator/store/store.h"

/* A difference of up to this is believed at once. */
#define TRUSTED_STEP_NS (5 * NS_PER_MINUTE)
#define TRUSTED_LONGEST_DOUBT_NS NS_PER_DAY

/* Both clocks, read at one instant. */
struct clock_reading {
	uint64_t wall_ns, monotonic_ns;
};

static inline struct clock_reading clock_reading_now(void)
{
	return (struct clock_reading){ clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC) };
}

struct trusted_time {
	uint64_t estimate_ns;
	uint64_t doubted_ns;	 /* for how long of running time the wall clock has differed from it */
	int64_t least_offset_ns; /* the least by which it was ahead (or behind, if negative) meanwhile */
	struct clock_reading last;
};

/*
 * Starts from the stored estimate, or else from the store's last arrival. In an empty store, and after a
 * failure, it starts from `now`.
 */
int trusted_time_load(struct trusted_time *time, struct store *store, struct clock_reading now,
		      struct error *err);
int trusted_time_save(const struct trusted_time *time, struct store *store, struct error *err);
void trusted_time_advance(struct trusted_time *time, struct clock_reading now);
/* The running time after which the wall clock will be believed if it stays as it is; 0 if it is believed. */
uint64_t trusted_time_doubt_left_ns(const struct trusted_time *time);

/* It is at least this late, whichever of the two is right: ages are counted up to this. */
static inline uint64_t trusted_time_earliest_ns(const struct trusted_time *time)
{
	return MIN(time->estimate_ns, time->last.wall_ns);
}

static inline uint64_t trusted_time_latest_ns(const struct trusted_time *time)
{
	return MAX(time->estimate_ns, time->last.wall_ns);
}

/* Advances the time, and calls store_put with it. */
int trusted_time_put(struct trusted_time *time, struct store *store, struct arrival *batch, size_t count,
		     struct clock_reading now, struct error *err);
/* trusted_time_earliest_ns, for code that deletes now and then and leaves the estimate to upkeep. */
int trusted_time_read(struct store *store, uint64_t wall_ns, uint64_t *earliest_ns, struct error *err);
