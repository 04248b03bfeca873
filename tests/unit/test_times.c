/* test_times.c: durations and times as people write and read them. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "common/base/times.h"

/* 2026-07-01T10:00:00Z, which is noon in the tests' zone. */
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
		{ "5 weeks", "ns, us, ms, s, m, h, d" },
		{ "-1s", "not a duration" },
		{ "", "not a duration" },
		{ "1h30", "unknown unit" },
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
	static const char *const cases[] = { "2026-02-30", "25:00", "01/02/2026", "2026-01-01T14",
					     "9999-01-01", "soon",  "",		  "2026-01-01 14:05 PST",
					     "1767225600" };
	struct instant instant;
	struct error err;
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(instant_parse(cases[i], NOW_NS, &instant, &err), -EUSAGE);
	assert_int_equal(time_parse_rfc3339("2026-01-01T14:05:00", &ns, &err), -EUSAGE);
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
	};

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
