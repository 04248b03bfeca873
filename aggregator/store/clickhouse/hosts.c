/* hosts.c: lists the hosts and their timelines, and forgets some. */
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/snapshot.h"

struct listing {
	struct arena *arena;
	struct range window;
	bool with_retired;
	VECTOR(struct host) hosts;
	VECTOR(struct timeline) timelines;
};

/* Of two rows that begin alike, the longer comes first. */
static int by_identities(const void *left, const void *right)
{
	const struct identity_range *a = &((const struct span_row *)left)->identities;
	const struct identity_range *b = &((const struct span_row *)right)->identities;

	if (a->run != b->run)
		return COMPARE(a->run, b->run);
	return COMPARE(a->first_sequence, b->first_sequence) ?: COMPARE(b->last_sequence, a->last_sequence);
}

/* Skips a row that lies within another, as when two aggregators have each entered a resent summary. */
static uint64_t sum_lost_events(struct stored_host *host)
{
	struct identity_range last = { 0 };
	uint64_t lost = 0;

	if (host->rows.count)
		qsort(host->rows.items, host->rows.count, sizeof(struct span_row), by_identities);
	for (const struct span_row *row = host->rows.items; row != END_OF(&host->rows); row++) {
		if (last.run && row->identities.run == last.run &&
		    row->identities.last_sequence <= last.last_sequence)
			continue;
		lost += row->lost_events;
		last = row->identities;
	}
	return lost;
}

static struct host copy_host(struct stored_host *stored, struct arena *scratch, struct arena *arena)
{
	struct timeline timeline = stored_host_timeline(stored, scratch);
	struct host host = host_copy(&stored->record.host, arena);

	host.missing_quanta = timeline_missing_quanta(&timeline, host.last_seen_ns);
	host.lost_events = sum_lost_events(stored);
	return host;
}

static void list_hosts(struct shard *shard, void *context)
{
	struct listing *listing = context;
	struct host_records records = { shard };

	host_records_load(&records);
	pthread_mutex_lock(&shard->cluster->lock);
	for (size_t i = 0; i < records.items.count; i++) {
		struct stored_host *host = &records.items.items[i];

		if (host->record.profile && (listing->with_retired || !host->record.host.retired))
			*VECTOR_PUSH(&listing->hosts) = copy_host(host, &shard->arena, listing->arena);
	}
	pthread_mutex_unlock(&shard->cluster->lock);
	host_records_release(&records);
}

int clickhouse_hosts(struct store *store, bool with_retired, struct arena *arena, struct host **hosts,
		     size_t *count, struct error *err)
{
	struct listing listing = { arena, .with_retired = with_retired };
	int ret = cluster_run(cluster_of(store), list_hosts, &listing, SHORT_TIMEOUT_NS, err);

	*hosts = VECTOR_TO_ARENA(&listing.hosts, arena);
	*count = listing.hosts.count;
	qsort(*hosts, *count, sizeof(**hosts), host_by_name);
	return ret;
}

static void list_timelines(struct shard *shard, void *context)
{
	struct listing *listing = context;
	const struct snapshot *snapshot = snapshot_of(shard, listing->window);
	const struct orphan_scope scope = snapshot_orphan_scope(snapshot, listing->window);
	const struct orphans orphans = orphans_find(shard, &scope, &snapshot->expiries);
	struct host_records records = { shard };

	host_records_load_window(&records, listing->window);
	orphans_enter(&orphans, &records, clock_ns(CLOCK_REALTIME));
	pthread_mutex_lock(&shard->cluster->lock);
	for (size_t i = 0; i < records.items.count; i++) {
		struct timeline timeline = stored_host_timeline(&records.items.items[i], listing->arena);

		timeline.host = arena_strdup(listing->arena, timeline.host);
		*VECTOR_PUSH(&listing->timelines) = timeline;
	}
	pthread_mutex_unlock(&shard->cluster->lock);
	host_records_release(&records);
}

int clickhouse_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
			 struct timeline **timelines, size_t *count, struct error *err)
{
	struct listing listing = { arena, { since_ns, until_ns } };
	int ret = cluster_run(cluster_of(store), list_timelines, &listing, LONG_TIMEOUT_NS, err);

	*timelines = VECTOR_TO_ARENA(&listing.timelines, arena);
	*count = listing.timelines.count;
	qsort(*timelines, *count, sizeof(**timelines), timeline_by_host);
	return ret;
}

static void forget_one(struct stored_host *host)
{
	if (!host_record_forget(&host->record))
		return;
	for (struct span_row *row = host->rows.items; row != END_OF(&host->rows); row++) {
		if (host_record_ends_with(&host->record, &row->span)) {
			row->span.origin = ORIGIN_ENDED;
			row->changed = true;
		}
	}
}

static void forget(struct shard *shard, void *context)
{
	const struct strings *names = context;
	struct host_records records = { shard };

	for (size_t i = 0; i < names->count; i++)
		host_records_get(&records, names->items[i]);
	host_records_load(&records);
	for (size_t i = 0; i < records.items.count; i++)
		forget_one(&records.items.items[i]);
	if (!shard->failure)
		host_records_save(&records);
	host_records_release(&records);
}

int clickhouse_forget_hosts(struct store *store, const struct strings *names, struct error *err)
{
	return cluster_run(cluster_of(store), forget, (void *)names, SHORT_TIMEOUT_NS, err);
}
