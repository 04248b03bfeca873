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

static bool has_host(const struct fleet *fleet, const struct timeline *timeline, const struct span *span)
{
	return selection_has_host(fleet->selection, span->profile->host_group, timeline->host,
				  &span->profile->labels);
}

static bool is_selected(const struct fleet *fleet, const struct timeline *timeline, const struct span *span)
{
	return span->profile->events & 1u << fleet->selection->event && has_host(fleet, timeline, span);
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

struct extent coverage_extent(const struct fleet *fleet, struct range window)
{
	struct extent extent = { .range = { UINT64_MAX, 0 } };

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
			struct range part =
				range_intersect((struct range){ span->since_ns, span->until_ns }, window);
			uint64_t step_ns = span->quantum_ns;

			if (part.since_ns >= part.until_ns || !is_selected(fleet, line, span))
				continue;
			part.since_ns = span->since_ns + time_floor(part.since_ns - span->since_ns, step_ns);
			part.until_ns = span->since_ns + time_ceil(part.until_ns - span->since_ns, step_ns);
			extent.range.since_ns = MIN(extent.range.since_ns, part.since_ns);
			extent.range.until_ns = MAX(extent.range.until_ns, part.until_ns);
			extent.longest_quantum_ns = MAX(extent.longest_quantum_ns, step_ns);
			extent.has_start = extent.has_start || starts_in(span, window);
		}
	}
	return extent;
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
	/* For each group and quantum, where its imported data ends. */
	struct keymap imports;
	VECTOR(uint64_t) import_ends_ns;
	/* Of the host that is being counted. */
	const struct timeline *timeline;
	uint64_t missing;
};

static uint64_t *import_end_ns(struct census *census, const struct span *span)
{
	const uint64_t key[] = { keymap_add_text(&census->imports, span->profile->host_group),
				 span->quantum_ns };
	uint32_t number = keymap_add(&census->imports, key, sizeof(key));

	while (census->import_ends_ns.count <= number)
		*VECTOR_PUSH(&census->import_ends_ns) = 0;
	return &census->import_ends_ns.items[number];
}

static void find_import_ends(struct census *census)
{
	const struct fleet *fleet = census->fleet;

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
			if (span->origin == ORIGIN_IMPORT && span->until_ns > census->window.since_ns) {
				uint64_t *end_ns = import_end_ns(census, span);

				*end_ns = MAX(*end_ns, span->until_ns);
			}
		}
	}
}

static void count_gap(void *context, const struct span *last, uint64_t until_ns)
{
	struct census *census = context;
	uint64_t missing;

	if (last->origin == ORIGIN_ENDED || last->until_ns >= census->window.until_ns)
		return;
	if (until_ns == UINT64_MAX)
		until_ns = last->origin == ORIGIN_AGENT
				   ? census->now_ns - MIN(census->now_ns, DELIVERY_GRACE_NS)
				   : *import_end_ns(census, last);
	missing = starts_within((struct range){ last->until_ns, until_ns }, last->quantum_ns, census->window);
	if (missing && is_selected(census->fleet, census->timeline, last))
		census->missing += missing;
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
	struct census census = { .fleet = fleet, .window = window, .now_ns = now_ns };
	struct culprits silent = { 0 }, gappy = { 0 };

	find_import_ends(&census);
	for (size_t i = 0; i < fleet->count; i++) {
		bool reporting = is_reporting(fleet, &fleet->timelines[i], window);

		census.timeline = &fleet->timelines[i];
		census.missing = 0;
		timeline_each_gap(census.timeline, count_gap, &census);
		coverage->hosts_known += reporting || census.missing;
		coverage->hosts_reporting += reporting;
		coverage->missing_quanta += census.missing;
		if (census.missing)
			add_culprit(reporting ? &gappy : &silent,
				    (struct culprit){ census.timeline->host, census.missing });
	}
	note_culprits(report, "Nothing came from", &silent, false, fleet->arena);
	note_culprits(report, "Quanta are missing from", &gappy, true, fleet->arena);
	keymap_release(&census.imports);
	free(census.import_ends_ns.items);
}

/* What the timelines hold that comes close to the selection. */
struct nearby {
	struct range selected;	      /* the time of the spans that are selected */
	struct strings events;	      /* that the selected hosts measure */
	struct strings groups, hosts; /* a few of all there are */
};

static void add_example(struct strings *examples, const char *name, struct arena *arena)
{
	if (examples->count > MAX_NAMES || strings_contain(examples, name))
		return;
	strings_add(examples, examples->count < MAX_NAMES ? name : "...", arena);
}

static struct nearby find_nearby(const struct fleet *fleet)
{
	struct nearby nearby = { .selected = { UINT64_MAX, 0 } };

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		add_example(&nearby.hosts, line->host, fleet->arena);
		for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
			add_example(&nearby.groups, span->profile->host_group, fleet->arena);
			if (span->since_ns == span->until_ns || !has_host(fleet, line, span))
				continue;
			for (int event = 0; event < EVENT_KIND_COUNT; event++)
				if (span->profile->events & 1u << event)
					add_example(&nearby.events, event_names[event], fleet->arena);
			if (!(span->profile->events & 1u << fleet->selection->event))
				continue;
			nearby.selected.since_ns = MIN(nearby.selected.since_ns, span->since_ns);
			nearby.selected.until_ns = MAX(nearby.selected.until_ns, span->until_ns);
		}
	}
	return nearby;
}

void coverage_explain_empty(struct report *report, const struct fleet *fleet)
{
	struct nearby nearby = find_nearby(fleet);
	struct arena *arena = fleet->arena;

	if (!fleet->count)
		report_note(report, "The store has no data yet: connect an agent, or import a file.");
	else if (nearby.selected.until_ns)
		report_note(report,
			    "The selected hosts have no data in this window. They have some in: --since %s "
			    "--until %s",
			    time_rfc3339(nearby.selected.since_ns).text,
			    time_rfc3339(nearby.selected.until_ns).text);
	else if (nearby.events.count)
		report_note(report,
			    "The selected hosts do not measure %s events. There is data for --event %s.",
			    event_names[fleet->selection->event], text_join(arena, &nearby.events, " or "));
	else
		report_note(
			report,
			"No host matches the selection. There is data for the groups %s and the hosts %s.",
			text_join(arena, &nearby.groups, ", "), text_join(arena, &nearby.hosts, ", "));
}
