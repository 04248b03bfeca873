/* hosts.h: a host's row, while a transaction changes it. */
#pragma once

#include "aggregator/store/sqlite/db.h"

struct host_row {
	uint32_t id, profile;
	struct host host;
	bool forgotten, changed;
	bool has_rollups;  /* some span is rolled_up */
	uint64_t first_ns; /* where its data starts */
	struct span head;  /* the mark before that, if it has a profile */
	VECTOR(struct span) spans;
};

/* Makes the row if there is none. Its text lives in `arena`. */
void host_row_load(struct db *db, const char *name, struct host_row *row, struct arena *arena);
void host_row_add_spans(struct host_row *row, const struct timeline *added);
/* Writes it if it has changed, and frees its spans. */
void host_row_save(struct db *db, struct host_row *row, struct arena *arena);
