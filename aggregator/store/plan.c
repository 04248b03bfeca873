/* plan.c: turns the holes that expiry left into stretches, and a window into scans of whole periods. */
#include "aggregator/store/plan.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/rollup.h"

static bool groups_keep_all(const struct strings *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		if (!level_keeps_group_label(keys->items[i], strlen(keys->items[i])))
			return false;
	return true;
}

enum detail plan_detail(const struct selection *selection, const struct report_needs *needs)
{
	struct arena arena = { 0 };
	struct strings selected_keys = selection_label_keys(selection, &arena);
	bool by_host = needs->hosts || selection_narrows(selection, SELECT_HOSTS) ||
		       !groups_keep_all(&needs->label_keys) || !groups_keep_all(&selected_keys);

	arena_release(&arena);
	if (needs->vms || needs->vcpus || selection_narrows(selection, SELECT_VMS | SELECT_VCPUS))
		return DETAIL_VMS;
	return by_host ? DETAIL_HOSTS : DETAIL_GROUPS;
}

/* Where a hole begins or ends. */
struct edge {
	uint64_t time_ns;
	enum period period;
	int change;
};

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct edge *)a)->time_ns, ((const struct edge *)b)->time_ns);
}

static bool may_have_lost(const struct span *span, const struct hole *hole)
{
	/*
	 * A hole that lies in the future of what was dropped came from a host with a wrong clock. An agent
	 * that later reports that time when it is due has lost nothing.
	 */
	if (hole->since_ns > hole->fresh_ns + NS_PER_HOUR && origin_is_agent(span->origin) &&
	    span->fresh_ns >= span->since_ns)
		return false;
	/* A replay into a time whose detail has expired for others has lost nothing itself. */
	return span->fresh_ns <= hole->fresh_ns;
}

static bool hole_touches(const struct hole *hole, struct range lost, const struct selection *selection,
			 const struct timeline *timelines, size_t count)
{
	/* Where all has expired, the spans that would tell whose it was may have been freed too. */
	bool has_lapsed =
		hole->level.period == PERIOD_DAY && hole->fresh_ns && hole->since_ns <= hole->fresh_ns;

	for (const struct timeline *timeline = timelines; timeline < timelines + count; timeline++)
		for (const struct span *span = timeline->spans; span < timeline->spans + timeline->count;
		     span++) {
			if (span->since_ns >= lost.until_ns || span->until_ns <= lost.since_ns)
				continue;
			has_lapsed = false;
			if (may_have_lost(span, hole) &&
			    profile_is_selected(span->profile, timeline->host, selection))
				return true;
		}
	return has_lapsed;
}

static void add_stretch(struct plan *plan, struct range range, const int open_holes[PERIOD_COUNT])
{
	enum period finest = PERIOD_COUNT;

	while (finest && !open_holes[finest - 1])
		finest--;
	if (range.since_ns == range.until_ns)
		return;
	if (plan->count && plan->stretches[plan->count - 1].finest == finest)
		plan->stretches[plan->count - 1].range.until_ns = range.until_ns;
	else
		plan->stretches[plan->count++] = (struct stretch){ range, finest };
}

static void sweep(struct plan *plan, struct range days, struct edge *edges, size_t count, struct arena *arena)
{
	int open_holes[PERIOD_COUNT] = { 0 };
	uint64_t done_ns = days.since_ns;

	qsort(edges, count, sizeof(*edges), by_time);
	plan->stretches = ARENA_NEW(arena, struct stretch, count + 1);
	for (size_t i = 0; i < count; i++) {
		add_stretch(plan, (struct range){ done_ns, edges[i].time_ns }, open_holes);
		open_holes[edges[i].period] += edges[i].change;
		done_ns = edges[i].time_ns;
	}
	add_stretch(plan, (struct range){ done_ns, days.until_ns }, open_holes);
}

int plan_new(struct plan *plan, struct store *store, enum detail detail, struct fleet *fleet,
	     struct range window, struct error *err)
{
	struct range days = range_in_days(window);
	size_t hole_count = 0, edge_count = 0;
	struct hole *holes = NULL;
	struct edge *edges;
	int ret = store->backend->holes(store, detail, days.since_ns, days.until_ns, fleet->arena, &holes,
					&hole_count, err);

	if (ret >= 0 && hole_count)
		ret = fleet_load(fleet, store, window, err);
	if (ret < 0)
		return ret;
	edges = ARENA_NEW(fleet->arena, struct edge, 2 * hole_count);
	for (const struct hole *hole = holes; hole < holes + hole_count; hole++) {
		struct range lost = range_intersect((struct range){ hole->since_ns, hole->until_ns }, days);

		if (!hole_touches(hole, lost, fleet->selection, fleet->timelines, fleet->count))
			continue;
		edges[edge_count++] = (struct edge){ lost.since_ns, hole->level.period, 1 };
		edges[edge_count++] = (struct edge){ lost.until_ns, hole->level.period, -1 };
	}
	*plan = (struct plan){ .detail = detail };
	sweep(plan, days, edges, edge_count, fleet->arena);
	return 0;
}

int fleet_load(struct fleet *fleet, struct store *store, struct range window, struct error *err)
{
	struct range days = range_in_days(window);

	if (fleet->loaded)
		return 0;
	fleet->loaded = true;
	return store->backend->timelines(store, days.since_ns, days.until_ns, fleet->arena, &fleet->timelines,
					 &fleet->count, err);
}

