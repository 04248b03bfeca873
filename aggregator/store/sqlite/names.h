/* names.h: text that many blocks share is stored once and known by number: hosts, profiles and rosters. */
#pragma once

#include "aggregator/store/sqlite/db.h"

#define NO_HOST 0 /* in the rollups of groups */

/* A row of `hosts` or of `profiles`, as it was written. */
struct stored_name {
	int64_t id, checksum;
	struct bytes text; /* a NUL follows it */
};

/*
 * Reads a row that starts with its id, its name and their checksum. All of a host's or a profile's data
 * rests on that, so if it is damaged, the copy in the table's index is used. False if that is no good either.
 */
bool db_read_name(struct db *db, const char *table, sqlite3_stmt *row, struct stored_name *name,
		  struct arena *arena);

/* These yield NULL for what is damaged, and after a failure. */
const char *db_host_name(struct db *db, uint32_t id);
const struct profile *db_profile(struct db *db, uint32_t id);
/* Valid until the next call; its VMs stay until db_limit_rosters, which is due between two parts. */
const struct roster *db_roster(struct db *db, int64_t id, bool has_labels);
bool db_has_too_many_rosters(const struct db *db);
void db_limit_rosters(struct db *db);

/* Reads all names, and returns the id after the last. */
uint32_t db_load_host_names(struct db *db);
/* The id of one of those, or 0. It does not rest on the table's index, which has no checksum. */
uint32_t db_host_id(struct db *db, const char *name);

/* After a failure, it yields a placeholder. */
const struct profile *db_add_profile(struct db *db, const char *host_group, const struct labels *labels,
				     unsigned events);
int64_t db_add_roster(struct db *db, enum period period, const struct summary *summary);
/* Drops a few of the rosters that no batch of the period but this one can need. False once none are left. */
bool db_drop_rosters(struct db *db, enum period period, uint64_t batch_ns);
void db_forget_rosters(struct db *db);
void db_forget_names(struct db *db);
/* At the start of a transaction: forgets them if some have been deleted, or if they take much memory. */
void db_follow_names(struct db *db);
