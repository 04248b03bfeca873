/* slow_table.c: stores, scans and drops the rows of slow samples. */
#include "aggregator/store/clickhouse/slow_table.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"

#define KEY_COLUMNS "start_ns, host, run, sequence"
/* A scan asks for whole seconds at a time, until they hold this many rows. */
#define ROWS_AT_ONCE 20000
#define DROP_INTERVAL_NS (2 * NS_PER_S)

/* Returns false if the map had the key already. */
static bool add_key(struct keymap *keys, uint64_t start_ns, const char *host, struct identity identity,
		    struct arena *arena)
{
	size_t known = keymap_count(keys);

	return keymap_add_text(keys, arena_printf(arena, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %s", start_ns,
						  identity.run, identity.sequence, host)) == known;
}

static void load_keys(struct shard *shard, struct range starts, const struct strings *hosts,
		      struct keymap *keys)
{
	sql_add(shard,
		"SELECT " KEY_COLUMNS " FROM slow_samples WHERE start_ns >= %" PRIu64
		" AND start_ns < %" PRIu64,
		starts.since_ns, starts.until_ns);
	sql_and_host_in(shard, hosts);
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		uint64_t start_ns = get_u64(&rows);
		const char *host = get_text(&rows);
		uint64_t run = get_u64(&rows), sequence = get_u64(&rows);

		add_key(keys, start_ns, host, (struct identity){ run, sequence }, &shard->arena);
	}
}

static void judge_lone_samples(struct shard *shard, struct arrival *const *arrivals, size_t count)
{
	struct range starts = RANGE_NONE;
	struct strings hosts = { 0 };
	struct keymap keys = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (!arrival_is_only_slow_samples(arrivals[i]))
			continue;
		range_include(&starts, arrivals[i]->summary->start_ns);
		strings_add(&hosts, arrivals[i]->summary->host, &shard->arena);
	}
	if (!hosts.count)
		return;
	load_keys(shard, starts, &hosts, &keys);
	for (size_t i = 0; i < count; i++) {
		const struct summary *summary = arrivals[i]->summary;
		bool is_lone = arrival_is_only_slow_samples(arrivals[i]), is_new;

		if (!is_lone && !(arrivals[i]->is_new && summary->slow_sample_count))
			continue;
		is_new = add_key(&keys, summary->start_ns, summary->host, arrival_identity(arrivals[i]),
				 &shard->arena);
		if (is_lone)
			arrivals[i]->is_new = is_new;
	}
	keymap_release(&keys);
}

void slow_table_put(struct shard *shard, struct arrival *const *arrivals, size_t count, uint64_t now_ns)
{
	struct buffer *out = &shard->request;

	judge_lone_samples(shard, arrivals, count);
	for (size_t i = 0; i < count; i++) {
		struct slow_row row;

		if (!arrivals[i]->is_new || !arrivals[i]->summary->slow_sample_count)
			continue;
		row = slow_row_of(arrivals[i], now_ns, &shard->arena);
		put_u64(out, row.start_ns);
		put_text(out, row.host);
		put_u64(out, row.identity.run);
		put_u64(out, row.identity.sequence);
		put_u64(out, row.fresh_ns);
		put_u64(out, row.longest_ns);
		put_blob(out, row.data.data, row.data.size);
	}
	shard_insert(shard, "slow_samples (" KEY_COLUMNS ", fresh_ns, longest_ns, data)");
}

static void sql_from_where(struct shard *shard, const struct slow_scan *scan, struct range window,
			   const struct strings *hosts)
{
	sql_add(shard,
		" FROM slow_samples WHERE start_ns >= %" PRIu64 " AND start_ns < %" PRIu64
		" AND longest_ns > %" PRIu64,
		MAX(window.since_ns, scan->since_ns), MIN(window.until_ns, scan->until_ns),
		scan->longer_than_ns);
	sql_and_host_in(shard, hosts);
}

static struct strings selected_hosts(struct shard *shard, const struct slow_scan *scan, struct arena *arena)
{
	struct strings hosts = { 0 };

	sql_add(shard, "SELECT DISTINCT host");
	sql_from_where(shard, scan, RANGE_ALL, &hosts);
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		const char *host = get_text(&rows);

		if (selection_has_host_name(scan->selection, host))
			strings_add(&hosts, arena_strdup(arena, host), arena);
	}
	return hosts;
}

