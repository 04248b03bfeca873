/* test_stats.c: the merge of states against a two-pass reference, on seeded random sets. */
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>

#include "common/model/stats.h"

#define MAX_VALUES 400
#define MAX_PARTS 24

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void add_value(struct stats *stats, uint64_t value, struct arena *arena)
{
	const uint16_t bucket = bucket_of(value);
	const uint64_t one = 1;

	stats_merge(stats, &(struct moments){ value, 1, value, value },
		    &(struct histogram){ &bucket, &one, 1 }, arena);
}

static uint64_t draw(uint64_t *seed, unsigned shape, uint64_t base)
{
	switch (shape) {
	case 0: /* equal and huge */
		return base;
	case 1: /* huge and nearly equal, where a floating sum of squares is all error */
		return base + random_below(seed, 3);
	case 2: /* of any size, so that totals pass 64 bits */
		return random_next(seed) >> random_below(seed, 64);
	case 3:
		return random_below(seed, 4);
	default: /* like real exits */
		return random_below(seed, 100) ? 300 + random_below(seed, 2000)
					       : random_below(seed, 40000000);
	}
}

/* Deals the values out to parts, of which some stay empty, and merges those in a random tree. */
static struct stats merge_at_random(const uint64_t *values, size_t count, uint64_t *seed, struct arena *arena)
{
	struct stats parts[MAX_PARTS] = { 0 };
	size_t part_count = 1 + random_below(seed, MAX_PARTS), used = 1 + random_below(seed, part_count);

	for (size_t i = 0; i < count; i++)
		add_value(&parts[random_below(seed, used)], values[i], arena);
	while (part_count > 1) {
		size_t at = random_below(seed, part_count);
		struct stats taken = parts[at];
		struct histogram histogram = stats_histogram(&taken, arena);

		parts[at] = parts[--part_count];
		stats_merge(&parts[random_below(seed, part_count)], &taken.moments, &histogram, arena);
	}
	return parts[0];
}

static void assert_matches_two_passes(const struct moments *moments, const uint64_t *sorted, size_t count)
{
	long double mean_above_min = 0, m2 = 0;
	u128 total = 0;

	for (size_t i = 0; i < count; i++) {
		total += sorted[i];
		mean_above_min += (long double)(sorted[i] - sorted[0]) / count;
	}
	for (size_t i = 0; i < count; i++)
		m2 += powl((sorted[i] - sorted[0]) - mean_above_min, 2);
	assert_int_equal(moments->count, count);
	assert_true(moments->total_ns == total);
	assert_int_equal(moments->min_ns, sorted[0]);
	assert_int_equal(moments->max_ns, sorted[count - 1]);
	assert_true(fabsl(moments->m2 - m2) <= 1e-9 * m2);
}

static void any_split_and_order_matches_the_reference(void **state)
{
	static const unsigned per_milles[] = { 500, 900, 990, 999 };
	unsigned past_64_bits = 0;

	for (uint64_t round = 0, seed = 1; round < 3000; round++) {
		uint64_t values[MAX_VALUES], base = (random_next(&seed) >> (1 + random_below(&seed, 12)));
		size_t count = 1 + random_below(&seed, MAX_VALUES);
		struct arena arena = { 0 };
		struct stats merged;

		for (size_t i = 0; i < count; i++)
			values[i] = draw(&seed, round % 5, base);
		merged = merge_at_random(values, count, &seed, &arena);
		qsort(values, count, sizeof(*values), ascending);
		assert_matches_two_passes(&merged.moments, values, count);
		for (size_t i = 0; i < ARRAY_SIZE(per_milles); i++) {
			uint64_t want = values[(count * per_milles[i] + 999) / 1000 - 1];
			uint64_t got = stats_percentile_ns(&merged, per_milles[i]);

			assert_true(fabs((double)got - (double)want) <= 0.07 * want);
			assert_true(got >= values[0] && got <= values[count - 1]);
		}
		past_64_bits += merged.moments.total_ns > UINT64_MAX;
		arena_release(&arena);
	}
	assert_true(past_64_bits > 500);
}

static void exact_sums_give_the_same_state_even_if_the_squares_wrap(void **state)
{
	for (uint64_t round = 0, seed = 2; round < 3000; round++) {
		static const unsigned shapes[] = { 0, 1, 3, 4 };
		uint64_t values[MAX_VALUES], base = random_next(&seed) >> 1;
		size_t count = 1 + random_below(&seed, MAX_VALUES);
		u128 total = 0, squares = 0;
		struct moments moments;

		for (size_t i = 0; i < count; i++) {
			values[i] = draw(&seed, shapes[round % 4], base);
			total += values[i];
			squares += (u128)values[i] * values[i];
		}
		qsort(values, count, sizeof(*values), ascending);
		moments = moments_from_sums(count, total, squares, values[0], values[count - 1]);
		assert_matches_two_passes(&moments, values, count);
	}
}

static void buckets_tile_all_values(void **state)
{
	assert_int_equal(bucket_lowest_ns(0), 0);
	assert_int_equal(bucket_highest_ns(BUCKET_COUNT - 1), UINT64_MAX);
	for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
		assert_int_equal(bucket_of(bucket_lowest_ns(bucket)), bucket);
		assert_int_equal(bucket_of(bucket_highest_ns(bucket)), bucket);
		assert_true(!bucket || bucket_lowest_ns(bucket) == bucket_highest_ns(bucket - 1) + 1);
	}
}

static void one_sample_has_no_deviation(void **state)
{
	assert_true(moments_stddev_ns(&(struct moments){ 7, 1, 7, 7 }) == 0);
	assert_true(moments_stddev_ns(&(struct moments){ 2700, 3, 800, 1000, 20000 }) == 100);
}

static void short_counts_give_what_long_ones_do_past_32_bits(void **state)
{
	for (uint64_t round = 1; round <= 500; round++) {
		struct stats shorts = { .has_short_counts = true }, longs = { 0 };
		struct arena arena = { 0 };
		uint64_t seed = round;

		for (int i = 0; i < 20; i++) {
			const uint64_t value = 1000 << random_below(&seed, 8),
				       count = 1 + (UINT32_MAX >> random_below(&seed, 8));
			const uint16_t bucket = bucket_of(value);
			const struct moments moments = { (u128)value * count, count, value, value };
			const struct histogram histogram = { &bucket, &count, 1 };

			stats_merge(&shorts, &moments, &histogram, &arena);
			stats_merge(&longs, &moments, &histogram, &arena);
			assert_int_equal(shorts.has_short_counts, longs.moments.count <= UINT32_MAX);
			assert_int_equal(shorts.first_bucket, longs.first_bucket);
			assert_int_equal(shorts.bucket_count, longs.bucket_count);
			for (unsigned at = 0; at < longs.bucket_count; at++)
				assert_int_equal(stats_count(&shorts, at), longs.counts[at]);
		}
		arena_release(&arena);
	}
}

static void a_count_never_wraps(void **state)
{
	struct moments half = { 1ull << 63, 1ull << 63, 1, 1 }, whole = half;

	moments_merge(&whole, &half);
	assert_int_equal(whole.count, UINT64_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_split_and_order_matches_the_reference),
		cmocka_unit_test(exact_sums_give_the_same_state_even_if_the_squares_wrap),
		cmocka_unit_test(buckets_tile_all_values),
		cmocka_unit_test(short_counts_give_what_long_ones_do_past_32_bits),
		cmocka_unit_test(a_count_never_wraps),
		cmocka_unit_test(one_sample_has_no_deviation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
