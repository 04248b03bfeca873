/* coverage.c: counts the hosts and quanta that a window should hold and does not. */
#include "aggregator/store/coverage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/keymap.h"
#include "common/base/text.h"

/* A quantum that ended less than this long ago may still be on its way. */
#define DELIVERY_GRACE_NS (10 * NS_PER_S)
#define MAX_NAMES 5
#define MAX_HELD_UP_IN_A_ROW 8

static bool is_selected(const struct fleet *fleet, const struct timeline *timeline, const struct span *span)
{
	return span->profile->events & 1u << fleet->selection->event && fleet_has_host(fleet, timeline, span);
}

/* Of the quanta that follow one another from `since_ns`, how many start before `time_ns`. */
static uint64_t starts_before(uint64_t since_ns, uint64_t quantum_ns, uint64_t time_ns)
{
	return time_ns > since_ns ? (time_ns - since_ns - 1) / quantum_ns + 1 : 0;
}

/* Of the whole quanta that fit into `range`, how many start in the window. */
static uint64_t starts_within(struct range range, uint64_t quantum_ns, struct range window)
{
	uint64_t count;

	if (range.since_ns >= MIN(range.until_ns, window.until_ns) || range.until_ns <= window.since_ns)
		return 0;
	count = (range.until_ns - range.since_ns) / quantum_ns;
	return MIN(count, starts_before(range.since_ns, quantum_ns, window.until_ns)) -
	       MIN(count, starts_before(range.since_ns, quantum_ns, window.since_ns));
}

static bool starts_in(const struct span *span, struct range window)
{
	return starts_within((struct range){ span->since_ns, span->until_ns }, span->quantum_ns, window);
}

/* An agent that was held up sends several quanta as one. Its usual quantum is that of the span before. */
static uint64_t usual_quantum_ns(const struct timeline *timeline, const struct span *span)
{
	const struct span *usual = span;

	while (usual > timeline->spans && span - usual < MAX_HELD_UP_IN_A_ROW &&
	       origin_is_agent(usual->origin) && usual->until_ns - usual->since_ns == usual->quantum_ns &&
	       usual[-1].until_ns == usual->since_ns)
		usual--;
	return span->quantum_ns % usual->quantum_ns ? span->quantum_ns : usual->quantum_ns;
}

/* Returns whether the span is selected and in the window. */
static bool extend(struct extent *extent, const struct fleet *fleet, const struct timeline *line,
		   const struct span *span, struct range window)
{
	struct range part = range_intersect((struct range){ span->since_ns, span->until_ns }, window);
	uint64_t step_ns = span->quantum_ns;

	if (part.since_ns >= part.until_ns || !is_selected(fleet, line, span))
		return false;
	part.since_ns = span->since_ns + time_floor(part.since_ns - span->since_ns, step_ns);
	part.until_ns = span->since_ns + time_ceil(part.until_ns - span->since_ns, step_ns);
	extent->range.since_ns = MIN(extent->range.since_ns, part.since_ns);
	extent->range.until_ns = MAX(extent->range.until_ns, part.until_ns);
	extent->shortest_quantum_ns = MIN(extent->shortest_quantum_ns, step_ns);
	extent->longest_usual_ns = MAX(extent->longest_usual_ns, usual_quantum_ns(line, span));
	if (step_ns > extent->longest_quantum_ns) {
		extent->longest_quantum_ns = step_ns;
		extent->slowest_host = line->host;
	}
	extent->has_start = extent->has_start || starts_in(span, window);
	return true;
}

struct extent coverage_extent(const struct fleet *fleet, struct range window)
{
	struct extent extent = { .range = RANGE_NONE, .shortest_quantum_ns = UINT64_MAX };

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		bool counts = false;

		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			counts |= extend(&extent, fleet, line, span, window);
		extent.host_count += counts;
	}
	return extent;
}

bool coverage_has_quantum_over(const struct fleet *fleet, uint64_t length_ns)
{
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++)
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->quantum_ns > length_ns)
				return true;
	return false;
}

/* A few of the hosts that lack something, the worst first. */
struct culprits {
	struct culprit {
		const char *host;
		uint64_t missing;
	} worst[MAX_NAMES];
	size_t count;
};

