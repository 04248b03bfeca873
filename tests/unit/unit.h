/* unit.h: cmocka, and the assertions and helpers that all unit tests share. */
#pragma once

#include <ftw.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tests/tools/seeded_random.h"

/* 2026-01-01T00:00:00Z */
#define EPOCH_NS (1767225600 * NS_PER_S)

/* For a call that fills in the `struct error err` that is in scope. */
#define assert_ok(call)                              \
	do {                                         \
		if ((call) < 0)                      \
			fail_msg("%s", err.message); \
	} while (0)

/* cmocka's own comparison of floats takes NaN and infinity to be equal to any number. */
#undef assert_float_equal
#define assert_near(got, wanted, tolerance)                                                     \
	do {                                                                                    \
		const double got_ = (got), wanted_ = (wanted);                                  \
		if (!(fabs(got_ - wanted_) <= (tolerance)))                                     \
			fail_msg("%.12g is not within %s of %.12g", got_, #tolerance, wanted_); \
	} while (0)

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

static inline uint64_t number_from_environment(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);
	uint64_t number;
	char *end;

	if (!text)
		return otherwise;
	number = strtoull(text, &end, 10);
	if (end == text || *end)
		fail_msg("%s must be a number, not \"%s\"", name, text);
	return number;
}

/* Reads a whole file into `buffer` and ends it with a 0. Returns its size. */
static inline size_t read_whole_file(const char *path, void *buffer, size_t capacity_bytes)
{
	FILE *file = fopen(path, "re");
	size_t size_bytes = 0;

	if (file) {
		size_bytes = fread(buffer, 1, capacity_bytes - 1, file);
		fclose(file);
	}
	if (!size_bytes || size_bytes == capacity_bytes - 1)
		fail_msg("%s is missing, empty or too large", path);
	((char *)buffer)[size_bytes] = '\0';
	return size_bytes;
}

static inline int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

static inline int remove_tree(const char *folder)
{
	return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
