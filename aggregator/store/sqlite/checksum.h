/* checksum.h: the checksum of a row's values, in C and as the SQL function checksum(...). */
#pragma once

#include "aggregator/store/sqlite/db.h"

#define CHECKSUM_START UINT64_C(0x6b766d7374617432)

/* Any change of `state` or of `value` alone changes the result. */
static inline uint64_t checksum_add(uint64_t state, uint64_t value)
{
	state = (state ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return state ^ state >> 32;
}

/* From 1 to 2^31 - 1: SQLite stores that in four bytes, sums cannot overflow, and no row counts as 0. */
static inline int64_t checksum_finish(uint64_t state)
{
	return checksum_add(state, 0) >> 33 ?: 1;
}

/* Of the parameters before the first CHECKSUM, or of all. */
int64_t checksum_of_parameters(const struct sql_parameter *parameters);
#define checksum_of(...) checksum_of_parameters(PARAMETERS(__VA_ARGS__))
int64_t checksum_of_columns(sqlite3_stmt *row, int count);
int checksum_register(sqlite3 *sqlite);

/* Whether column `count` is the checksum of those before it. Format 1 has none, and passes. */
bool db_is_sound(const struct db *db, sqlite3_stmt *row, int count);
/* As db_row, for rows that end in their checksum. At one that is damaged, it fails with db_damaged(what). */
bool db_sound_row(struct db *db, sqlite3_stmt *rows, const char *what);
/* Whether `sum` is what `totals` has for the table, so that no row has gone or doubled. */
bool db_is_total(struct db *db, const char *table, int64_t sum);
