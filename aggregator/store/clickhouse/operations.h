/* operations.h: the functions of struct backend, which open.c gathers. */
#pragma once

#include "aggregator/store/clickhouse/cluster.h"
#include "aggregator/store/lapse.h"

/* put.c */
int clickhouse_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns,
		   struct error *err);

/* hosts.c */
int clickhouse_hosts(struct store *store, bool with_retired, struct arena *arena, struct host **hosts,
		     size_t *count, struct error *err);
int clickhouse_forget_hosts(struct store *store, const struct strings *names, struct error *err);
int clickhouse_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
			 struct timeline **timelines, size_t *count, struct error *err);

/* records.c */
int clickhouse_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
			   struct error *err);
int clickhouse_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
			   struct record **records, size_t *count, struct error *err);

/* snapshot.c */
int clickhouse_holes(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
		     struct arena *arena, struct hole **holes, size_t *count, struct error *err);
int clickhouse_begin_read(struct store *store, struct error *err);
void clickhouse_end_read(struct store *store);

/* scan.c */
int clickhouse_scan(struct store *store, const struct scan *scan, struct error *err);

/* slow_table.c */
int clickhouse_scan_slow(struct store *store, const struct slow_scan *scan, struct error *err);
int clickhouse_drop_slow(struct store *store, uint64_t fresh_ns, struct error *err);

/* weights.c */
int clickhouse_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err);

/* compact.c */
int clickhouse_compact(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err);

/* lapse.c */
int clickhouse_forget(struct store *store, struct lapse *lapse, struct error *err);

/* expire.c */
int clickhouse_oldest(struct store *store, struct level level, struct batch *batch, struct error *err);
int clickhouse_drop(struct store *store, struct level level, const struct batch *batch, struct error *err);
int clickhouse_tidy(struct store *store, uint64_t cap_bytes, struct error *err);
void overview_release(struct shard *shard);
