/* host_records.c: loads and saves hosts and spans, and enters arrivals in them. */
#include "aggregator/store/clickhouse/host_records.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/clickhouse/profiles.h"

#define HOST_COLUMNS                                                                                 \
	"host, profile, live, forgotten, last_seen_ns, data_until_ns, quantum_ns, version, key_id, " \
	"skew_ns, "                                                                                  \
	"cpu_percent, resident_bytes, spooled_bytes, dropped_quanta, cloned_ns, stopped"
#define SPAN_COLUMNS                                                                                    \
	"host, run, first_sequence, last_sequence, since_ns, until_ns, quantum_ns, fresh_ns, profile, " \
	"origin, "                                                                                      \
	"rolled_up, lost_events"

struct host_record *host_records_get(struct host_records *records, const char *host)
{
	uint32_t number = keymap_add_text(&records->names, host);

	if (number == records->items.count)
		*VECTOR_PUSH(&records->items) =
			(struct host_record){ .host.name = keymap_key(&records->names, number) };
	return &records->items.items[number];
}

void host_records_release(struct host_records *records)
{
	for (size_t i = 0; i < records->items.count; i++)
		free(records->items.items[i].entries.items);
	free(records->items.items);
	keymap_release(&records->names);
}

static void read_hosts(struct host_records *records)
{
	for (struct reader rows = shard_select(records->shard); shard_next(records->shard, &rows);) {
		struct host_record *record = host_records_get(records, get_text(&rows));
		struct host *host = &record->host;

		record->profile = profile_find(records->shard, get_u64(&rows));
		host->group = record->profile->host_group;
		host->labels = record->profile->labels;
		host->live = get_u8(&rows);
		record->forgotten = get_u8(&rows);
		host->last_seen_ns = get_u64(&rows);
		host->data_until_ns = get_u64(&rows);
		host->quantum_ns = get_u64(&rows);
		host->status.version = get_text(&rows);
		host->status.key_id = get_text(&rows);
		host->status.skew_ns = (int64_t)get_u64(&rows);
		host->status.cpu_percent = get_double(&rows);
		host->status.resident_bytes = get_u64(&rows);
		host->status.spooled_bytes = get_u64(&rows);
		host->status.dropped_quanta = get_u64(&rows);
		host->status.cloned_ns = get_u64(&rows);
		host->status.stopped = get_u8(&rows);
	}
}

static void put_host(struct buffer *out, const struct host_record *record)
{
	const struct host *host = &record->host;

	put_text(out, host->name);
	put_u64(out, profile_hash(record->profile));
	put_u8(out, host->live);
	put_u8(out, record->forgotten);
	put_u64(out, host->last_seen_ns);
	put_u64(out, host->data_until_ns);
	put_u64(out, host->quantum_ns);
	put_text(out, host->status.version);
	put_text(out, host->status.key_id);
	put_u64(out, host->status.skew_ns);
	put_double(out, host->status.cpu_percent);
	put_u64(out, host->status.resident_bytes);
	put_u64(out, host->status.spooled_bytes);
	put_u64(out, host->status.dropped_quanta);
	put_u64(out, host->status.cloned_ns);
	put_u8(out, host->status.stopped);
}

static void read_spans(struct host_records *records)
{
	for (struct reader rows = shard_select(records->shard); shard_next(records->shard, &rows);) {
		struct host_record *record = host_records_get(records, get_text(&rows));
		struct entry *entry = VECTOR_PUSH(&record->entries);

		*entry = (struct entry){ .run = get_u64(&rows) };
		entry->first_sequence = get_u64(&rows);
		entry->last_sequence = get_u64(&rows);
		entry->span.since_ns = get_u64(&rows);
		entry->span.until_ns = get_u64(&rows);
		entry->span.quantum_ns = get_u64(&rows) ?: 1;
		entry->span.fresh_ns = get_u64(&rows);
		entry->span.profile = profile_find(records->shard, get_u64(&rows));
		entry->span.origin = get_u8(&rows) % ORIGIN_COUNT;
		entry->span.rolled_up = get_u8(&rows);
		entry->lost_events = get_u64(&rows);
	}
}

