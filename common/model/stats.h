/* stats.h: the statistics of a set of durations, and the one way to merge two sets. */
#pragma once

#include "common/base/arena.h"
#include "common/model/bucket.h"

/* The Welford state, with the mean kept exactly as total over count. All zero for an empty set. */
struct moments {
	u128 total_ns;
	uint64_t count, min_ns, max_ns;
	double m2; /* the sum of squared distances from the mean */
};

/* Exact but for m2, which holds to 1e-9 in any order. Either side may be empty. */
void moments_merge(struct moments *into, const struct moments *from);
/* From exact sums, with no cancellation. `squares` may have wrapped, as long as m2 is below 2^128. */
struct moments moments_from_sums(uint64_t count, u128 total_ns, u128 squares, uint64_t min_ns,
				 uint64_t max_ns);
double moments_mean_ns(const struct moments *moments);
/* Of the sample, so 0 for fewer than two. */
double moments_stddev_ns(const struct moments *moments);

/* Sorts the values, of which there is at least one. Of an even count it takes the lower middle one. */
double lower_median(double *values, size_t count);

/*
 * A borrowed, sparse histogram: buckets ascend within bucket_of(min)..bucket_of(max), and no count is 0.
 * It is empty where a reader was told that it may skip histograms.
 */
struct histogram {
	const uint16_t *buckets;
	const uint64_t *counts;
	uint32_t length;
};

/* Accumulates moments and histograms. It starts zeroed, and its memory comes from the caller's arena. */
struct stats {
	struct moments moments;
	union { /* of the buckets from first_bucket on */
		uint64_t *counts;
		uint32_t *short_counts;
	};
	uint16_t first_bucket, bucket_count;
	/*
	 * An owner of very many may set this while it is empty, which halves their memory. stats_merge clears
	 * it once there are more samples than a short count holds.
	 */
	bool has_short_counts;
};

/* The count of the bucket first_bucket + `index`. */
static inline uint64_t stats_count(const struct stats *stats, unsigned index)
{
	return stats->has_short_counts ? stats->short_counts[index] : stats->counts[index];
}

static inline size_t stats_bytes_of_a_count(const struct stats *stats)
{
	return stats->has_short_counts ? sizeof(uint32_t) : sizeof(uint64_t);
}

static inline size_t stats_counts_bytes(const struct stats *stats)
{
	return stats->bucket_count * stats_bytes_of_a_count(stats);
}

void stats_merge(struct stats *into, const struct moments *moments, const struct histogram *histogram,
		 struct arena *arena);
/* The sparse form, allocated in `arena`. */
struct histogram stats_histogram(const struct stats *stats, struct arena *arena);
/* By nearest rank, `per_mille` being 990 for p99; within 7%, and never outside min..max. */
uint64_t stats_percentile_ns(const struct stats *stats, unsigned per_mille);
