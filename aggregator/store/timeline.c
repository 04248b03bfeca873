/* timeline.c: joins a host's spans, and finds the gaps between them. */
#include "aggregator/store/timeline.h"

#include <stdlib.h>
#include <string.h>

const char *const origin_names[ORIGIN_COUNT] = { "import", "agent", "ended", "stopped", "retired" };

static int compare_grids(const struct span *a, const struct span *b)
{
	if (a->quantum_ns != b->quantum_ns)
		return COMPARE(a->quantum_ns, b->quantum_ns);
	return COMPARE(a->since_ns % a->quantum_ns, b->since_ns % b->quantum_ns);
}

static int compare_kinds(const struct span *a, const struct span *b)
{
	if (a->profile != b->profile)
		return COMPARE(a->profile->id, b->profile->id);
	return compare_grids(a, b) ?: COMPARE(a->origin, b->origin) ?: COMPARE(a->rolled_up, b->rolled_up);
}

bool span_shares_quanta(const struct span *a, const struct span *b)
{
	return MAX(a->since_ns, b->since_ns) < MIN(a->until_ns, b->until_ns) && !compare_grids(a, b);
}

int profile_compare(const struct profile *a, const struct profile *b)
{
	int order = strcmp(a->host_group, b->host_group) ?: COMPARE(a->events, b->events);

	order = order ?: COMPARE(a->labels.count, b->labels.count);
	for (size_t i = 0; !order && i < a->labels.count; i++)
		order = strcmp(a->labels.items[i].key, b->labels.items[i].key)
				?: strcmp(a->labels.items[i].value, b->labels.items[i].value);
	return order;
}

bool profile_describes(const struct profile *profile, const struct summary *summary)
{
	return !profile_compare(&(struct profile){ summary->host_group, summary->labels, summary->events },
				profile);
}

int span_by_start(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->since_ns, ((const struct span *)b)->since_ns);
}

int timeline_by_host(const void *a, const void *b)
{
	return strcmp(((const struct timeline *)a)->host, ((const struct timeline *)b)->host);
}

struct span span_clip(struct span span, uint64_t since_ns, uint64_t until_ns)
{
	uint64_t first_ns = span.since_ns;

	if (since_ns > first_ns)
		span.since_ns += time_ceil(since_ns - first_ns, span.quantum_ns);
	span.until_ns =
		MIN(span.until_ns, first_ns + time_ceil(MAX(until_ns, first_ns) - first_ns, span.quantum_ns));
	span.since_ns = MIN(span.since_ns, span.until_ns);
	return span;
}

uint64_t span_due_until_ns(const struct span *span)
{
	if (span->origin == ORIGIN_ENDED || span->origin == ORIGIN_RETIRED)
		return span->until_ns;
	return span->origin == ORIGIN_STOPPED ? span->until_ns + STOP_GRACE_NS : UINT64_MAX;
}

/*
 * Ties go by content alone, so that every store with the same data blames the same span for a gap. An agent
 * that restarts within a quantum leaves two spans that end together, and the stop is the earlier of them.
 */
bool span_reaches_further(const struct span *a, const struct span *b)
{
	static const int ranks[ORIGIN_COUNT] = {
		[ORIGIN_STOPPED] = 1, [ORIGIN_IMPORT] = 2, [ORIGIN_AGENT] = 3, [ORIGIN_ENDED] = 4
	};
	int order = COMPARE(a->until_ns, b->until_ns) ?: compare_grids(b, a);

	order = order ?: COMPARE(ranks[a->origin], ranks[b->origin]);
	return (order ?: profile_compare(a->profile, b->profile)) > 0;
}

bool span_is_like(const struct span *a, const struct span *b)
{
	return !compare_kinds(a, b);
}

static int by_kind_then_time(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	int order = compare_kinds(a, b);

	return order ? order : COMPARE(a->since_ns, b->since_ns);
}

static int by_time_then_kind(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return a->since_ns != b->since_ns ? COMPARE(a->since_ns, b->since_ns) : compare_kinds(a, b);
}

void timeline_normalize(struct timeline *timeline)
{
	struct span *spans = timeline->spans;
	size_t kept = 1;

	if (timeline->count < 2)
		return;
	qsort(spans, timeline->count, sizeof(*spans), by_kind_then_time);
	for (size_t i = 1; i < timeline->count; i++) {
		struct span *last = &spans[kept - 1];

		if (span_is_like(last, &spans[i]) && spans[i].since_ns <= last->until_ns) {
			last->until_ns = MAX(last->until_ns, spans[i].until_ns);
			last->fresh_ns = MIN(last->fresh_ns, spans[i].fresh_ns);
		} else {
			spans[kept++] = spans[i];
		}
	}
	timeline->count = kept;
	qsort(spans, kept, sizeof(*spans), by_time_then_kind);
}

void timeline_each_gap(const struct timeline *timeline, uint64_t now_ns, gap_visitor *visit, void *context)
{
	const struct span *last = timeline->spans;

	if (!timeline->count)
		return;
	for (size_t i = 1; i < timeline->count; i++) {
		const struct span *span = &timeline->spans[i];

		if (is_dated_ahead(span->since_ns, MAX(now_ns, last->until_ns)) &&
		    !is_dated_ahead(last->since_ns, now_ns))
			break;
		if (span->since_ns > last->until_ns)
			visit(context, last, span->since_ns);
		if (span_reaches_further(span, last))
			last = span;
	}
	visit(context, last, UINT64_MAX);
}

static void count_missing(void *context, const struct span *last, uint64_t until_ns)
{
	if (until_ns != UINT64_MAX)
		*(uint64_t *)context +=
			(MIN(until_ns, span_due_until_ns(last)) - last->until_ns) / last->quantum_ns;
}

uint64_t timeline_missing_quanta(const struct timeline *timeline, uint64_t now_ns)
{
	uint64_t missing = 0;

	timeline_each_gap(timeline, now_ns, count_missing, &missing);
	return missing;
}
