/* hints.c: gathers the groups, hosts, labels, events and times that there is data for. */
#include "aggregator/store/hints.h"

#include "common/base/text.h"

#define MAX_EXAMPLES 5

struct strings hints_label_keys(const struct fleet *fleet)
{
	struct strings keys = { 0 };
	struct keymap known = { 0 };

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
			const struct labels *labels = &span->profile->labels;

			for (size_t i = 0; i < labels->count; i++)
				if (keymap_add_text(&known, labels->items[i].key) == keys.count)
					strings_add(&keys, labels->items[i].key, fleet->arena);
		}
	}
	keymap_release(&known);
	return keys;
}

void hints_add_names(struct report *report, const struct fleet *fleet)
{
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++)
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			report_add_names(report,
					 &(struct summary){ .host = line->host,
							    .host_group = span->profile->host_group,
							    .labels = span->profile->labels },
					 NULL);
}

/* What the timelines hold that comes close to the selection. */
struct nearby {
	struct range selected;	      /* the time of the spans that are selected */
	struct strings events;	      /* that the selected hosts measure */
	struct strings groups, hosts; /* a few of all there are */
};

static void add_example(struct strings *examples, const char *name, struct arena *arena)
{
	if (examples->count > MAX_EXAMPLES || strings_contain(examples, name))
		return;
	strings_add(examples, examples->count < MAX_EXAMPLES ? name : "...", arena);
}

static struct nearby find_nearby(const struct fleet *fleet)
{
	struct nearby nearby = { .selected = RANGE_NONE };

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		add_example(&nearby.hosts, line->host, fleet->arena);
		for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
			add_example(&nearby.groups, span->profile->host_group, fleet->arena);
			if (span_is_mark(span) || !fleet_has_host(fleet, line, span))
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

void hints_explain_empty(struct report *report, const struct fleet *fleet)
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
