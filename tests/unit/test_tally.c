/* test_tally.c: the arithmetic that BPF has to do by parts, against the CPU's own. */
#include "agent/core/tally.h"
#include "common/base/times.h"
#include "tests/unit/unit.h"

static void the_logarithm_by_halves_is_the_place_of_the_highest_bit(void **state)
{
	uint64_t seed = 1;

	for (unsigned bit = 0; bit < 64; bit++) {
		uint64_t lowest = 1ull << bit;

		assert_int_equal(bucket_log2_by_halves(lowest), bit);
		assert_int_equal(bucket_log2_by_halves(lowest + (lowest - 1)), bit);
		for (int i = 0; i < 1000; i++)
			assert_int_equal(bucket_log2_by_halves(lowest + random_below(&seed, lowest)), bit);
	}
}

static void sums_are_exact_for_durations_of_any_size(void **state)
{
	uint64_t seed = 2;

	for (int round = 0; round < 20000; round++) {
		uint64_t total_ns = 0, min_ns = UINT64_MAX, max_ns = 0;
		struct tally tally = { 0 };
		u128 squares = 0;

		for (int i = 0; i < 8; i++) {
			uint64_t bits = random_below(&seed, 4) ? random_next(&seed) : UINT64_MAX;
			uint64_t duration_ns = bits >> (3 + random_below(&seed, 61));

			tally_add(&tally, duration_ns);
			total_ns += duration_ns;
			squares += (u128)duration_ns * duration_ns;
			min_ns = MIN(min_ns, duration_ns);
			max_ns = MAX(max_ns, duration_ns);
		}
		struct moments moments = tally_moments(&tally);

		assert_int_equal(tally.squares_low, (uint64_t)squares);
		assert_int_equal(tally.squares_high, (uint64_t)(squares >> 64));
		assert_int_equal(moments.count, 8);
		assert_int_equal(moments.total_ns, total_ns);
		assert_int_equal(moments.min_ns, min_ns);
		assert_int_equal(moments.max_ns, max_ns);
	}
}

static void halts_of_an_hour_keep_a_spread_of_nanoseconds(void **state)
{
	struct tally tally = { 0 };

	for (uint64_t extra_ns = 0; extra_ns < 3; extra_ns++)
		tally_add(&tally, NS_PER_HOUR + extra_ns);
	assert_true(tally_moments(&tally).m2 == 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_logarithm_by_halves_is_the_place_of_the_highest_bit),
		cmocka_unit_test(sums_are_exact_for_durations_of_any_size),
		cmocka_unit_test(halts_of_an_hour_keep_a_spread_of_nanoseconds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
