/* host_record.c: decides whether an arrival is new, and updates its host's status, spans and identities. */
#include "aggregator/store/host_record.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/host_state.h"

/* A summary that is out of order by more than this has a wrong date. */
#define WRONG_DATE_NS NS_PER_DAY

void host_record_add_span(struct host_record *record, const struct span *span)
{
	struct span *last = record->spans.count ? &record->spans.items[record->spans.count - 1] : NULL;

	record->has_rollups |= span->rolled_up;
	if (last && last->until_ns == span->since_ns && !span_is_mark(last) && !span_is_mark(span) &&
	    span_is_like(last, span)) {
		last->until_ns = span->until_ns;
		last->fresh_ns = MIN(last->fresh_ns, span->fresh_ns);
	} else {
		*VECTOR_PUSH(&record->spans) = *span;
	}
}

/* The index of the first range that does not lie wholly before the identity. */
static size_t find_seen(const struct host_record *record, struct identity identity)
{
	size_t low = 0, high = record->seen.count;

	while (low < high) {
		const struct identity_range *middle = &record->seen.items[(low + high) / 2];

		if ((COMPARE(middle->run, identity.run)
			     ?: COMPARE(middle->last_sequence, identity.sequence)) < 0)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return low;
}

/* Whether some sequence of the run from `first` to `last` has been stored. */
static bool has_seen(const struct host_record *record, uint64_t run, uint64_t first, uint64_t last)
{
	size_t at = find_seen(record, (struct identity){ run, first });

	return at < record->seen.count && record->seen.items[at].run == run &&
	       record->seen.items[at].first_sequence <= last;
}

void host_record_add_seen(struct host_record *record, struct identity_range range)
{
	size_t at = find_seen(record,
			      (struct identity){ range.run, range.first_sequence - !!range.first_sequence });
	struct identity_range *items = VECTOR_RESERVE(&record->seen, record->seen.count + 1);
	size_t end = at;

	for (; end < record->seen.count && items[end].run == range.run &&
	       items[end].first_sequence - !!items[end].first_sequence <= range.last_sequence;
	     end++) {
		range.first_sequence = MIN(range.first_sequence, items[end].first_sequence);
		range.last_sequence = MAX(range.last_sequence, items[end].last_sequence);
		range.since_ns = MIN(range.since_ns, items[end].since_ns);
		range.until_ns = MAX(range.until_ns, items[end].until_ns);
	}
	memmove(items + at + 1, items + end, (record->seen.count - end) * sizeof(*items));
	items[at] = range;
	record->seen.count = record->seen.count + 1 - (end - at);
}

void host_record_release(struct host_record *record)
{
	free(record->spans.items);
	free(record->seen.items);
}

/* Whether the host has reported every quantum of the rollup. */
static bool has_all_of(struct host_record *record, const struct arrival *arrival,
		       const struct profile *profile)
{
	struct timeline timeline = { record->host.name, record->spans.items, record->spans.count };

	timeline_normalize(&timeline);
	record->spans.count = timeline.count;
	for (size_t i = 0; i < arrival->provenance->cover_count; i++) {
		struct span rest = arrival->provenance->covers[i];

		for (size_t j = 0; j < timeline.count && rest.since_ns < rest.until_ns; j++)
			if (timeline.spans[j].since_ns <= rest.since_ns &&
			    timeline.spans[j].profile == profile &&
			    span_shares_quanta(&timeline.spans[j], &rest))
				rest.since_ns = timeline.spans[j].until_ns;
		if (rest.since_ns < rest.until_ns)
			return false;
	}
	return true;
}

/* Identities cannot tell what a rollup holds, so where either side is one, the quanta are compared. */
static bool has_some_of(const struct host_record *record, const struct span *quanta, size_t count,
			const struct profile *profile, bool only_rollups)
{
	for (const struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		for (size_t i = 0;
		     i < count && span->profile == profile && (span->rolled_up || !only_rollups); i++)
			if (span_shares_quanta(span, &quanta[i]))
				return true;
	return false;
}

/* An export cuts a host's large rollup into pieces, which have a run and count from 0. */
static bool is_piece(const struct arrival *arrival)
{
	return *arrival->summary->host && arrival->summary->run && arrival_is_rollup(arrival) &&
	       !arrival_is_only_coverage(arrival);
}

static bool is_stored(struct host_record *record, const struct arrival *arrival,
		      const struct profile *profile, struct identity identity)
{
	const struct summary *summary = arrival->summary;
	const struct span own = { summary->start_ns, summary->start_ns + summary->length_ns,
				  summary->length_ns };

	/* Coverage alone cannot count twice, so it goes in if any of it is new. */
	if (arrival_is_only_coverage(arrival))
		return has_all_of(record, arrival, profile);
	if (is_piece(arrival) && has_seen(record, identity.run, identity.sequence, identity.sequence))
		return true;
	/* All pieces have the same quanta, so one that goes on from a stored piece is not judged by them. */
	if (is_piece(arrival) && identity.sequence &&
	    has_seen(record, identity.run, identity.sequence - 1, identity.sequence - 1))
		return false;
	if (*summary->host && arrival_is_rollup(arrival))
		return has_some_of(record, arrival->provenance->covers, arrival->provenance->cover_count,
				   profile, false);
	return has_seen(record, identity.run, identity.sequence, identity.sequence) ||
	       (record->has_rollups && has_some_of(record, &own, 1, profile, true));
}

/*
 * An agent that was held up sends one summary that is several quanta long. So within a run, a multiple of the
 * host's quantum counts as a new quantum only if the summary before it was as long.
 */
static uint64_t quantum_of(const struct host_record *record, const struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;
	const struct provenance *provenance = arrival->provenance;
	uint64_t known_ns = record->host.quantum_ns;

	if (arrival_is_rollup(arrival) && provenance->cover_count)
		return provenance->covers[provenance->cover_count - 1].quantum_ns;
	if (!known_ns || summary->length_ns == known_ns || summary->length_ns % known_ns || !summary->run ||
	    !has_seen(record, summary->run, 0, UINT64_MAX))
		return summary->length_ns;
	for (const struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		if (span->until_ns == summary->start_ns && span->quantum_ns == summary->length_ns)
			return summary->length_ns;
	return known_ns;
}

/* How long the agent's run had been going: sequences count its quanta from 1, lost ones included. */
static uint64_t lost_beginning_ns(const struct arrival *arrival, uint64_t quantum_ns)
{
	const struct summary *summary = arrival->summary;

	if (arrival->kind == ARRIVAL_HISTORY || !summary->run || !summary->sequence)
		return 0;
	return MIN(summary->sequence - 1, summary->start_ns / quantum_ns) * quantum_ns;
}

/* The spans of the arrival, and an empty one that marks the start of its run if that is earlier. */
static struct timeline spans_of(const struct arrival *arrival, const struct profile *profile,
				uint64_t quantum_ns, uint64_t now_ns, struct arena *arena)
{
	const struct summary *summary = arrival->summary;
	size_t cover_count = arrival->provenance ? arrival->provenance->cover_count : 0;
	struct timeline added = { summary->host, ARENA_NEW(arena, struct span, cover_count + 2) };
	struct span own = { summary->start_ns,
			    summary->start_ns + summary->length_ns,
			    summary->length_ns,
			    arrival_fresh_ns(arrival, now_ns),
			    profile,
			    arrival_origin(arrival) };
	uint64_t lost_ns = lost_beginning_ns(arrival, quantum_ns);

	for (size_t i = 0; i < cover_count; i++) {
		struct span *span = &added.spans[added.count++];

		*span = arrival->provenance->covers[i];
		span->profile = profile;
		span->rolled_up = !span_is_mark(span) && arrival_is_rollup(arrival);
		span->fresh_ns = span->rolled_up ? 0 : own.fresh_ns;
	}
	if (arrival_is_rollup(arrival))
		return added;
	added.spans[added.count++] = own;
	if (lost_ns) {
		own.since_ns = own.until_ns = summary->start_ns - lost_ns;
		own.quantum_ns = quantum_ns;
		added.spans[added.count++] = own;
	}
	return added;
}

static bool has_earlier_data(const struct host_record *record, const struct timeline *added)
{
	uint64_t first_ns = UINT64_MAX;

	for (size_t i = 0; i < added->count; i++)
		if (!span_is_mark(&added->spans[i]))
			first_ns = MIN(first_ns, added->spans[i].since_ns);
	for (const struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		if (!span_is_mark(span) && span->since_ns <= first_ns)
			return true;
	return false;
}

/* Returns how many spans are left. */
static size_t drop_marks(struct span *spans, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (!span_is_mark(&spans[i]))
			spans[kept++] = spans[i];
	return kept;
}

/* The host's earliest span, which is no mark; or NULL. */
static const struct span *first_span(const struct host_record *record)
{
	const struct span *first = NULL;

	for (const struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		if (!span_is_mark(span) && (!first || span->since_ns < first->since_ns))
			first = span;
	return first;
}

/* Whether an agent's summary is dated long before all of the host's data, though it was made after some. */
static bool is_dated_back(const struct host_record *record, const struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;
	const struct span *first = first_span(record);

	if (arrival->kind == ARRIVAL_HISTORY || !first || !origin_is_agent(first->origin) ||
	    summary->start_ns + summary->length_ns + WRONG_DATE_NS > first->since_ns)
		return false;
	return arrival->kind == ARRIVAL_LIVE || (summary->run && summary->sequence &&
						 has_seen(record, summary->run, 0, summary->sequence - 1));
}

/*
 * The host's first span, if that was dated back: nothing follows it until the arrival, which is long after
 * it and yet the very next summary of its run. Else NULL.
 */
static const struct span *start_dated_back(const struct host_record *record, const struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;
	const struct span *first = first_span(record);

	if (arrival->kind == ARRIVAL_HISTORY || !first || !origin_is_agent(first->origin) ||
	    first->until_ns + WRONG_DATE_NS > summary->start_ns || !summary->run || !summary->sequence ||
	    !has_seen(record, summary->run, summary->sequence - 1, summary->sequence - 1))
		return NULL;
	for (const struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		if (span->until_ns > first->until_ns && span->since_ns < summary->start_ns)
			return NULL;
	return first;
}

/*
 * Later gaps show between spans, so only the mark that came with the host's earliest data is kept. Nothing is
 * due after data with a wrong date, or the time up to the host's real start would count as missing.
 */
static void add_spans(struct host_record *record, const struct arrival *arrival, uint64_t now_ns,
		      struct host_addition *added)
{
	struct timeline *own = &added->timeline;
	const struct span *wrong =
		is_dated_ahead(arrival->summary->start_ns, now_ns) ? NULL : start_dated_back(record, arrival);

	if (is_dated_back(record, arrival))
		own->spans[0].origin = ORIGIN_ENDED;
	else
		added->is_earliest = !has_earlier_data(record, own);
	if (added->is_earliest)
		record->spans.count = drop_marks(record->spans.items, record->spans.count);
	else
		own->count = drop_marks(own->spans, own->count);
	if (wrong) {
		struct span *end = &own->spans[own->count++];

		*end = *wrong;
		end->since_ns = end->until_ns;
		end->origin = ORIGIN_ENDED;
	}
	for (size_t i = 0; i < added->timeline.count; i++)
		host_record_add_span(record, &added->timeline.spans[i]);
}

static void update_host(struct host_record *record, const struct arrival *arrival,
			const struct profile *profile, uint64_t quantum_ns, uint64_t now_ns)
{
	const struct summary *summary = arrival->summary;
	uint64_t end_ns = summary->start_ns + summary->length_ns;
	struct host *host = &record->host;
	/* History sets a host's group, labels and status only until its agent does. */
	bool is_current = arrival->kind == ARRIVAL_LIVE || !record->profile;

	host->last_seen_ns = arrival->kind == ARRIVAL_HISTORY && host->live ? host->last_seen_ns : now_ns;
	/* A date in the future counts only for want of any other. */
	if (is_dated_ahead(summary->start_ns, now_ns))
		host->data_until_ns = host->data_until_ns && !is_dated_ahead(host->data_until_ns, now_ns)
					      ? host->data_until_ns
					      : MAX(host->data_until_ns, end_ns);
	else if (is_dated_ahead(host->data_until_ns, MAX(now_ns, end_ns) + host->quantum_ns))
		host->data_until_ns = end_ns;
	else
		host->data_until_ns = MAX(host->data_until_ns, end_ns);
	is_current |= !host->live && end_ns == host->data_until_ns;
	host->lost_events += summary->lost_events;
	host->live |= arrival->kind != ARRIVAL_HISTORY;
	if (arrival->status && !is_current &&
	    (!host->live || !host->status.key_id || !*host->status.key_id)) {
		host->status.key_id = arrival->status->key_id;
		host->status.version = arrival->status->version;
	}
	if (!is_current)
		return;
	if (arrival->kind == ARRIVAL_LIVE &&
	    host_shows_loss(record->profile ? host : NULL, summary, arrival->status))
		host->lossy_ns = time_floor(now_ns, NS_PER_S);
	record->profile = profile;
	host->retired = arrival_origin(arrival) == ORIGIN_RETIRED;
	host->group = summary->host_group;
	host->labels = summary->labels;
	host->quantum_ns = quantum_ns;
	if (arrival->status) {
		uint64_t cloned_ns = MAX(host->status.cloned_ns, arrival->status->cloned_ns);

		host->status = *arrival->status;
		host->status.cloned_ns = cloned_ns;
	}
}

void host_record_enter(struct host_record *record, struct arrival *arrival, const struct profile *profile,
		       uint64_t now_ns, struct host_addition *added, struct arena *arena)
{
	bool is_hosts_rollup = *arrival->summary->host && arrival_is_rollup(arrival);
	bool has_identity = !is_hosts_rollup || is_piece(arrival);
	struct identity identity = has_identity ? arrival_identity(arrival) : (struct identity){ 0 };
	const struct summary *summary = arrival->summary;

	*added = (struct host_addition){ identity, { record->host.name } };
	arrival->is_new = !is_stored(record, arrival, profile, identity);
	arrival->overlaps = !arrival->is_new && is_hosts_rollup && !has_all_of(record, arrival, profile);
	if (!arrival->is_new)
		return;
	record->changed = true;
	if (*arrival->summary->host) {
		uint64_t quantum_ns = quantum_of(record, arrival);

		added->timeline = spans_of(arrival, profile, quantum_ns, now_ns, arena);
		add_spans(record, arrival, now_ns, added);
		update_host(record, arrival, profile, quantum_ns, now_ns);
	}
	if (has_identity)
		host_record_add_seen(record, (struct identity_range){ identity.run, identity.sequence,
								      identity.sequence, summary->start_ns,
								      summary->start_ns });
}

struct host host_copy(const struct host *host, struct arena *arena)
{
	struct host copy = *host;

	copy.name = arena_strdup(arena, host->name);
	copy.group = arena_strdup(arena, host->group);
	copy.labels = labels_copy(&host->labels, arena);
	copy.status.version = arena_strdup(arena, host->status.version);
	copy.status.key_id = arena_strdup(arena, host->status.key_id);
	return copy;
}

int host_by_name(const void *a, const void *b)
{
	return strcmp(((const struct host *)a)->name, ((const struct host *)b)->name);
}

bool host_record_ends_with(const struct host_record *record, const struct span *span)
{
	return span->until_ns >= record->host.data_until_ns;
}

bool host_record_forget(struct host_record *record)
{
	if (!record->profile || record->host.retired)
		return false;
	for (struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		if (host_record_ends_with(record, span))
			span->origin = ORIGIN_ENDED;
	record->host.retired = record->changed = true;
	record->host.live = false;
	return true;
}

bool host_record_mark_stop(const struct host_record *record, struct span *span)
{
	if (!record->host.status.stopped || span->origin != ORIGIN_AGENT ||
	    span->until_ns != record->host.data_until_ns)
		return false;
	span->origin = ORIGIN_STOPPED;
	return true;
}