struct census {
	const struct fleet *fleet;
	struct range window;
	uint64_t now_ns;
	/* For each group and quantum, where its imported data ends. One keymap numbers groups and pairs. */
	struct keymap imports;
	VECTOR(uint64_t) import_ends_ns;
	const struct span *last_import; /* the last that was looked up, and its number */
	uint32_t last_import_number;
	/* Of the host that is being counted. */
	const struct timeline *timeline;
	uint64_t missing;
	bool is_stopped; /* as in struct coverage */
	/* Its last span before the window, if quanta are missing from the window's start on. */
	const struct span *before_absence;
	/* Its last span, if its next quantum is not overdue yet. */
	const struct span *pending;
};

static uint32_t import_number(struct census *census, const struct span *span)
{
	const uint64_t key[] = { keymap_add_text(&census->imports, span->profile->host_group),
				 span->quantum_ns };
	uint32_t number = keymap_add(&census->imports, key, sizeof(key));

	while (census->import_ends_ns.count <= number)
		*VECTOR_PUSH(&census->import_ends_ns) = 0;
	return number;
}

/* Most spans have the group and the quantum of the one before, which spares two hashes. */
static uint64_t *import_end_ns(struct census *census, const struct span *span)
{
	const struct span *last = census->last_import;

	if (!last || last->quantum_ns != span->quantum_ns ||
	    strcmp(last->profile->host_group, span->profile->host_group) != 0) {
		census->last_import = span;
		census->last_import_number = import_number(census, span);
	}
	return &census->import_ends_ns.items[census->last_import_number];
}

static void find_import_ends(struct census *census)
{
	const struct fleet *fleet = census->fleet;

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
			if (span->origin == ORIGIN_IMPORT && span->until_ns > census->window.since_ns &&
			    (!is_dated_ahead(span->since_ns, census->now_ns) ||
			     is_dated_ahead(census->window.since_ns, census->now_ns))) {
				uint64_t *end_ns = import_end_ns(census, span);

				*end_ns = MAX(*end_ns, span->until_ns);
			}
		}
	}
}

static void count_gap(void *context, const struct span *last, uint64_t until_ns)
{
	struct census *census = context;
	uint64_t quantum_ns = usual_quantum_ns(census->timeline, last), missing;
	uint64_t due_ns = span_due_until_ns(last), end_ns = MIN(census->window.until_ns, census->now_ns);

	if (due_ns == last->until_ns)
		return;
	census->is_stopped |=
		due_ns < end_ns && until_ns >= end_ns && is_selected(census->fleet, census->timeline, last);
	if (until_ns == UINT64_MAX && origin_is_agent(last->origin)) {
		until_ns = census->now_ns - MIN(census->now_ns, DELIVERY_GRACE_NS);
		if (last->origin == ORIGIN_AGENT && until_ns < last->until_ns + quantum_ns)
			census->pending = last;
	} else if (until_ns == UINT64_MAX && last->until_ns < census->window.until_ns) {
		until_ns = *import_end_ns(census, last);
	}
	missing = starts_within((struct range){ last->until_ns, MIN(until_ns, due_ns) }, quantum_ns,
				census->window);
	if (!missing || !is_selected(census->fleet, census->timeline, last))
		return;
	census->missing += missing;
	if (last->until_ns < census->window.since_ns + quantum_ns && last->since_ns < last->until_ns)
		census->before_absence = last;
}

static void census_begin(struct census *census, const struct fleet *fleet, struct range window,
			 uint64_t now_ns)
{
	*census = (struct census){ .fleet = fleet, .window = window, .now_ns = now_ns };
	find_import_ends(census);
}

static void census_count(struct census *census, const struct timeline *timeline)
{
	census->timeline = timeline;
	census->missing = 0;
	census->is_stopped = false;
	census->before_absence = census->pending = NULL;
	timeline_each_gap(timeline, census->now_ns, count_gap, census);
}

static void census_end(struct census *census)
{
	keymap_release(&census->imports);
	free(census->import_ends_ns.items);
}

struct schedule coverage_schedule(const struct fleet *fleet, struct range window, uint64_t now_ns)
{
	VECTOR(struct quantum_run) runs = { 0 };
	struct census census;

