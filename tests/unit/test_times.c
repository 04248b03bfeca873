/* test_times.c: durations and times as people write and read them. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/times.h"

#define TEST_ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
/* 2026-07-01T10:00:00Z, which is noon on a Wednesday in the tests' zone. */
#define NOW_NS (1782900000 * NS_PER_S)

static void durations_take_units_spaces_and_fractions(void **state)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = { { "250", 250 },
		      { "100 ms", 100 * NS_PER_MS },
		      { "1.5s", 1500 * NS_PER_MS },
		      { "5\u00b5s", 5000 },
		      { "1h30m", 90 * NS_PER_MINUTE },
		      { "1w", 7 * NS_PER_DAY },
		      { "2 Weeks 1D", 15 * NS_PER_DAY },
		      { "1y", 365 * NS_PER_DAY },
		      { "4.0000000000000000000000y", 4 * 365 * NS_PER_DAY },
		      { "3 hrs 5 mins", 185 * NS_PER_MINUTE },
		      { "2 days", 2 * NS_PER_DAY },
		      { "9223372036854775807", INT64_MAX } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		uint64_t ns;

		assert_int_equal(duration_parse(cases[i].text, &ns, &err), 0);
		assert_int_equal(ns, cases[i].ns);
		assert_int_equal(duration_parse(duration_exact(ns).text, &ns, &err), 0);
		assert_int_equal(ns, cases[i].ns);
	}
}

static void a_window_is_told_in_the_units_of_a_clock(void **state)
{
	assert_string_equal(duration_of_window(350 * NS_PER_S).text, "5m50s");
	assert_string_equal(duration_of_window(NS_PER_DAY + NS_PER_MINUTE).text, "1d1m");
	assert_string_equal(duration_of_window(1500 * NS_PER_MS).text, "1.50s");
}

static void bad_durations_are_refused_with_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "0", "no time" },
		{ "0.1ns", "no time" },
		{ "5 fortnights", "ns, us, ms, s, m, h, d, w, y" },
		{ "6M", "months differ" },
		{ "6 months", "write days" },
		{ "-1s", "not a duration" },
		{ "", "not a duration" },
		{ "1h30", "has no unit" },
		{ "1,5s", "unknown unit" },
		{ "106752d", "too long" },
		{ "99999999999999999999999999999999999999999999d", "too long" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;
		uint64_t ns;

		assert_int_equal(duration_parse(cases[i][0], &ns, &err), -EUSAGE);
		assert_contains(err.message, cases[i][1]);
	}
}

static void scaled_durations_have_three_digits(void **state)
{
	assert_string_equal(duration_scaled(912).text, "912ns");
	assert_string_equal(duration_scaled(999.6).text, "1.00us");
	assert_string_equal(duration_scaled(1210000).text, "1.21ms");
	assert_string_equal(duration_scaled(-99960).text, "-100us");
	assert_string_equal(duration_scaled(3.5 * NS_PER_HOUR).text, "3.50h");
}

