/*
 * bucket.h: the log-linear histogram's buckets, eight to each power of two. Values below 16 have one each.
 *
 * Compiled for BPF too, so it includes nothing and calls nothing.
 */
#pragma once

#define BUCKET_COUNT 496

static inline __attribute__((always_inline)) unsigned bucket_log2(unsigned long long value)
{
#ifdef __bpf__
	/* BPF has no instruction for it. */
	unsigned log = 0;

#pragma unroll
	for (unsigned step = 32; step; step /= 2) {
		if (value >> step) {
			value >>= step;
			log += step;
		}
	}
	return log;
#else
	return 63 - __builtin_clzll(value);
#endif
}

static inline __attribute__((always_inline)) unsigned bucket_of(unsigned long long value_ns)
{
	unsigned shift = bucket_log2(value_ns | 8) - 3;

	return shift * 8 + (unsigned)(value_ns >> shift);
}

static inline unsigned long long bucket_lowest_ns(unsigned bucket)
{
	return bucket < 8 ? bucket : (8ull + bucket % 8) << (bucket / 8 - 1);
}

static inline unsigned long long bucket_highest_ns(unsigned bucket)
{
	return bucket < 8 ? bucket : bucket_lowest_ns(bucket) + ((1ull << (bucket / 8 - 1)) - 1);
}
