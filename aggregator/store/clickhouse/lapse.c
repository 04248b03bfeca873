/*
 * lapse.c: deletes the spans, hosts and profiles of which no data is left.
 *
 * ClickHouse deletes rows by a mutation, which runs in the background and applies only to the rows that were
 * inserted before it was issued. Hosts go first and profiles last, so that no row names a deleted profile.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "aggregator/store/clickhouse/host_records.h"
#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/weights.h"

#define POLL_US 100000
#define MAX_POLLS 100

/* What has lapsed on one shard. */
struct lapsed {
	struct host_records records;
	struct strings hosts;
	uint64_t last_seen_ns; /* the latest of those hosts */
	size_t span_count;
	struct keymap profile_hashes;
	VECTOR(const struct profile *) profiles; /* of those spans and hosts; others may still use them */
};

static void keep_days_with_data(struct shard *shard, void *lapse)
{
	struct unit_weights days = unit_weights_by_day(shard, &shard->arena);

	pthread_mutex_lock(&shard->cluster->lock);
	for (const struct unit_weight *day = days.items; day != END_OF(&days); day++)
		lapse_keep(lapse, day->unit.start_ns,
			   MAX(day->unit.start_ns + NS_PER_DAY - 1, day->extent.until_ns));
	pthread_mutex_unlock(&shard->cluster->lock);
}

/* Rows of groups name their profile with no span of a host to show it, so one that may be a group's stays. */
static void add_profile(struct lapsed *lapsed, const struct profile *profile)
{
	struct labels kept = level_group_labels(&profile->labels, &lapsed->records.shard->arena);
	uint64_t hash = profile_hash(profile);

	if (kept.count < profile->labels.count &&
	    keymap_add(&lapsed->profile_hashes, &hash, sizeof(hash)) == lapsed->profiles.count)
		*VECTOR_PUSH(&lapsed->profiles) = profile;
}

/* Turns the host's lapsed rows into tombstones, but for one at the end of each span that lapse_trim keeps. */
static void mark_host(struct lapsed *lapsed, struct stored_host *host, const struct lapse *lapse)
{
	struct arena *arena = &lapsed->records.shard->arena;
	struct timeline timeline = stored_host_timeline(host, arena);
	const struct host_record *record = &host->record;
	struct keymap ends = { 0 };
	size_t left_count = 0;

	lapse_trim(lapse, &timeline, false);
	for (size_t i = 0; i < timeline.count; i++)
		keymap_add(&ends, &timeline.spans[i].until_ns, sizeof(uint64_t));
	for (struct span_row *row = host->rows.items; row != END_OF(&host->rows); row++) {
		if (!lapse_has(lapse, row->span.since_ns, row->span.until_ns) ||
		    keymap_find(&ends, &row->span.until_ns, sizeof(uint64_t)) != KEYMAP_NONE) {
			left_count++;
			continue;
		}
		row->absorbed = row->changed = true;
		lapsed->span_count++;
		add_profile(lapsed, row->span.profile);
	}
	keymap_release(&ends);
	/* A host that has a record but never had a span is being written at this moment. */
	if (left_count || !record->profile ||
	    (!host->rows.count && record->host.last_seen_ns >= lapse->recent.since_ns))
		return;
	strings_add(&lapsed->hosts, record->host.name, arena);
	lapsed->last_seen_ns = MAX(lapsed->last_seen_ns, record->host.last_seen_ns);
	add_profile(lapsed, record->profile);
}

/* Returns whether a row has changed. */
static bool mark_stops(struct host_records *records)
{
	bool any = false;

	for (struct stored_host *host = records->items.items; host != END_OF(&records->items); host++)
		for (struct span_row *row = host->rows.items; row != END_OF(&host->rows); row++)
			if (host_record_mark_stop(&host->record, &row->span))
				any = row->changed = true;
	return any;
}

/* A host that has reported again meanwhile has a later row, which stays. */
static void sql_lapsed_hosts(struct shard *shard, const struct lapsed *lapsed)
{
	sql_add(shard, " WHERE last_seen_ns <= %" PRIu64, lapsed->last_seen_ns);
	sql_and_host_in(shard, &lapsed->hosts);
}

