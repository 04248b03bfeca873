/* times.h: durations and points in time, to and from text. Wall times are nanoseconds since 1970, UTC. */
#pragma once

#include <time.h>

#include "common/base/error.h"

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

uint64_t clock_ns(clockid_t clock);

static inline struct timespec time_as_timespec(uint64_t time_ns)
{
	return (struct timespec){ (time_t)(time_ns / NS_PER_S), (long)(time_ns % NS_PER_S) };
}

static inline uint64_t time_floor(uint64_t time_ns, uint64_t step_ns)
{
	return time_ns - time_ns % step_ns;
}

static inline uint64_t time_ceil(uint64_t time_ns, uint64_t step_ns)
{
	return time_floor(time_ns + step_ns - 1, step_ns);
}

/* "100 ms", "1.5s", "1h30m"; a bare number is nanoseconds. Refuses 0, and all from 2^63 up. */
int duration_parse(const char *text, uint64_t *duration_ns, struct error *err);

/* What a clock shows, in the local zone unless it has one of its own. */
struct time_of_day {
	uint64_t ns;
	int32_t utc_offset_s;
	bool has_zone;
};

/* A point in time as a user gave it. A zeroed one was not given. */
struct instant {
	enum { INSTANT_UNSET, INSTANT_AT, INSTANT_AGO } kind;
	uint64_t ns;
	/* "14:05" and "tuesday 14:05" come round again. `ns` is that of today, or of the latest Tuesday. */
	enum { REPEATS_NEVER, REPEATS_DAILY, REPEATS_WEEKLY } repeats;
	struct time_of_day time;
};

/* Reads "now", "15m", "14:05", "yesterday 2pm", "tuesday", RFC 3339, "@SECONDS" and their like. */
int instant_parse(const char *text, uint64_t now_ns, struct instant *instant, struct error *err);
/* For an instant that stands alone. One that bounds a window goes through one of the next three first. */
uint64_t instant_resolve(struct instant instant, uint64_t now_ns, uint64_t if_unset_ns);
/*
 * These choose the day of an instant that repeats, and leave any other as it is. The result means the same
 * in every zone. A start is never in the future: at 00:10, "23:50" is yesterday's. A time of day that ends a
 * window is the first after its start.
 */
struct instant instant_as_since(struct instant since, uint64_t now_ns);
struct instant instant_as_until(struct instant until, struct instant since, uint64_t now_ns);
/* The occurrence that is nearest to `time_ns`, such as the middle of a recording. */
struct instant instant_near(struct instant instant, uint64_t time_ns);
/* Only a date with a time and its zone. */
int time_parse_rfc3339(const char *text, uint64_t *time_ns, struct error *err);

/* Returned by value, to be used within one statement: printf("%s", duration_scaled(ns).text). */
struct time_text {
	char text[48];
};

/* Three significant digits: "912ns", "1.21ms", "3.50h". */
struct time_text duration_scaled(double duration_ns);
/* Exact, so that duration_parse reads the same value back: "100ms", "15m". */
struct time_text duration_exact(uint64_t duration_ns);
/* The length of a window: exact if it is whole seconds ("5m50s"), else scaled. */
struct time_text duration_of_window(uint64_t duration_ns);
/* "2026-01-01T00:00:00Z", with a fraction only if there is one. */
struct time_text time_rfc3339(uint64_t time_ns);
/* "2026-01-01 01:00:00 CET", with a fraction only if there is one. */
struct time_text time_local(uint64_t time_ns);
/* How far the zone of time_local is ahead of UTC at that time. */
long time_utc_offset_s(uint64_t time_ns);
/* A client's zone. With no name, it stands for our own. */
struct time_zone {
	long utc_offset_s;
	const char *name;
};
/* Makes time_local and instants use that zone on this thread. Borrows its name. */
void time_use_zone(struct time_zone zone);
struct time_zone time_zone_in_use(void);
