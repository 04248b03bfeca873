/* test_interval.c: a diff's interval holds the truth 95% of the time, and its ends rise with each unit. */
#include <math.h>

#include "common/base/util.h"
#include "common/diff/interval.h"
#include "tests/unit/unit.h"

#define MOST_UNITS 600

static const size_t sizes[] = { 5, 6, 7, 8, 9, 12, 16, 40, MOST_UNITS };

static double uniform(uint64_t *seed)
{
	return random_below(seed, 1 << 30) / (double)(1 << 30);
}

/* The true ratio is 2. Units differ tenfold in size. */
static void draw(struct interval_sum *sums, size_t count, uint64_t *seed)
{
	for (size_t i = 0; i < count; i++) {
		double size = 1 + 9 * uniform(seed), noise = uniform(seed) + uniform(seed) - 1;

		sums[i] = (struct interval_sum){ size * (2 + noise), size };
	}
}

static struct interval interval_of(const struct interval_sum *sums, size_t count)
{
	struct interval_units units = { 0 };

	for (size_t i = 0; i < count; i++)
		interval_add(&units, sums[i].numerator, sums[i].denominator);
	return interval_take(&units);
}

static void it_holds_the_true_ratio_about_95_times_in_100(void **state)
{
	struct interval_sum sums[MOST_UNITS];
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		int held = 0;

		for (int round = 0; round < 2000; round++) {
			struct interval interval;

			draw(sums, sizes[i], &seed);
			interval = interval_of(sums, sizes[i]);
			held += interval.low <= 2 && 2 <= interval.high;
		}
		assert_in_range(held, 1840, 1940);
	}
}

static void no_end_falls_when_a_unit_rises(void **state)
{
	struct interval_sum sums[MOST_UNITS];
	uint64_t seed = 2;

	for (int round = 0; round < 3000; round++) {
		size_t count = 1 + random_below(&seed, round % 10 ? 20 : MOST_UNITS);
		struct interval before, after;

		draw(sums, count, &seed);
		before = interval_of(sums, count);
		sums[random_below(&seed, count)].numerator *= pow(1000, uniform(&seed));
		after = interval_of(sums, count);
		assert_true(after.low >= before.low - 1e-9 && after.high >= before.high - 1e-9);
		assert_true(after.low <= after.whole && after.whole <= after.high);
	}
}

static void five_units_give_their_least_and_their_greatest(void **state)
{
	const struct interval_sum sums[] = { { 3, 1 }, { 8, 2 }, { 1, 0 }, { 10, 2 }, { 2, 1 }, { 7, 2 } };
	struct interval interval = interval_of(sums, ARRAY_SIZE(sums));

	assert_true(interval.low == 2 && interval.whole == 3.75 && interval.high == 5);
	assert_true(isnan(interval_of(sums, 0).whole));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_holds_the_true_ratio_about_95_times_in_100),
		cmocka_unit_test(no_end_falls_when_a_unit_rises),
		cmocka_unit_test(five_units_give_their_least_and_their_greatest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