static void times_are_read_as_journalctl_reads_them(void **state)
{
	static const char *const cases[][2] = {
		{ "now", "2026-07-01T10:00:00Z" },
		{ "15m", "2026-07-01T09:45:00Z" },
		{ "-1h", "2026-07-01T09:00:00Z" },
		{ "2 hours ago", "2026-07-01T08:00:00Z" },
		{ "14:05", "2026-07-01T12:05:00Z" },
		{ "yesterday", "2026-06-29T22:00:00Z" },
		{ "yesterday 14:05", "2026-06-30T12:05:00Z" },
		{ "2026-01-01 14:05", "2026-01-01T13:05:00Z" },
		{ "2026-01-01", "2025-12-31T23:00:00Z" },
		{ "2026-01-01T14:05:07.25-03:30", "2026-01-01T17:35:07.250Z" },
		{ "2026-01-01 14:05:07 UTC", "2026-01-01T14:05:07Z" },
		{ "1w", "2026-06-24T10:00:00Z" },
		{ "now-6h", "2026-07-01T04:00:00Z" },
		{ "tuesday 14:05", "2026-06-30T12:05:00Z" },
		{ "Thu", "2026-06-24T22:00:00Z" },
		{ "wednesday 9am", "2026-07-01T07:00:00Z" },
		{ "last wednesday at noon", "2026-06-24T10:00:00Z" },
		{ "2:05 PM yesterday", "2026-06-30T12:05:00Z" },
		{ "12am", "2026-06-30T22:00:00Z" },
		{ "Tue 2026-01-06 14:05:00 CET", "2026-01-06T13:05:00Z" },
		{ "2026/01/06 14:05", "2026-01-06T13:05:00Z" },
		{ "2026-10-25 02:30", "2026-10-25T00:30:00Z" },
		{ "2026-10-25 02:30 CEST", "2026-10-25T00:30:00Z" },
		{ "2026-10-25 02:30 CET", "2026-10-25T01:30:00Z" },
		{ "2026-07-01 12:00 CET", "2026-07-01T11:00:00Z" },
		{ "2026-03-29 02:30", "2026-03-29T01:30:00Z" },
		{ "@60.5", "1970-01-01T00:01:00.500Z" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct instant instant;
		struct error err;

		assert_int_equal(instant_parse(cases[i][0], NOW_NS, &instant, &err), 0);
		assert_string_equal(time_rfc3339(instant_resolve(instant, NOW_NS, 0)).text, cases[i][1]);
	}
}

static void a_time_that_a_table_printed_can_be_given_back(void **state)
{
	struct instant instant;
	struct error err;

	assert_string_equal(time_local(NOW_NS).text, "2026-07-01 12:00:00 CEST");
	assert_int_equal(instant_parse(time_local(NOW_NS).text, 0, &instant, &err), 0);
	assert_int_equal(instant.ns, NOW_NS);
}

static void impossible_and_ambiguous_times_are_refused(void **state)
{
	static const char *const cases[] = { "2026-02-30",
					     "25:00",
					     "01/02/2026",
					     "2026-01-01T14",
					     "9999-01-01",
					     "soon",
					     "",
					     "2026-01-01 14:05 PST",
					     "1767225600",
					     "Wed 2026-01-06",
					     "13pm",
					     "14",
					     "tu",
					     "26-01-01",
					     "2026-01-011",
					     "today yesterday",
					     "14:05 15:05",
					     "at",
					     "last",
					     "now 5m" };
	struct instant instant;
	struct error err;
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(instant_parse(cases[i], NOW_NS, &instant, &err), -EUSAGE);
	assert_int_equal(time_parse_rfc3339("2026-01-01T14:05:00", &ns, &err), -EUSAGE);
}

static void window_of(const char *since_text, const char *until_text, uint64_t now_ns, uint64_t *since_ns,
		      uint64_t *until_ns)
{
	struct instant since, until;
	struct error err;

	assert_int_equal(instant_parse(since_text, now_ns, &since, &err), 0);
	assert_int_equal(instant_parse(until_text, now_ns, &until, &err), 0);
	*since_ns = instant_resolve(instant_as_since(since, now_ns), now_ns, 0);
	*until_ns = instant_resolve(instant_as_until(until, since, now_ns), now_ns, 0);
}

static void a_time_of_day_ends_a_window_when_it_first_comes_round(void **state)
{
	static const char *const cases[][4] = {
		{ "yesterday 14:00", "15:00", "2026-06-30T12:00:00Z", "2026-06-30T13:00:00Z" },
		{ "yesterday 14:00", "today 15:00", "2026-06-30T12:00:00Z", "2026-07-01T13:00:00Z" },
		{ "23:00", "01:00", "2026-06-30T21:00:00Z", "2026-06-30T23:00:00Z" },
		{ "09:00", "09:00", "2026-07-01T07:00:00Z", "2026-07-02T07:00:00Z" },
		{ "1d", "13:00", "2026-06-30T10:00:00Z", "2026-06-30T11:00:00Z" },
		{ "2026-01-01 23:30", "23:00Z", "2026-01-01T22:30:00Z", "2026-01-01T23:00:00Z" },
		{ "monday", "midnight", "2026-06-28T22:00:00Z", "2026-06-29T22:00:00Z" },
		{ "wednesday 14:00", "15:00", "2026-06-24T12:00:00Z", "2026-06-24T13:00:00Z" },
		{ "30d", "tuesday", "2026-06-01T10:00:00Z", "2026-06-29T22:00:00Z" },
		{ "tuesday", "friday", "2026-06-29T22:00:00Z", "2026-07-02T22:00:00Z" },
		/* Clocks go forward at 02:00 on March 29, and back at 03:00 on October 25. */
		{ "2026-03-28 22:00", "06:00", "2026-03-28T21:00:00Z", "2026-03-29T04:00:00Z" },
		{ "2026-03-29 01:00", "02:30", "2026-03-29T00:00:00Z", "2026-03-29T01:30:00Z" },
		{ "2026-10-25 01:00", "02:30", "2026-10-24T23:00:00Z", "2026-10-25T00:30:00Z" },
		{ "2026-10-25 02:45 CEST", "02:15", "2026-10-25T00:45:00Z", "2026-10-25T01:15:00Z" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t since_ns, until_ns;

		window_of(cases[i][0], cases[i][1], NOW_NS, &since_ns, &until_ns);
		assert_string_equal(time_rfc3339(since_ns).text, cases[i][2]);
		assert_string_equal(time_rfc3339(until_ns).text, cases[i][3]);
	}
}

/* Around the changes of the clocks, in zones that change at midnight or by half an hour too. */
static void the_end_of_a_window_is_where_a_walk_along_the_clock_finds_it(void **state)
{
	static const struct {
		const char *zone;
		time_t change_s;
	} changes[] = {
		{ "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", 1775314800 },
		{ "<-04>4<-03>,M9.1.6/24,M4.1.6/24", 1775358000 },
		{ "EST5EDT,M3.2.0,M11.1.0", 1793512800 },
		{ TEST_ZONE, 1792890000 },
	};
	uint64_t seed = 1;

	for (size_t i = 0; i < 100 * ARRAY_SIZE(changes); i++) {
		time_t since_s = changes[i / 100].change_s + 900 * ((time_t)random_below(&seed, 16) - 10);
		time_t shown_s = changes[i / 100].change_s + 900 * ((time_t)random_below(&seed, 16) - 8);
		time_t found_s = since_s;
		char since[32], until[16], shown[16] = "";
		uint64_t since_ns, until_ns;
		struct tm tm;

		setenv("TZ", changes[i / 100].zone, 1);
		tzset();
		snprintf(since, sizeof(since), "@%ld", since_s);
		strftime(until, sizeof(until), "%H:%M", localtime_r(&shown_s, &tm));
		while (strcmp(shown, until)) {
			found_s += 900;
			strftime(shown, sizeof(shown), "%H:%M", localtime_r(&found_s, &tm));
		}
		window_of(since, until, NOW_NS, &since_ns, &until_ns);
		assert_int_equal(until_ns, found_s * NS_PER_S);
	}
}

static void a_time_of_day_in_a_recording_is_the_nearest_one(void **state)
{
	uint64_t midnight_ns = NOW_NS - 30 * NS_PER_DAY - 12 * NS_PER_HOUR;
	struct instant instant;
	struct error err;

	assert_int_equal(instant_parse("23:55", NOW_NS, &instant, &err), 0);
	assert_int_equal(instant_near(instant, midnight_ns).ns, midnight_ns - 5 * NS_PER_MINUTE);
	assert_int_equal(instant_parse("00:05", NOW_NS, &instant, &err), 0);
	assert_int_equal(instant_near(instant, midnight_ns).ns, midnight_ns + 5 * NS_PER_MINUTE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_take_units_spaces_and_fractions),
		cmocka_unit_test(bad_durations_are_refused_with_the_cause),
		cmocka_unit_test(a_window_is_told_in_the_units_of_a_clock),
		cmocka_unit_test(scaled_durations_have_three_digits),
		cmocka_unit_test(times_are_read_as_journalctl_reads_them),
		cmocka_unit_test(a_time_that_a_table_printed_can_be_given_back),
		cmocka_unit_test(impossible_and_ambiguous_times_are_refused),
		cmocka_unit_test(a_time_of_day_ends_a_window_when_it_first_comes_round),
		cmocka_unit_test(the_end_of_a_window_is_where_a_walk_along_the_clock_finds_it),
		cmocka_unit_test(a_time_of_day_in_a_recording_is_the_nearest_one),
	};

	setenv("TZ", TEST_ZONE, 1);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
