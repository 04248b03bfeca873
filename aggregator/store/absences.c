/* absences.c: finds the gaps of each selected host in its timeline. */
#include "aggregator/store/absences.h"

#include "aggregator/store/host_state.h"
#include "aggregator/store/plan.h"

int store_timelines(struct store *store, struct range window, struct arena *arena,
		    struct timeline **timelines, size_t *count, struct error *err)
{
	struct fleet fleet = { .arena = arena };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = fleet_load(&fleet, store, range_clamp(window.since_ns, window.until_ns), err);
	store_end_read(store);
	*timelines = fleet.timelines;
	*count = fleet.count;
	return MIN(ret, 0);
}

struct gap_search {
	const struct selection *selection;
	struct range window;
	uint64_t brief_ns, now_ns, imports_end_ns;
	struct host_absence *absence;
};

static bool is_selected(const struct gap_search *search, const struct span *span)
{
	return profile_is_selected(span->profile, search->absence->host, search->selection);
}

static uint64_t overlap_ns(const struct gap_search *search, uint64_t since_ns, uint64_t until_ns)
{
	struct range part = range_intersect((struct range){ since_ns, until_ns }, search->window);

	return part.until_ns - MIN(part.since_ns, part.until_ns);
}

static void add_gap(void *context, const struct span *last, uint64_t until_ns)
{
	struct gap_search *search = context;
	struct host_absence *absence = search->absence;
	bool is_final = until_ns >= search->window.until_ns;
	uint64_t gap_ns;

	if (span_due_until_ns(last) == last->until_ns || !is_selected(search, last))
		return;
	if (until_ns == UINT64_MAX)
		until_ns = last->origin == ORIGIN_IMPORT ? search->imports_end_ns : search->now_ns;
	until_ns = MIN(until_ns, search->window.until_ns);
	if (until_ns < last->until_ns + SILENT_QUANTA * last->quantum_ns && is_final)
		return;
	gap_ns = overlap_ns(search, last->until_ns, until_ns);
	absence->due_ns += gap_ns;
	if (last->until_ns > search->window.since_ns) {
		absence->missed_ns += gap_ns;
		absence->briefly_missed_ns += gap_ns < search->brief_ns ? gap_ns : 0;
	}
	if (is_final) {
		absence->silent_since_ns = last->until_ns;
		absence->silent_ns = until_ns - last->until_ns;
	}
}

/* An imported host is due for as long as any other goes on, since canaries may be a group of their own. */
static uint64_t find_imports_end_ns(const struct timeline *timelines, size_t count, struct range window)
{
	uint64_t end_ns = 0;

	for (const struct timeline *line = timelines; line < timelines + count; line++)
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->origin == ORIGIN_IMPORT && span->since_ns < window.until_ns)
				end_ns = MAX(end_ns, span->until_ns);
	return end_ns;
}

int store_absences(struct store *store, const struct selection *selection, struct range window,
		   uint64_t brief_ns, uint64_t now_ns, struct arena *arena, struct host_absence **absences,
		   size_t *count, struct error *err)
{
	struct gap_search search = { selection, window, brief_ns, now_ns };
	struct timeline *timelines;
	size_t host_count;
	int ret = store_timelines(store, window, arena, &timelines, &host_count, err);

	if (ret < 0)
		return ret;
	search.imports_end_ns = find_imports_end_ns(timelines, host_count, window);
	*absences = ARENA_NEW(arena, struct host_absence, host_count);
	*count = 0;
	for (const struct timeline *line = timelines; line < timelines + host_count; line++) {
		search.absence = &(*absences)[*count];
		*search.absence = (struct host_absence){ line->host };
		timeline_each_gap(line, now_ns, add_gap, &search);
		if (!search.absence->missed_ns && !search.absence->silent_ns)
			continue;
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (is_selected(&search, span))
				search.absence->due_ns += overlap_ns(&search, span->since_ns, span->until_ns);
		++*count;
	}
	return 0;
}
