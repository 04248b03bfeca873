/* unit.h: cmocka, and the seeded random numbers of the property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                      \
	do {                                                             \
		if (!strstr(text, part))                                 \
			fail_msg("\"%s\" is not in \"%s\"", part, text); \
	} while (0)

/* What main returns if it could not run all its tests. CTest shows that as skipped; in CI it is a failure. */
static inline int skipped_for_lack_of(const char *what)
{
	print_message("skipped: needs %s\n", what);
	return getenv("CI") ? EXIT_FAILURE : SKIPPED_STATUS;
}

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
