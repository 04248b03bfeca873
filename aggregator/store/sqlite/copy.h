/* copy.h: copies what is sound of a table. */
#pragma once

#include "aggregator/store/sqlite/schema.h"

/*
 * Within a read of `from` and a write of `to`, which are two handles since SQLite lets no transaction write
 * once it has met a corrupt page. A huge table is committed piece by piece.
 */
void db_copy_table(struct db *from, struct db *to, const struct db_table *table);