/* It waits a while for the mutation, since a profile stays for good if a host still names it below. */
static void delete_hosts(struct shard *shard, const struct lapsed *lapsed)
{
	sql_add(shard, "ALTER TABLE hosts DELETE");
	sql_lapsed_hosts(shard, lapsed);
	shard_execute(shard);
	for (int polls = 0; polls < MAX_POLLS; polls++) {
		struct reader row;

		sql_add(shard, "SELECT count() FROM hosts");
		sql_lapsed_hosts(shard, lapsed);
		row = shard_select(shard);
		if (!get_u64(&row))
			return;
		usleep(POLL_US);
	}
}

/* A tombstone may go only after a merge has removed the rows that it hides. */
static void delete_spans(struct shard *shard, struct lapsed *lapsed)
{
	host_records_save(&lapsed->records);
	sql_add(shard, "OPTIMIZE TABLE spans FINAL");
	shard_execute(shard);
	sql_add(shard, "ALTER TABLE spans DELETE WHERE absorbed = 1");
	shard_execute(shard);
}

/* Moves the profiles that some span or host names to the end, and returns how many the others are. */
static size_t sort_out_used(struct shard *shard, const struct profile **profiles, size_t count)
{
	struct keymap used = { 0 };
	size_t unused_count = 0;

	sql_add(shard, "SELECT DISTINCT profile FROM (SELECT profile FROM spans FINAL WHERE NOT absorbed "
		       "UNION ALL SELECT profile FROM hosts FINAL)");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		uint64_t hash = get_u64(&rows);

		keymap_add(&used, &hash, sizeof(hash));
	}
	for (size_t i = 0; i < count; i++) {
		const struct profile *profile = profiles[i];
		uint64_t hash = profile_hash(profile);

		if (keymap_find(&used, &hash, sizeof(hash)) != KEYMAP_NONE)
			continue;
		profiles[i] = profiles[unused_count];
		profiles[unused_count++] = profile;
	}
	keymap_release(&used);
	return unused_count;
}

/*
 * Returns how many it has deleted. A writer may take one up again at any moment, and stores it once more
 * after its spans. Either that is after the mutation, which then spares it; or the second look here finds the
 * spans.
 */
static size_t delete_profiles(struct shard *shard, const struct profile **profiles, size_t count)
{
	size_t deleted_count;

	count = sort_out_used(shard, profiles, count);
	if (!count)
		return 0;
	sql_add(shard, "ALTER TABLE profiles DELETE WHERE profile IN ");
	for (size_t i = 0; i < count; i++)
		sql_add(shard, "%c%" PRIu64, i ? ',' : '(', profile_hash(profiles[i]));
	sql_add(shard, ")");
	shard_execute(shard);
	deleted_count = sort_out_used(shard, profiles, count);
	profiles_save(shard, profiles + deleted_count, count - deleted_count);
	return deleted_count;
}

static void forget_on_shard(struct shard *shard, void *context)
{
	struct lapsed lapsed = { { shard } };
	struct lapse *lapse = context;
	size_t profile_count = 0;

	host_records_load(&lapsed.records);
	if (mark_stops(&lapsed.records))
		host_records_save(&lapsed.records);
	for (size_t i = 0; i < lapsed.records.items.count; i++)
		mark_host(&lapsed, &lapsed.records.items.items[i], lapse);
	if (lapsed.hosts.count)
		delete_hosts(shard, &lapsed);
	if (lapsed.span_count)
		delete_spans(shard, &lapsed);
	if (lapsed.profiles.count)
		profile_count = delete_profiles(shard, lapsed.profiles.items, lapsed.profiles.count);
	pthread_mutex_lock(&shard->cluster->lock);
	lapse->host_count += lapsed.hosts.count;
	lapse->span_count += lapsed.span_count;
	lapse->profile_count += profile_count;
	pthread_mutex_unlock(&shard->cluster->lock);
	host_records_release(&lapsed.records);
	keymap_release(&lapsed.profile_hashes);
	free(lapsed.profiles.items);
}

/* A group's imported rollup may lie on another shard than the spans of its hosts, so all are asked first. */
int clickhouse_forget(struct store *store, struct lapse *lapse, struct error *err)
{
	struct cluster *cluster = cluster_of(store);

	profiles_trim_cache(cluster);
	return cluster_run(cluster, keep_days_with_data, lapse, LONG_TIMEOUT_NS, err)
		       ?: cluster_run(cluster, forget_on_shard, lapse, LONG_TIMEOUT_NS, err);
}
