/* host_records.c: loads and saves hosts and spans, and enters arrivals in them. */
#include "aggregator/store/clickhouse/host_records.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/profiles.h"
#include "common/base/text.h"

#define HOST_COLUMNS                                                                                 \
	"host, profile, live, forgotten, last_seen_ns, data_until_ns, quantum_ns, version, key_id, " \
	"skew_ns, cpu_percent, resident_bytes, spooled_bytes, dropped_quanta, cloned_ns, stopped"
#define SPAN_COLUMNS                                                                                    \
	"host, run, first_sequence, last_sequence, since_ns, until_ns, quantum_ns, fresh_ns, profile, " \
	"origin, rolled_up, lost_events"

struct stored_host *host_records_get(struct host_records *records, const char *host)
{
	uint32_t number = keymap_add_text(&records->names, host);

	if (number == records->items.count)
		*VECTOR_PUSH(&records->items) =
			(struct stored_host){ .record.host.name = keymap_key(&records->names, number) };
	return &records->items.items[number];
}

void host_records_release(struct host_records *records)
{
	for (size_t i = 0; i < records->items.count; i++) {
		host_record_release(&records->items.items[i].record);
		free(records->items.items[i].rows.items);
	}
	free(records->items.items);
	keymap_release(&records->names);
}

/* A row whose profile is missing still says what has been delivered, so it gets one with no group. */
static const struct profile *get_profile(struct shard *shard, struct reader *in)
{
	return profile_find(shard, get_u64(in)) ?: profile_intern(shard, "", &(struct labels){ 0 }, 0);
}

static void read_hosts(struct host_records *records)
{
	for (struct reader rows = shard_select(records->shard); shard_next(records->shard, &rows);) {
		struct host_record *record = &host_records_get(records, get_text(&rows))->record;
		struct host *host = &record->host;

		record->profile = get_profile(records->shard, &rows);
		host->group = record->profile->host_group;
		host->labels = record->profile->labels;
		host->live = get_u8(&rows);
		host->retired = get_u8(&rows);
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
		host->lossy_ns = get_u64(&rows);
	}
}

static void put_host(struct buffer *out, const struct host_record *record)
{
	const struct host *host = &record->host;

	put_text(out, host->name);
	put_u64(out, profile_hash(record->profile));
	put_u8(out, host->live);
	put_u8(out, host->retired);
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
	put_u64(out, host->lossy_ns);
}

static void read_spans(struct host_records *records)
{
	for (struct reader rows = shard_select(records->shard); shard_next(records->shard, &rows);) {
		struct stored_host *host = host_records_get(records, get_text(&rows));
		struct span_row *row = VECTOR_PUSH(&host->rows);

		*row = (struct span_row){ .identities.run = get_u64(&rows) };
		row->identities.first_sequence = get_u64(&rows);
		row->identities.last_sequence = get_u64(&rows);
		row->span.since_ns = get_u64(&rows);
		row->span.until_ns = get_u64(&rows);
		row->span.quantum_ns = get_u64(&rows) ?: 1;
		row->span.fresh_ns = get_u64(&rows);
		row->span.profile = get_profile(records->shard, &rows);
		row->span.origin = get_u8(&rows) % ORIGIN_COUNT;
		row->span.rolled_up = get_u8(&rows);
		row->lost_events = get_u64(&rows);
		if (*host->record.host.name)
			host_record_add_span(&host->record, &row->span);
		if (row->identities.run)
			host_record_add_seen(&host->record, row->identities);
	}
}

static void put_span_row(struct buffer *out, const char *host, const struct span_row *row)
{
	put_text(out, host);
	put_u64(out, row->identities.run);
	put_u64(out, row->identities.first_sequence);
	put_u64(out, row->identities.last_sequence);
	put_u64(out, row->span.since_ns);
	put_u64(out, row->span.until_ns);
	put_u64(out, row->span.quantum_ns);
	put_u64(out, row->span.fresh_ns);
	put_u64(out, profile_hash(row->span.profile));
	put_u8(out, row->span.origin);
	put_u8(out, row->span.rolled_up);
	put_u64(out, row->lost_events);
	put_u8(out, row->absorbed);
	/*
	 * ReplacingMergeTree keeps the highest version. With 2 x length + absorbed, a tombstone replaces its
	 * own row, but loses to a longer one from another aggregator.
	 */
	put_u64(out, (row->span.until_ns - row->span.since_ns) * 2 + row->absorbed);
}

static struct strings names_of(struct host_records *records)
{
	struct strings names = { 0 };

	for (size_t i = 0; i < records->items.count; i++)
		strings_add(&names, records->items.items[i].record.host.name, &records->shard->arena);
	return names;
}

