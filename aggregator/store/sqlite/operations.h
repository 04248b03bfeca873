/* operations.h: the functions of struct backend, which open.c gathers, and what they share with put.c. */
#pragma once

#include "aggregator/store/sqlite/db.h"

/* put.c */
int db_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err);

/* hosts.c */
int db_hosts(struct store *store, bool with_retired, struct arena *arena, struct host **hosts, size_t *count,
	     struct error *err);
int db_forget_hosts(struct store *store, const struct strings *names, struct error *err);
int db_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
		 struct timeline **timelines, size_t *count, struct error *err);

/* records.c */
int db_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
		   struct error *err);
int db_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
		   struct record **records, size_t *count, struct error *err);

/* scan.c */
int db_scan(struct store *store, const struct scan *scan, struct error *err);
int db_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err);

/* slow_rows.c */
int db_scan_slow(struct store *store, const struct slow_scan *scan, struct error *err);
int db_drop_slow(struct store *store, uint64_t fresh_ns, struct error *err);
/* Within a write. Returns false if the store had it. */
bool db_add_slow_row(struct db *db, const struct arrival *arrival, uint64_t now_ns);
/* Within a write: deletes the rows of this start whose bytes are damaged, and lists the loss. */
void db_set_aside_slow_rows(struct db *db, uint64_t start_ns);

/* compact.c */
int db_compact(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err);

/* expire.c */
int db_holes(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct hole **holes, size_t *count, struct error *err);
int db_oldest(struct store *store, struct level level, struct batch *batch, struct error *err);
int db_oldest_before(struct store *store, struct level level, uint64_t time_ns, struct batch *batch,
		     struct error *err);
int db_drop(struct store *store, struct level level, const struct batch *batch, struct error *err);
/* Within a write. */
void db_add_hole(struct db *db, struct hole hole);

/* forget.c */
int db_forget(struct store *store, struct lapse *lapse, struct error *err);

/* space.c */
int db_used_bytes(struct store *store, uint64_t *used_bytes, struct error *err);
int db_tidy(struct store *store, uint64_t cap_bytes, struct error *err);

/* verify.c */
int db_verify(struct store *store, struct verification *verification, struct error *err);
int db_accept_damage(struct store *store, struct error *err);

/* copy.c */
int db_backup(struct store *store, const char *folder, struct error *err);
int db_salvage(struct store *store, const char *folder, struct error *err);