static void put_entry(struct buffer *out, const char *host, const struct entry *entry)
{
	put_text(out, host);
	put_u64(out, entry->run);
	put_u64(out, entry->first_sequence);
	put_u64(out, entry->last_sequence);
	put_u64(out, entry->span.since_ns);
	put_u64(out, entry->span.until_ns);
	put_u64(out, entry->span.quantum_ns);
	put_u64(out, entry->span.fresh_ns);
	put_u64(out, profile_hash(entry->span.profile));
	put_u8(out, entry->span.origin);
	put_u8(out, entry->span.rolled_up);
	put_u64(out, entry->lost_events);
	put_u8(out, entry->absorbed);
	/* Being absorbed outranks a span of the same length, but not one that another writer has extended. */
	put_u64(out, (entry->span.until_ns - entry->span.since_ns) * 2 + entry->absorbed);
}

static void sql_of_hosts(struct shard *shard, const struct strings *names)
{
	if (!names->count)
		return;
	sql(shard, " AND host IN ");
	sql_texts(shard, names);
}

void host_records_load(struct host_records *records)
{
	struct shard *shard = records->shard;
	struct strings names = { 0 };

	for (size_t i = 0; i < records->items.count; i++)
		strings_add(&names, records->items.items[i].host.name, &shard->arena);
	sql(shard, "SELECT " SPAN_COLUMNS " FROM spans FINAL WHERE NOT absorbed");
	sql_of_hosts(shard, &names);
	sql(shard, " ORDER BY until_ns");
	read_spans(records);
	sql(shard, "SELECT " HOST_COLUMNS " FROM hosts FINAL WHERE host != ''");
	sql_of_hosts(shard, &names);
	read_hosts(records);
}

void host_records_load_window(struct host_records *records, struct range window)
{
	/* Within the window, the whole key of a row makes it the only one of its kind. */
	sql(records->shard,
	    "SELECT " SPAN_COLUMNS " FROM (SELECT " SPAN_COLUMNS ", multiIf(until_ns < %" PRIu64
	    ", 0, since_ns >= %" PRIu64 ", 2, 1) AS side, "
	    "if(side = 1, cityHash64(run, first_sequence, since_ns, profile), toUInt64(side)) AS own "
	    "FROM spans FINAL WHERE NOT absorbed AND host != '' "
	    "ORDER BY if(side = 0, bitNot(until_ns), since_ns), since_ns LIMIT 1 BY host, own)",
	    window.since_ns, window.until_ns);
	read_spans(records);
}

/* The spans go last: with them a summary counts as delivered, and a resend changes nothing. */
void host_records_save(struct host_records *records)
{
	const struct host_record *items = records->items.items;
	struct shard *shard = records->shard;

	for (size_t i = 0; i < records->items.count; i++)
		if (items[i].changed)
			put_host(&shard->request, &items[i]);
	shard_insert(shard, "hosts (" HOST_COLUMNS ")");
	for (size_t i = 0; i < records->items.count; i++)
		for (size_t j = 0; j < items[i].entries.count; j++)
			if (items[i].entries.items[j].changed)
				put_entry(&shard->request, items[i].host.name, &items[i].entries.items[j]);
	shard_insert(shard, "spans (" SPAN_COLUMNS ", absorbed, version)");
}

static struct timeline raw_timeline(const struct host_record *record, struct arena *arena)
{
	struct timeline timeline = { record->host.name,
				     arena_alloc(arena, record->entries.count * sizeof(struct span)) };

	for (size_t i = 0; i < record->entries.count; i++)
		if (!record->entries.items[i].absorbed)
			timeline.spans[timeline.count++] = record->entries.items[i].span;
	return timeline;
}

struct timeline host_record_timeline(const struct host_record *record, struct arena *arena)
{
	struct timeline timeline = raw_timeline(record, arena);

	timeline_normalize(&timeline);
	return timeline;
}

static bool is_unit(const struct entry *entry)
{
	return entry->span.since_ns == entry->span.until_ns;
}

static bool follows(const struct entry *before, const struct entry *after)
{
	return before->span.until_ns == after->span.since_ns && before->run == after->run &&
	       !before->absorbed && !after->absorbed && !is_unit(before) && !is_unit(after) &&
	       (!before->run || before->last_sequence + 1 == after->first_sequence) &&
	       span_is_like(&before->span, &after->span);
}