static void load_hosts(struct host_records *records, const struct strings *names)
{
	sql_add(records->shard, "SELECT " HOST_COLUMNS ", %s FROM hosts FINAL WHERE host != ''",
		records->shard->format < 2 ? "toUInt64(0)" : "lossy_ns");
	sql_and_host_in(records->shard, names);
	read_hosts(records);
}

void host_records_load(struct host_records *records)
{
	struct strings names = names_of(records);

	sql_add(records->shard, "SELECT " SPAN_COLUMNS " FROM spans FINAL WHERE NOT absorbed");
	sql_and_host_in(records->shard, &names);
	sql_add(records->shard, " ORDER BY until_ns");
	read_spans(records);
	load_hosts(records, &names);
}

/*
 * Loads the rows that lie in the window or meet the condition, and of each host's other rows the nearest
 * `side_count` on either side. LIMIT BY does that: `own` is the same for all the other rows of one side.
 * Of rows that end together a stop comes last, as in span_reaches_further.
 */
static void load_spans_near(struct host_records *records, const struct strings *names, struct range window,
			    const char *condition, int side_count)
{
	struct shard *shard = records->shard;

	sql_add(shard,
		"SELECT " SPAN_COLUMNS " FROM (SELECT " SPAN_COLUMNS ", multiIf(%s, 1, until_ns < %" PRIu64
		", 0, since_ns >= %" PRIu64 ", 2, 1) AS side, "
		"if(side = 1, cityHash64(run, first_sequence, since_ns, profile), toUInt64(side)) AS own "
		"FROM spans FINAL WHERE NOT absorbed%s",
		condition, window.since_ns, window.until_ns, names->count ? "" : " AND host != ''");
	sql_and_host_in(shard, names);
	sql_add(shard,
		" ORDER BY if(side = 0, bitNot(until_ns), since_ns), origin * (origin >= %d), since_ns LIMIT "
		"%d BY host, own)",
		ORIGIN_STOPPED, side_count);
	read_spans(records);
}

void host_records_load_window(struct host_records *records, struct range window)
{
	load_spans_near(records, &(struct strings){ 0 }, window, "0", 1);
}

/*
 * A condition for the marks of lost beginnings, and for the rows that may hold one of the identities or the
 * one before it.
 */
static const char *identity_condition(struct shard *shard, struct arrival *const *arrivals, size_t count)
{
	struct strings runs = { 0 }, firsts = { 0 }, lasts = { 0 };
	struct identity_range *ranges = ARENA_NEW(&shard->arena, struct identity_range, count);
	struct arena *arena = &shard->arena;
	struct keymap numbers = { 0 };
	const char *run_list;

	for (size_t i = 0; i < count; i++) {
		struct identity own = arrival_identity(arrivals[i]);
		struct identity_range *range = &ranges[keymap_add(&numbers, &own.run, sizeof(own.run))];

		*range = (struct identity_range){
			own.run, MIN(range->run ? range->first_sequence : UINT64_MAX, own.sequence),
			MAX(range->last_sequence, own.sequence)
		};
	}
	for (size_t i = 0; i < keymap_count(&numbers); i++) {
		strings_add(&runs, arena_printf(arena, "%" PRIu64, ranges[i].run), arena);
		strings_add(&firsts, arena_printf(arena, "%" PRIu64, MAX(ranges[i].first_sequence, 1) - 1),
			    arena);
		strings_add(&lasts, arena_printf(arena, "%" PRIu64, ranges[i].last_sequence), arena);
	}
	keymap_release(&numbers);
	run_list = text_join(arena, &runs, ",");
	return arena_printf(arena,
			    "since_ns = until_ns OR last_sequence >= transform(run, [%s], [%s], %" PRIu64
			    ") AND first_sequence <= transform(run, [%s], [%s], toUInt64(0))",
			    run_list, text_join(arena, &firsts, ","), UINT64_MAX, run_list,
			    text_join(arena, &lasts, ","));
}

void host_records_load_for(struct host_records *records, struct arrival *const *arrivals, size_t count)
{
	struct range window = RANGE_NONE;
	struct strings names;

	for (size_t i = 0; i < count; i++) {
		const struct summary *summary = arrivals[i]->summary;
		const struct provenance *provenance = arrivals[i]->provenance;

		host_records_get(records, summary->host);
		range_include(&window, summary->start_ns);
		range_include(&window, summary->start_ns + summary->length_ns);
		for (size_t j = 0; provenance && j < provenance->cover_count; j++) {
			range_include(&window, provenance->covers[j].since_ns);
			range_include(&window, provenance->covers[j].until_ns);
		}
	}
	names = names_of(records);
	/* A second row on each side tells host_record_enter that the nearest is not the host's first. */
	load_spans_near(records, &names, window, identity_condition(records->shard, arrivals, count), 2);
	load_hosts(records, &names);
}