bool fleet_has_host(const struct fleet *fleet, const struct timeline *timeline, const struct span *span)
{
	if (fleet->only_hosts &&
	    keymap_find(fleet->only_hosts, timeline->host, strlen(timeline->host)) == KEYMAP_NONE)
		return false;
	return profile_is_selected(span->profile, timeline->host, fleet->selection);
}

/* An edge of a window at this time must be a multiple of the result. */
static uint64_t grain_ns(const struct plan *plan, uint64_t time_ns)
{
	for (const struct stretch *stretch = plan->stretches; stretch < plan->stretches + plan->count;
	     stretch++)
		if (time_ns < stretch->range.until_ns)
			return stretch->finest == PERIOD_COUNT ? 1 : period_ns(stretch->finest);
	return 1;
}

uint64_t plan_next_edge(const struct plan *plan, uint64_t time_ns)
{
	return time_ceil(time_ns, grain_ns(plan, time_ns));
}

struct range plan_widen(const struct plan *plan, struct range window)
{
	return (struct range){ time_floor(window.since_ns, grain_ns(plan, window.since_ns)),
			       plan_next_edge(plan, window.until_ns) };
}

enum period plan_coarsest(const struct plan *plan, struct range window)
{
	enum period coarsest = PERIOD_QUANTUM;

	for (const struct stretch *stretch = plan->stretches; stretch < plan->stretches + plan->count;
	     stretch++) {
		struct range part = range_intersect(stretch->range, window);

		if (part.since_ns < part.until_ns && stretch->finest != PERIOD_COUNT)
			coarsest = MAX(coarsest, stretch->finest);
	}
	return coarsest;
}

struct range plan_expired(const struct plan *plan, struct range window)
{
	struct range gone = RANGE_NONE;

	for (size_t i = 0; i < plan->count; i++) {
		struct range part = range_intersect(plan->stretches[i].range, window);

		if (plan->stretches[i].finest == PERIOD_COUNT && part.since_ns < part.until_ns)
			gone = (struct range){ MIN(gone.since_ns, part.since_ns), part.until_ns };
	}
	return gone;
}

/* Takes the whole periods in the middle from this level, and what is left on both sides from finer ones. */
static int scan_range(struct store *store, struct scan scan, enum period period, struct range range,
		      struct error *err)
{
	struct range middle = { time_ceil(range.since_ns, period_ns(period)),
				time_floor(range.until_ns, period_ns(period)) };
	int ret;

	if (range.since_ns >= range.until_ns)
		return 0;
	if (middle.since_ns >= middle.until_ns)
		return scan_range(store, scan, period - 1, range, err);
	scan.level.period = period;
	scan.since_ns = middle.since_ns;
	scan.until_ns = middle.until_ns;
	if (period == PERIOD_QUANTUM)
		return store->backend->scan(store, &scan, err);
	/* The coarsest go first: their histograms are the widest, so the rows' own seldom grow later. */
	ret = store->backend->scan(store, &scan, err);
	if (ret >= 0)
		ret = scan_range(store, scan, period - 1, (struct range){ range.since_ns, middle.since_ns },
				 err);
	if (ret >= 0)
		ret = scan_range(store, scan, period - 1, (struct range){ middle.until_ns, range.until_ns },
				 err);
	return ret;
}

/* A scan's own visitor. */
struct metered {
	struct store *store;
	summary_visitor *visit;
	void *context;
};

static int visit_metered(void *context, const struct summary *summary, struct error *err)
{
	const struct metered *metered = context;
	int64_t before_bytes = thread_growth_bytes;
	/* One large summary could take many times the budget unnoticed, so its memory is claimed ahead. */
	int64_t ahead_bytes = summary->cell_count > ROLLUP_USUAL_ENTRIES
				      ? (int64_t)summary_unpacked_histogram_bytes(summary)
				      : 0;
	int ret = store_claim(metered->store, ahead_bytes, err);

	if (ret >= 0)
		ret = metered->visit(metered->context, summary, err);
	return ret < 0 ? ret
		       : store_claim(metered->store, thread_growth_bytes - before_bytes - ahead_bytes, err);
}

int plan_scan(const struct plan *plan, struct store *store, struct scan scan, struct range window,
	      struct error *err)
{
	struct metered metered = { store, scan.visit, scan.context };
	const enum period allowed = period_dividing(scan.needs->quantum_ns);
	int ret = 0;

	if (store->claim.budget) {
		scan.visit = visit_metered;
		scan.context = &metered;
	}
	scan.level.detail = plan->detail;
	for (size_t i = 0; i < plan->count && ret >= 0; i++) {
		struct stretch stretch = plan->stretches[i];

		if (stretch.finest == PERIOD_COUNT)
			continue;
		/* Holes in levels finer than the one in use are no reason to cut a period in two. */
		while (stretch.finest <= allowed && i + 1 < plan->count &&
		       plan->stretches[i + 1].finest <= allowed)
			stretch.range.until_ns = plan->stretches[++i].range.until_ns;
		ret = scan_range(store, scan, MAX(allowed, stretch.finest),
				 range_intersect(stretch.range, window), err);
	}
	return ret;
}

int plan_and_scan(struct store *store, struct scan scan, struct range window, struct error *err)
{
	struct arena arena = { 0 };
	struct fleet fleet = { .selection = scan.selection, .arena = &arena };
	struct plan plan;
	int ret = plan_new(&plan, store, plan_detail(scan.selection, scan.needs), &fleet, window, err);

	if (ret >= 0)
		ret = plan_scan(&plan, store, scan, plan_widen(&plan, window), err);
	arena_release(&arena);
	return ret;
}
