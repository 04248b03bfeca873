/*
 * bucket.h: the log-linear histogram's buckets, eight to each power of two. Values below 16 have one each.
 *
 * Compiled for BPF too, so it includes nothing and calls nothing.
 */
#pragma once

#define BUCKET_COUNT 496

/*
 * For BPF, which has no instruction for it. The two branches go the same way for nearly all exits. The
 * finer steps would not, so they use a subtraction's borrow, and for the last four bits a table in a
 * constant.
 */
static inline __attribute__((always_inline)) unsigned bucket_log2_by_halves(unsigned long long value)
{
	unsigned long long log = 0;

	if (__builtin_expect(value >> 16 != 0, 0))
		log = value >> 48 ? 48 : value >> 32 ? 32 : 16;
	value >>= log;
	unsigned long long by_8 = (0xff - value) >> 60 & 8;
	unsigned long long by_4 = (0xf - (value >> by_8)) >> 60 & 4;

	return log + by_8 + by_4 + (0xffffaa50 >> (value >> by_8 >> by_4) * 2 & 3);
}

static inline __attribute__((always_inline)) unsigned bucket_log2(unsigned long long value)
{
#ifdef __bpf__
	return bucket_log2_by_halves(value);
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