/* The spans go last, since with them a summary counts as delivered, and a resend changes nothing. */
void host_records_save(struct host_records *records)
{
	struct shard *shard = records->shard;

	for (const struct stored_host *host = records->items.items; host != END_OF(&records->items); host++)
		if (host->record.changed && host->record.profile)
			put_host(&shard->request, &host->record);
	shard_insert(shard, "hosts (" HOST_COLUMNS ", lossy_ns)");
	for (const struct stored_host *host = records->items.items; host != END_OF(&records->items); host++)
		for (const struct span_row *row = host->rows.items; row != END_OF(&host->rows); row++)
			if (row->changed)
				put_span_row(&shard->request, host->record.host.name, row);
	shard_insert(shard, "spans (" SPAN_COLUMNS ", absorbed, version)");
}

struct timeline stored_host_timeline(const struct stored_host *host, struct arena *arena)
{
	const struct host_record *record = &host->record;
	struct timeline timeline = { record->host.name, ARENA_NEW(arena, struct span, record->spans.count),
				     record->spans.count };

	for (size_t i = 0; i < timeline.count; i++)
		timeline.spans[i] = record->spans.items[i];
	timeline_normalize(&timeline);
	return timeline;
}

static bool can_join(const struct span_row *before, const struct span_row *after)
{
	const struct identity_range *first = &before->identities, *second = &after->identities;

	return before->span.until_ns == after->span.since_ns && first->run == second->run &&
	       !before->absorbed && !after->absorbed && !span_is_mark(&before->span) &&
	       !span_is_mark(&after->span) &&
	       (!first->run || first->last_sequence + 1 == second->first_sequence) &&
	       span_is_like(&before->span, &after->span);
}

static void extend(struct span_row *row, const struct span_row *next)
{
	row->span.until_ns = next->span.until_ns;
	row->span.fresh_ns = MIN(row->span.fresh_ns, next->span.fresh_ns);
	row->identities.last_sequence = next->identities.last_sequence;
	row->lost_events += next->lost_events;
	row->changed = true;
}

/* The new row absorbs the one that follows it, and is itself joined to the one before it. */
static void add_row(struct stored_host *host, struct span_row added)
{
	struct span_row *rows = host->rows.items;

	for (size_t i = 0; i < host->rows.count; i++) {
		if (can_join(&added, &rows[i])) {
			extend(&added, &rows[i]);
			rows[i].absorbed = rows[i].changed = true;
		}
	}
	for (size_t i = host->rows.count; i--;) {
		if (can_join(&rows[i], &added)) {
			extend(&rows[i], &added);
			return;
		}
	}
	added.changed = true;
	*VECTOR_PUSH(&host->rows) = added;
}

static void add_rows(struct stored_host *host, const struct summary *summary,
		     const struct host_addition *added)
{
	const struct identity_range own = { added->identity.run, added->identity.sequence,
					    added->identity.sequence };
	/* Its start gives the mark a key of its own, so that no tombstone of an earlier mark outranks it. */
	const struct identity_range of_mark = { 0, summary->start_ns, summary->start_ns };
	uint64_t lost_events = summary->lost_events;

	for (struct span_row *row = host->rows.items; added->is_earliest && row != END_OF(&host->rows); row++)
		if (span_is_mark(&row->span))
			row->absorbed = row->changed = true;
	for (size_t i = 0; i < added->timeline.count; i++) {
		struct span_row row = { added->timeline.spans[i], own, lost_events };

		if (span_is_mark(&row.span))
			row = (struct span_row){ row.span, of_mark };
		else
			lost_events = 0;
		add_row(host, row);
	}
}

void host_records_enter(struct host_records *records, struct arrival *arrival, const struct profile *profile,
			uint64_t now_ns)
{
	const struct summary *summary = arrival->summary;
	struct stored_host *host = host_records_get(records, summary->host);
	uint64_t length_ns = period_ns(arrival_level(arrival).period);
	uint64_t start_ns = time_floor(summary->start_ns, length_ns);
	struct span period = { start_ns, start_ns + length_ns, length_ns, .profile = profile };
	struct host_addition added;

	host_record_enter(&host->record, arrival, profile, now_ns, &added, &records->shard->arena);
	if (!arrival->is_new)
		return;
	/* A group's rollup has an identity but no span. Its row takes its period, so that rows can join. */
	if (!*summary->host)
		added.timeline = (struct timeline){ "", &period, 1 };
	add_rows(host, summary, &added);
}
