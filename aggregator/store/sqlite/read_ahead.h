/* read_ahead.h: gives a list of parts to a scan's visitor, while the next ones are read and decoded. */
#pragma once

#include "aggregator/store/sqlite/parts.h"

/*
 * Visits them in order, on the caller's thread, and notes those that are damaged. Returns the visitor's
 * error, or that of the deadline; a failure of the database ends it too, and stays in `db`.
 */
int read_ahead_visit(struct db *db, const struct scan *scan, const struct part *parts, size_t count,
		     struct error *err);
