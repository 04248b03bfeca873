/* hosts.h: a host's row, while a transaction changes it. */
#pragma once

#include "aggregator/store/host_record.h"
#include "aggregator/store/sqlite/db.h"

struct host_row {
	uint32_t id;
	struct host_record record; /* without what history.h keeps */
	bool has_old_seen;
};

/* As host_row_load, but returns false if there is none. */
bool host_row_find(struct db *db, const char *name, struct host_row *row, struct arena *arena);
/* Makes the row if there is none, and mends it if it is damaged. Its text lives in `arena`. */
void host_row_load(struct db *db, const char *name, struct host_row *row, struct arena *arena);
/* Comes before host_record_enter. */
void host_row_prepare(struct db *db, struct host_row *row, const struct arrival *arrival,
		      struct arena *arena);
/* Writes it if it has changed, and releases its record. */
void host_row_save(struct db *db, struct host_row *row, struct arena *arena);

/* Whether a quantum of the host starts in this time. */
bool db_host_reported(struct db *db, uint32_t id, uint64_t since_ns, uint64_t until_ns);
/* Loads and saves every row that is damaged. */
void db_mend_hosts(struct db *db);
/* For the migration from format 1, which had a table for the identities. */
void db_move_seen_to_hosts(struct db *db);