	census_begin(&census, fleet, window, now_ns);
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		census_count(&census, line);
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->since_ns < span->until_ns && fleet_has_host(fleet, line, span))
				*VECTOR_PUSH(&runs) = (struct quantum_run){
					.host_group = span->profile->host_group,
					.host = line->host,
					.labels = &span->profile->labels,
					.since_ns = span->since_ns,
					.until_ns = span->until_ns,
					.quantum_ns = span->quantum_ns,
					.pending_until_ns = span == census.pending ? now_ns : 0,
				};
	}
	census_end(&census);
	return (struct schedule){ window.since_ns, window.until_ns, VECTOR_TO_ARENA(&runs, fleet->arena),
				  runs.count };
}

struct absent_host *coverage_absences(const struct fleet *fleet, struct range window, uint64_t now_ns,
				      size_t *count)
{
	struct absent_host *absences = ARENA_NEW(fleet->arena, struct absent_host, fleet->count);
	struct census census;

	*count = 0;
	census_begin(&census, fleet, window, now_ns);
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		census_count(&census, line);
		if (census.before_absence)
			absences[(*count)++] =
				(struct absent_host){ line->host, census.before_absence->until_ns -
									  census.before_absence->quantum_ns };
	}
	census_end(&census);
	return absences;
}

/* Whether the host ran in the window, though none of its quanta in the store starts there. */
static bool is_between_starts(const struct census *census)
{
	const struct timeline *line = census->timeline;
	struct range window = census->window;

	for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
		bool is_pending = span == census->pending;

		if (span->since_ns < window.until_ns &&
		    (is_pending ? census->now_ns : span->until_ns) > window.since_ns &&
		    (is_pending || span->quantum_ns > window.until_ns - window.since_ns) &&
		    is_selected(census->fleet, line, span))
			return true;
	}
	return false;
}

static bool is_reporting(const struct fleet *fleet, const struct timeline *timeline, struct range window)
{
	for (size_t i = 0; i < timeline->count; i++)
		if (starts_in(&timeline->spans[i], window) &&
		    is_selected(fleet, timeline, &timeline->spans[i]))
			return true;
	return false;
}

static bool is_worse(struct culprit a, struct culprit b)
{
	return a.missing != b.missing ? a.missing > b.missing : strcmp(a.host, b.host) < 0;
}

static void add_culprit(struct culprits *culprits, struct culprit culprit)
{
	size_t at = MIN(culprits->count, MAX_NAMES);

	culprits->count++;
	for (; at && is_worse(culprit, culprits->worst[at - 1]); at--)
		if (at < MAX_NAMES)
			culprits->worst[at] = culprits->worst[at - 1];
	if (at < MAX_NAMES)
		culprits->worst[at] = culprit;
}

static void note_culprits(struct report *report, const char *what, const struct culprits *culprits,
			  bool with_counts, struct arena *arena)
{
	struct strings names = { 0 };

	if (!culprits->count)
		return;
	for (size_t i = 0; i < MIN(culprits->count, MAX_NAMES); i++) {
		const struct culprit *one = &culprits->worst[i];

		strings_add(&names,
			    with_counts ? arena_printf(arena, "%s (%" PRIu64 ")", one->host, one->missing)
					: one->host,
			    arena);
	}
	report_note(report, "%s %s%s.", what, text_join(arena, &names, ", "),
		    culprits->count > MAX_NAMES
			    ? arena_printf(arena, " and %zu more", culprits->count - MAX_NAMES)
			    : "");
}

void coverage_fill(struct report *report, const struct fleet *fleet, struct range window, uint64_t now_ns)
{
	struct coverage *coverage = report_coverage(report);
	struct culprits silent = { 0 }, gappy = { 0 }, slow = { 0 };
	struct census census;

	census_begin(&census, fleet, window, now_ns);
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		bool reporting = is_reporting(fleet, line, window);

		census_count(&census, line);
		coverage->hosts_known += reporting || census.missing;
		coverage->hosts_reporting += reporting;
		coverage->hosts_stopped += census.is_stopped;
		coverage->missing_quanta += census.missing;
		if (census.missing)
			add_culprit(reporting ? &gappy : &silent,
				    (struct culprit){ line->host, census.missing });
		else if (!reporting && is_between_starts(&census))
			add_culprit(&slow, (struct culprit){ line->host });
	}
	census_end(&census);
	note_culprits(report, "Nothing came from", &silent, false, fleet->arena);
	note_culprits(report, "Quanta are missing from", &gappy, true, fleet->arena);
	note_culprits(report, "The window is too short to hold the start of a quantum, and so leaves out",
		      &slow, false, fleet->arena);
}
