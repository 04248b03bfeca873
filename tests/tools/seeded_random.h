/* seeded_random.h: random numbers that are the same in every run. */
#pragma once

#include <stdint.h>

/* SplitMix64: any seed will do. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t bits = *seed += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
	return random_next(seed) % limit;
}
