/* stats.c: Chan's merge of Welford states, and histograms beside them. */
#include "common/model/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/wide.h"

/*
 * What the distance between two means adds to M2. The distance is taken in integers: the difference of
 * two rounded means would be all error where they are huge and nearly equal.
 */
static inline double m2_between(const struct moments *a, const struct moments *b)
{
	double a_count = a->count, b_count = b->count, distance;

	if (!((a->total_ns | b->total_ns) >> 64)) {
		u128 left = (u128)(uint64_t)a->total_ns * b->count,
		     right = (u128)(uint64_t)b->total_ns * a->count;

		/*
		 * Both products are below 2^128 - 2^64, so a difference that wraps around cannot pass for a
		 * small one. The sign does not matter to a square, and a branch on it would be a coin toss.
		 */
		if (__builtin_expect(left - right == (u128)(int64_t)(left - right), 1))
			distance = (int64_t)(left - right);
		else
			distance = left > right ? left - right : right - left;
		return distance * distance / (a_count * b_count * (a_count + b_count));
	}
	distance = (double)((__int128)(a->total_ns / a->count) - (__int128)(b->total_ns / b->count)) +
		   (u128_to_double(a->total_ns % a->count) / a_count -
		    u128_to_double(b->total_ns % b->count) / b_count);
	return distance * distance * (a_count * b_count / (a_count + b_count));
}

void moments_merge(struct moments *into, const struct moments *from)
{
	if (!from->count)
		return;
	if (!into->count) {
		*into = *from;
		return;
	}
	into->m2 += from->m2 + m2_between(into, from);
	/* The count stops at its limit. Only made-up data gets there, but a wrapped one reads as damage. */
	into->count += MIN(from->count, UINT64_MAX - into->count);
	into->total_ns += from->total_ns;
	into->min_ns = MIN(into->min_ns, from->min_ns);
	into->max_ns = MAX(into->max_ns, from->max_ns);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

double lower_median(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[(count - 1) / 2];
}

struct moments moments_from_sums(uint64_t count, u128 total_ns, u128 squares, uint64_t min_ns,
				 uint64_t max_ns)
{
	struct moments moments = { .total_ns = total_ns, .count = count, .min_ns = min_ns, .max_ns = max_ns };
	u128 whole, rest;

	if (!count)
		return (struct moments){ 0 };
	/* With total = whole * count + rest: M2 = squares - whole * (total + rest) - rest^2 / count. */
	whole = total_ns / count;
	rest = total_ns % count;
	moments.m2 = u128_to_double(squares - whole * (total_ns + rest) - rest * rest / count) -
		     u128_to_double(rest * rest % count) / count;
	return moments;
}

double moments_mean_ns(const struct moments *moments)
{
	return moments->count ? u128_to_double(moments->total_ns) / moments->count : 0;
}

double moments_stddev_ns(const struct moments *moments)
{
	return moments->count > 1 ? sqrt(moments->m2 / (moments->count - 1)) : 0;
}

/*
 * Makes room for the buckets `first` to `last`. It adds spare ones, since each widening wastes the old array
 * in the arena: the first time a share of the range, mostly above it, and later 16 on a side that was too
 * short.
 */
static void widen(struct stats *stats, unsigned first, unsigned last, struct arena *arena)
{
	const unsigned below = stats->bucket_count ? 16 : (last - first) / 16;
	const unsigned above = stats->bucket_count ? 16 : (last - first) / 5;
	unsigned old_first = stats->bucket_count ? stats->first_bucket : BUCKET_COUNT;
	unsigned old_end = stats->bucket_count ? old_first + stats->bucket_count : 0;
	unsigned new_first = first < old_first ? first - MIN(first, below) : old_first;
	unsigned new_end = last >= old_end ? MIN(last + 1 + above, BUCKET_COUNT) : old_end;
	const size_t count_bytes = stats_bytes_of_a_count(stats);
	char *counts = arena_zero(arena, (new_end - new_first) * count_bytes);

	if (stats->bucket_count)
		memcpy(counts + (old_first - new_first) * count_bytes, stats->counts,
		       stats_counts_bytes(stats));
	stats->counts = (void *)counts;
	stats->first_bucket = new_first;
	stats->bucket_count = new_end - new_first;
}

static void lengthen_counts(struct stats *stats, struct arena *arena)
{
	uint64_t *counts =
		stats->bucket_count ? arena_alloc(arena, stats->bucket_count * sizeof(*counts)) : NULL;

	for (unsigned i = 0; i < stats->bucket_count; i++)
		counts[i] = stats->short_counts[i];
	stats->counts = counts;
	stats->has_short_counts = false;
}

static inline void add_count(const struct stats *into, bool is_short, const struct histogram *from, size_t i)
{
	const size_t index = (size_t)from->buckets[i] - into->first_bucket;

	if (is_short)
		into->short_counts[index] += (uint32_t)from->counts[i];
	else
		into->counts[index] += from->counts[i];
}

/* It is compiled once for each length of counts. Its copies of the two sides can stay in registers. */
static inline __attribute__((always_inline)) void add_counts(const struct stats into, bool is_short,
							     const struct histogram from)
{
	size_t i = 0;

	for (; i + 4 <= from.length; i += 4)
#pragma GCC unroll 4
		for (size_t lane = i; lane < i + 4; lane++)
			add_count(&into, is_short, &from, lane);
	for (; i < from.length; i++)
		add_count(&into, is_short, &from, i);
}

void stats_merge(struct stats *into, const struct moments *moments, const struct histogram *histogram,
		 struct arena *arena)
{
	unsigned first, last;

	moments_merge(&into->moments, moments);
	if (!histogram || !histogram->length)
		return;
	first = histogram->buckets[0];
	last = histogram->buckets[histogram->length - 1];
	if (into->has_short_counts && into->moments.count > UINT32_MAX)
		lengthen_counts(into, arena);
	if (first < into->first_bucket || last >= (unsigned)into->first_bucket + into->bucket_count)
		widen(into, first, last, arena);
	if (into->has_short_counts)
		add_counts(*into, true, *histogram);
	else
		add_counts(*into, false, *histogram);
}

struct histogram stats_histogram(const struct stats *stats, struct arena *arena)
{
	uint32_t length = 0;
	uint16_t *buckets;
	uint64_t *counts;

	for (unsigned i = 0; i < stats->bucket_count; i++)
		length += stats_count(stats, i) != 0;
	buckets = arena_alloc(arena, length * sizeof(*buckets));
	counts = arena_alloc(arena, length * sizeof(*counts));
	/* An empty bucket is written too, and then overwritten: a branch here would be a coin toss. */
	for (unsigned i = 0, at = 0; at < length; i++) {
		buckets[at] = stats->first_bucket + i;
		counts[at] = stats_count(stats, i);
		at += stats_count(stats, i) != 0;
	}
	return (struct histogram){ buckets, counts, length };
}

uint64_t stats_percentile_ns(const struct stats *stats, unsigned per_mille)
{
	const struct moments *moments = &stats->moments;
	uint64_t rank = ((u128)moments->count * per_mille + 999) / 1000, seen = 0;

	if (rank <= 1)
		return moments->min_ns;
	for (unsigned i = 0; i < stats->bucket_count && rank < moments->count; i++) {
		seen += stats_count(stats, i);
		if (seen >= rank) {
			uint64_t low_ns = MAX(bucket_lowest_ns(stats->first_bucket + i), moments->min_ns);
			uint64_t high_ns = MIN(bucket_highest_ns(stats->first_bucket + i), moments->max_ns);

			return low_ns + (high_ns - low_ns) / 2;
		}
	}
	return moments->max_ns;
}
