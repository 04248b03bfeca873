/* host_periods.c: joins the spans of a host that have the same group and labels. */
#include "aggregator/store/host_periods.h"

#include <string.h>

#include "aggregator/store/plan.h"

struct period_list {
	struct range window;
	struct arena *arena;
	VECTOR(struct host_period) periods;
};

static bool describe_alike(const struct profile *a, const struct profile *b)
{
	return a == b || (!strcmp(a->host_group, b->host_group) && labels_equal(&a->labels, &b->labels));
}

/* A span that lies within another, as the last of a run does after a quick restart, changes nothing. */
static void add_periods(struct period_list *list, const struct timeline *line)
{
	const char *host = arena_strdup(list->arena, line->host);
	const struct span *last = NULL;

	for (const struct span *span = line->spans; span < line->spans + line->count; span++) {
		if (span->since_ns >= list->window.until_ns)
			return;
		if (span_is_mark(span) || (last && !span_reaches_further(span, last)))
			continue;
		if (!last || !describe_alike(last->profile, span->profile))
			*VECTOR_PUSH(&list->periods) = (struct host_period){
				host, arena_strdup(list->arena, span->profile->host_group),
				labels_copy(&span->profile->labels, list->arena), span->since_ns
			};
		list->periods.items[list->periods.count - 1].in_window |=
			span->until_ns > list->window.since_ns;
		last = span;
	}
}

int store_host_periods(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
		       struct host_period **periods, size_t *count, struct error *err)
{
	struct period_list list = { range_clamp(since_ns, until_ns), arena };
	struct arena scratch = { 0 };
	struct fleet fleet = { .arena = &scratch };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = fleet_load(&fleet, store, list.window, err);
	for (size_t i = 0; i < fleet.count && ret >= 0; i++)
		add_periods(&list, &fleet.timelines[i]);
	store_end_read(store);
	arena_release(&scratch);
	*periods = VECTOR_TO_ARENA(&list.periods, arena);
	*count = list.periods.count;
	return ret;
}
