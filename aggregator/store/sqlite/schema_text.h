/* schema_text.h: mends the SQL by which SQLite knows the tables. One flipped bit in it can hide them all. */
#pragma once

#include "aggregator/store/sqlite/db.h"

/*
 * For a handle that may write, outside a transaction. It puts back the text that a new store has, but only if
 * the checksum of the schema then holds. Returns whether it has changed the file.
 */
bool schema_text_mend(struct db *db);
