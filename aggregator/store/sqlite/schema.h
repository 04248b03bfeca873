/* schema.h: the tables of the file, and the steps by which each version of them leads to the next. */
#pragma once

#include "aggregator/store/sqlite/db.h"

#define FORMAT_VERSION 2
#define APPLICATION_ID 0x6b766d73 /* "kvms" */

/* The columns that a row's checksum covers, in order. */
#define PART_COLUMNS "level, start_ns, host, profile, pack, head_at, head_bytes, tail_at, tail_bytes, roster"
#define PENDING_COLUMNS PART_COLUMNS ", batch_ns"
#define DIGEST_COLUMNS PART_COLUMNS ", source_sum"
#define BATCH_COLUMNS "level, batch_ns, fresh_ns, touched_ns"
#define HOLE_COLUMNS "level, since_ns, until_ns, fresh_ns"
#define RECORD_COLUMNS "kind, name, data"
#define ROSTER_COLUMNS "id, period, scope_ns, hash"
#define SLOW_COLUMNS "start_ns, host, run, sequence, longest_ns, hash"
#define OLD_SPAN_COLUMNS "host, since_ns, until_ns, missing, spans"
/* What `totals` adds up for old_spans. Its index has these columns, so a reader need not touch the table. */
#define OLD_SPAN_TERM(row) "((" row "host * 1000003 + " row "until_ns % 2147483647) % 2147483647 + 1)"
#define OLD_SEEN_COLUMNS "host, run, first, last, since_ns, until_ns"
#define LOSS_COLUMNS "until_ns, since_ns, host, profile, levels, accepted"
/* A host's row has three checksums, so that damage takes only a part of it: `checksum` covers id and name. */
#define HOST_SPAN_COLUMNS "id, spans"
#define HOST_STATUS_COLUMNS                                                                           \
	"id, profile, flags, last_seen_ns, data_until_ns, quantum_ns, lost_events, version, key_id, " \
	"skew_ns, cpu_percent, resident_bytes, spooled_bytes, dropped_quanta, cloned_ns, seen"

struct db_table {
	const char *name;
	const char *is_sound; /* an SQL condition on a row */
	/* The start of its key: a level or 0, and a number. A copy goes on from these past a broken page. */
	const char *major, *minor;
	const char *term;	 /* if not NULL, triggers keep the sum of this over its rows in `totals` */
	bool is_huge;		 /* it cannot be rebuilt in place */
	const char *name_column; /* of a table that db_read_name reads */
};

/* Those of all versions, in the order in which they are copied. It ends with a NULL name. */
extern const struct db_table db_tables[];

bool schema_has_table(struct db *db, const char *name);
bool schema_is_sound(struct db *db);

/* Takes the file from its version, which is 0 if it is blank, to `version`, within a transaction. */
void schema_migrate(struct db *db, int version);
/*
 * At the start of a transaction: notices that the file has been migrated, and for a write, migrates it. Until
 * then, temporary views make an older format read like this one.
 */
void schema_follow(struct db *db);
/* Whether a migration has left work on large tables; and a short step of that, within a write. */
bool schema_has_backfill(struct db *db);
void schema_backfill(struct db *db, uint64_t end_ns);
