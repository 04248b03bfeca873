/* checksum.c: a value counts the same as a parameter, as a column and as an argument in SQL. */
#include "aggregator/store/sqlite/checksum.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#define NULL_WORD UINT64_C(0x8000000000000001)

/* A flipped bit may change just the type of a value, so the same bytes count differently in each type. */
#define TEXT_SEED 1

/* SQLite stores NaN as NULL, and a whole number as an integer. */
static uint64_t word_of_real(double real)
{
	uint64_t word;

	if (isnan(real))
		return NULL_WORD;
	if (fabs(real) < 0x1p62 && real == trunc(real))
		return (int64_t)real;
	memcpy(&word, &real, sizeof(word));
	return ~word;
}

static uint64_t word_of_parameter(const struct sql_parameter *parameter)
{
	const char *data = parameter->data ?: "";

	switch (parameter->type) {
	case PARAMETER_REAL:
		return word_of_real(parameter->real);
	case PARAMETER_TEXT:
		return XXH3_64bits_withSeed(data, strlen(data), TEXT_SEED);
	case PARAMETER_BLOB:
		return XXH3_64bits(data, parameter->integer);
	default:
		return parameter->integer;
	}
}

static uint64_t word_of_value(sqlite3_value *value)
{
	int type = sqlite3_value_type(value);
	const void *data;

	switch (type) {
	case SQLITE_INTEGER:
		return sqlite3_value_int64(value);
	case SQLITE_FLOAT:
		return word_of_real(sqlite3_value_double(value));
	case SQLITE_NULL:
		return NULL_WORD;
	default:
		data = sqlite3_value_blob(value) ?: "";
		return XXH3_64bits_withSeed(data, sqlite3_value_bytes(value),
					    type == SQLITE_TEXT ? TEXT_SEED : 0);
	}
}

int64_t checksum_of_parameters(const struct sql_parameter *parameters)
{
	uint64_t state = CHECKSUM_START;

	for (; parameters->type != PARAMETER_END && parameters->type != PARAMETER_CHECKSUM; parameters++)
		state = checksum_add(state, word_of_parameter(parameters));
	return checksum_finish(state);
}

int64_t checksum_of_columns(sqlite3_stmt *row, int count)
{
	uint64_t state = CHECKSUM_START;

	for (int i = 0; i < count; i++)
		state = checksum_add(state, word_of_value(sqlite3_column_value(row, i)));
	return checksum_finish(state);
}

static void checksum_in_sql(sqlite3_context *context, int count, sqlite3_value **values)
{
	uint64_t state = CHECKSUM_START;

	for (int i = 0; i < count; i++)
		state = checksum_add(state, word_of_value(values[i]));
	sqlite3_result_int64(context, checksum_finish(state));
}

int checksum_register(sqlite3 *sqlite)
{
	return sqlite3_create_function(sqlite, "checksum", -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
				       checksum_in_sql, NULL, NULL);
}

bool db_is_sound(const struct db *db, sqlite3_stmt *row, int count)
{
	return db->version == 1 || sqlite3_column_int64(row, count) == checksum_of_columns(row, count);
}

bool db_sound_row(struct db *db, sqlite3_stmt *rows, const char *what)
{
	if (db_row(db, rows) && db_is_sound(db, rows, sqlite3_column_count(rows) - 1))
		return true;
	if (sqlite3_stmt_busy(rows))
		db_damaged(db, what);
	return false;
}

bool db_is_total(struct db *db, const char *table, int64_t sum)
{
	return db->version == 1 ||
	       db_number(db, 0, "SELECT sum FROM totals WHERE name = ?", TEXT(table)) == sum;
}