static void extend(struct entry *entry, const struct entry *next)
{
	entry->span.until_ns = next->span.until_ns;
	entry->span.fresh_ns = MIN(entry->span.fresh_ns, next->span.fresh_ns);
	entry->last_sequence = next->last_sequence;
	entry->lost_events += next->lost_events;
	entry->changed = true;
}

static void add_entry(struct host_record *record, struct entry added)
{
	struct entry *entries = record->entries.items;

	for (size_t i = 0; i < record->entries.count; i++) {
		if (follows(&added, &entries[i])) {
			extend(&added, &entries[i]);
			entries[i].absorbed = entries[i].changed = true;
		}
	}
	for (size_t i = record->entries.count; i--;) {
		if (follows(&entries[i], &added)) {
			extend(&entries[i], &added);
			return;
		}
	}
	added.changed = true;
	*VECTOR_PUSH(&record->entries) = added;
}

/* Only the mark that came with the host's earliest summary stays. Returns whether this one is that. */
static bool replaces_weights(struct host_record *record, const struct timeline *added)
{
	struct entry *entries = record->entries.items;
	uint64_t first_ns = UINT64_MAX;

	for (size_t i = 0; i < added->count; i++)
		if (added->spans[i].since_ns < added->spans[i].until_ns)
			first_ns = MIN(first_ns, added->spans[i].since_ns);
	for (size_t i = 0; i < record->entries.count; i++)
		if (!is_unit(&entries[i]) && entries[i].span.since_ns <= first_ns)
			return false;
	for (size_t i = 0; i < record->entries.count; i++)
		if (is_unit(&entries[i]))
			entries[i].absorbed = entries[i].changed = true;
	return true;
}

static bool has_identity(const struct host_record *record, struct identity identity)
{
	for (size_t i = record->entries.count; i--;) {
		const struct entry *entry = &record->entries.items[i];

		if (entry->run == identity.run &&
		    identity.sequence - entry->first_sequence <= entry->last_sequence - entry->first_sequence)
			return true;
	}
	return false;
}

static bool overlaps(const struct host_record *record, const struct arrival *arrival,
		     const struct profile *profile)
{
	for (size_t i = 0; i < record->entries.count; i++)
		if (arrival_overlaps(arrival, profile,
				     &(struct timeline){ "", &record->entries.items[i].span, 1 }))
			return true;
	return false;
}

/* A group's imported rollups are kept under the host "", with a run for each profile and period. */
static bool enter_of_group(struct host_record *record, const struct arrival *arrival,
			   const struct profile *profile)
{
	enum period period = arrival_level(arrival).period;
	uint64_t length_ns = period_ns(period), start_ns = time_floor(arrival->summary->start_ns, length_ns);
	struct identity identity = { profile_hash(profile) << 3 | period << 1 | 1, start_ns / length_ns };

	if (has_identity(record, identity))
		return false;
	add_entry(record, (struct entry){ { start_ns, start_ns + length_ns, length_ns, 0, profile },
					  identity.run,
					  identity.sequence,
					  identity.sequence });
	return true;
}

bool host_records_add(struct host_records *records, const struct arrival *arrival,
		      const struct profile *profile, uint64_t now_ns)
{
	const struct summary *summary = arrival->summary;
	struct host_record *record = host_records_get(records, summary->host);
	bool is_raw = level_number(arrival_level(arrival)) == level_number(LEVEL_RAW), is_earliest;
	struct identity identity = is_raw ? arrival_identity(arrival) : (struct identity){ 0 };
	uint64_t lost_events = summary->lost_events;
	struct timeline added;

	if (!*summary->host)
		return enter_of_group(record, arrival, profile);
	if ((is_raw && has_identity(record, identity)) || overlaps(record, arrival, profile))
		return false;
	added = arrival_spans(arrival, profile, now_ns, &records->shard->arena);
	is_earliest = replaces_weights(record, &added);
	for (size_t i = 0; i < added.count; i++) {
		struct entry entry = { added.spans[i], identity.run, identity.sequence, identity.sequence,
				       lost_events };

		if (!is_unit(&entry)) {
			add_entry(record, entry);
			lost_events = 0;
		} else if (is_earliest) {
			add_entry(record,
				  (struct entry){ entry.span, 0, summary->start_ns, summary->start_ns });
		}
	}
	if (arrival_update_host(arrival, now_ns, &record->host)) {
		record->profile = profile;
		record->forgotten = false;
	}
	record->changed = true;
	return true;
}
