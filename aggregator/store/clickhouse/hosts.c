/* hosts.c: lists the hosts and their timelines, and forgets one. */
#include <stdlib.h>

#include "aggregator/store/clickhouse/host_records.h"
#include "aggregator/store/clickhouse/operations.h"

struct listing {
	struct arena *arena;
	struct range window;
	VECTOR(struct host) hosts;
	VECTOR(struct timeline) timelines;
};

static int by_run_then_start(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->run != b->run)
		return COMPARE(a->run, b->run);
	return COMPARE(a->first_sequence, b->first_sequence) ?: COMPARE(b->last_sequence, a->last_sequence);
}

/* Two aggregators may each have entered a resent summary, one of them in a longer span. */
static uint64_t lost_events(struct host_record *record)
{
	const struct entry *last = NULL;
	uint64_t lost = 0;

	if (record->entries.count)
		qsort(record->entries.items, record->entries.count, sizeof(struct entry), by_run_then_start);
	for (size_t i = 0; i < record->entries.count; i++) {
		const struct entry *entry = &record->entries.items[i];

		if (last && entry->run && entry->run == last->run &&
		    entry->last_sequence <= last->last_sequence)
			continue;
		lost += entry->lost_events;
		last = entry;
	}
	return lost;
}

static struct host copy_host(struct host_record *record, struct arena *scratch, struct arena *arena)
{
	struct timeline timeline = host_record_timeline(record, scratch);
	struct host host = record->host;

	host.name = arena_strdup(arena, host.name);
	host.group = arena_strdup(arena, host.group);
	host.labels = labels_copy(&host.labels, arena);
	host.status.version = arena_strdup(arena, host.status.version);
	host.status.key_id = arena_strdup(arena, host.status.key_id);
	host.missing_quanta = timeline_missing_quanta(&timeline);
	host.lost_events = lost_events(record);
	return host;
}

static void list_hosts(struct shard *shard, void *context)
{
	struct listing *listing = context;
	struct host_records records = { shard };

	host_records_load(&records);
	pthread_mutex_lock(&shard->cluster->lock);
	for (size_t i = 0; i < records.items.count; i++) {
		struct host_record *record = &records.items.items[i];

		if (record->profile && !record->forgotten)
			*VECTOR_PUSH(&listing->hosts) = copy_host(record, &shard->arena, listing->arena);
	}
	pthread_mutex_unlock(&shard->cluster->lock);
	host_records_release(&records);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct host *)a)->name, ((const struct host *)b)->name);
}

int clickhouse_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count,
		     struct error *err)
{
	struct listing listing = { arena };
	int ret = cluster_run(cluster_of(store), list_hosts, &listing, BRIEF_NS, err);

	*hosts = VECTOR_TO_ARENA(&listing.hosts, arena);
	*count = listing.hosts.count;
	qsort(*hosts, *count, sizeof(**hosts), by_name);
	return ret;
}

static void list_timelines(struct shard *shard, void *context)
{
	struct listing *listing = context;
	struct host_records records = { shard };

	host_records_load_window(&records, listing->window);
	pthread_mutex_lock(&shard->cluster->lock);
	for (size_t i = 0; i < records.items.count; i++) {
		struct timeline timeline = host_record_timeline(&records.items.items[i], listing->arena);

		timeline.host = arena_strdup(listing->arena, timeline.host);
		*VECTOR_PUSH(&listing->timelines) = timeline;
	}
	pthread_mutex_unlock(&shard->cluster->lock);
	host_records_release(&records);
}

static int by_host(const void *a, const void *b)
{
	return strcmp(((const struct timeline *)a)->host, ((const struct timeline *)b)->host);
}

int clickhouse_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
			 struct timeline **timelines, size_t *count, struct error *err)
{
	struct listing listing = { arena, { since_ns, until_ns } };
	int ret = cluster_run(cluster_of(store), list_timelines, &listing, PATIENT_NS, err);

	*timelines = VECTOR_TO_ARENA(&listing.timelines, arena);
	*count = listing.timelines.count;
	qsort(*timelines, *count, sizeof(**timelines), by_host);
	return ret;
}

static void forget(struct shard *shard, void *name)
{
	struct host_records records = { shard };
	struct host_record *record;

	host_records_get(&records, name);
	host_records_load(&records);
	record = host_records_get(&records, name);
	if (!record->profile || record->forgotten)
		shard_fail(shard, -ENOENT, "no host is called %s; `kvmstat-agg hosts` lists them",
			   (char *)name);
	for (size_t i = 0; i < record->entries.count; i++) {
		struct entry *entry = &record->entries.items[i];

		if (entry->span.until_ns >= record->host.data_until_ns) {
			entry->span.origin = ORIGIN_ENDED;
			entry->changed = true;
		}
	}
	record->forgotten = record->changed = true;
	record->host.live = false;
	if (!shard->failure)
		host_records_save(&records);
	host_records_release(&records);
}

int clickhouse_forget_host(struct store *store, const char *name, struct error *err)
{
	return shard_run(cluster_shard_of(cluster_of(store), name), forget, (void *)name, BRIEF_NS, err);
}