static void visit_window(struct shard *shard, const struct slow_scan *scan, struct range window,
			 const struct strings *hosts)
{
	struct reader rows;

	arena_reset(&shard->arena);
	sql_add(shard, "SELECT data FROM (SELECT " KEY_COLUMNS ", data");
	sql_from_where(shard, scan, window, hosts);
	sql_add(shard, " ORDER BY " KEY_COLUMNS " LIMIT 1 BY " KEY_COLUMNS ")");
	rows = shard_select(shard);
	pthread_mutex_lock(&shard->cluster->lock);
	while (shard_next(shard, &rows)) {
		struct bytes data;

		data.data = (const void *)get_blob(&rows, &data.size);
		if (!rows.cut_short)
			shard->failure = scan->visit(scan->context, data, &shard->err);
		shard->failure = MIN(shard->failure, 0);
	}
	pthread_mutex_unlock(&shard->cluster->lock);
}

static void visit_all(struct shard *shard, const struct slow_scan *scan, const struct strings *hosts)
{
	VECTOR(uint64_t) ends_ns = { 0 };
	uint64_t count = 0, since_ns = 0;

	sql_add(shard, "SELECT intDiv(start_ns, %" PRIu64 ") AS second, count()", NS_PER_S);
	sql_from_where(shard, scan, RANGE_ALL, hosts);
	sql_add(shard, " GROUP BY second ORDER BY second");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		uint64_t end_ns = (get_u64(&rows) + 1) * NS_PER_S;

		count += get_u64(&rows);
		if (count < ROWS_AT_ONCE && rows.at < rows.end)
			continue;
		*VECTOR_PUSH(&ends_ns) = end_ns;
		count = 0;
	}
	for (size_t i = 0; i < ends_ns.count && !shard->failure; since_ns = ends_ns.items[i++])
		visit_window(shard, scan, (struct range){ since_ns, ends_ns.items[i] }, hosts);
	free(ends_ns.items);
}

static void scan_shard(struct shard *shard, void *context)
{
	const struct slow_scan *scan = context;
	bool by_name = selection_narrows(scan->selection, SELECT_HOSTS);
	struct strings hosts = { 0 };
	struct arena arena = { 0 };

	if (shard->format < 2)
		return;
	if (by_name)
		hosts = selected_hosts(shard, scan, &arena);
	if (!by_name || hosts.count)
		visit_all(shard, scan, &hosts);
	arena_release(&arena);
}

int clickhouse_scan_slow(struct store *store, const struct slow_scan *scan, struct error *err)
{
	return cluster_run(cluster_of(store), scan_shard, (void *)scan, LONG_TIMEOUT_NS, err);
}

struct slow_drop {
	uint64_t fresh_ns;
	atomic_bool dropped;
};

/*
 * Drops the days whose rows are all old enough. Retention asks many times a second, and finding the freshest
 * row of a day reads all of that day. So the shard remembers up to which limit nothing more is due.
 */
static void drop_on_shard(struct shard *shard, void *context)
{
	struct slow_drop *drop = context;
	uint64_t day_end_ns = time_ceil(drop->fresh_ns + 1, NS_PER_DAY);

	if (shard->slow_kept.since_ns <= drop->fresh_ns && drop->fresh_ns < shard->slow_kept.until_ns)
		return;
	shard->slow_kept =
		(struct range){ drop->fresh_ns, MIN(drop->fresh_ns + DROP_INTERVAL_NS, day_end_ns) };
	sql_add(shard,
		"SELECT intDiv(fresh_ns, %" PRIu64 ") AS day, max(fresh_ns) FROM slow_samples "
		"WHERE fresh_ns < %" PRIu64 " GROUP BY day",
		NS_PER_DAY, day_end_ns);
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		uint64_t day = get_u64(&rows), freshest_ns = get_u64(&rows);

		if (freshest_ns > drop->fresh_ns) {
			shard->slow_kept.until_ns = freshest_ns;
			continue;
		}
		shard_drop_partition(shard, "slow_samples", arena_printf(&shard->arena, "%" PRIu64, day));
		drop->dropped = true;
	}
}

int clickhouse_drop_slow(struct store *store, uint64_t fresh_ns, struct error *err)
{
	struct slow_drop drop = { MIN(fresh_ns, END_OF_TIME_NS) };

	return cluster_run(cluster_of(store), drop_on_shard, &drop, LONG_TIMEOUT_NS, err) ?: drop.dropped;
}
