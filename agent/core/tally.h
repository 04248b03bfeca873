/*
 * tally.h: exact integer sums over the samples of one thread. Compiled for BPF and for user space.
 *
 * BPF has no floating point, and integers are cheaper than a Welford step anyway: they become the Welford
 * state once, when the quantum closes. A thread's samples do not overlap, so their total fits in 64 bits
 * and the sum of their squares in 128.
 */
#pragma once

/* It starts zeroed. */
struct tally {
	unsigned long long count, total_ns;
	unsigned long long squares_low, squares_high;
	unsigned long long max_ns;
	unsigned long long inverted_min_ns; /* ~min, so that zero is the right start */
};

static inline __attribute__((always_inline)) void tally_add(struct tally *tally,
							    unsigned long long duration_ns)
{
	unsigned long long square_low = duration_ns * duration_ns;

	tally->count++;
	tally->total_ns += duration_ns;
	/* Past four seconds the square has an upper half, and BPF has no wide multiplication. */
	if (__builtin_expect(duration_ns >> 32 != 0, 0)) {
		unsigned long long high = duration_ns >> 32, low = (unsigned)duration_ns;

		tally->squares_high += high * high + ((high * low + (low * low >> 33)) >> 31);
	}
	unsigned long long sum = tally->squares_low + square_low;

	/* BPF has no carry flag, and clang would take two branches to imitate one. */
	__asm__("" : "+r"(sum));
	tally->squares_low = sum;
	if (__builtin_expect(sum < square_low, 0))
		tally->squares_high++;
	if (duration_ns > tally->max_ns)
		tally->max_ns = duration_ns;
	if (~duration_ns > tally->inverted_min_ns)
		tally->inverted_min_ns = ~duration_ns;
}

#ifndef __bpf__
#include "common/model/stats.h"

/* Of a tally with at least one sample. */
static inline struct moments tally_moments(const struct tally *tally)
{
	return moments_from_sums(tally->count, tally->total_ns,
				 (u128)tally->squares_high << 64 | tally->squares_low,
				 ~tally->inverted_min_ns, tally->max_ns);
}
#endif
