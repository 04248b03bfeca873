/* overlaps.c: compares the rollups that a store has left out with what it holds. */
#include "aggregator/store/jsonl/overlaps.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/plan.h"

#define LOOK_BACK 1000

void overlaps_release(struct overlaps *overlaps)
{
	free(overlaps->groups.items);
	arena_release(&overlaps->arena);
}

static struct profile group_profile(const struct summary *summary, struct arena *arena)
{
	return (struct profile){ summary->host_group, level_group_labels(&summary->labels, arena),
				 summary->events };
}

static struct range period_of(const struct arrival *arrival)
{
	uint64_t length_ns = period_ns(arrival_level(arrival).period);
	uint64_t since_ns = time_floor(arrival->summary->start_ns, length_ns);

	return (struct range){ since_ns, since_ns + length_ns };
}

/* A group's rollup does not say which hosts it holds, so it is known by its sums. */
struct sums {
	const struct profile *profile;
	u128 measured_ns, samples, total_ns;
};

static void add_sums(struct sums *sums, const struct summary *summary)
{
	sums->measured_ns += summary->measured_ns;
	for (size_t i = 0; i < summary->cell_count; i++) {
		sums->samples += summary->cells[i].moments.count;
		sums->total_ns += summary->cells[i].moments.total_ns;
	}
}

static int add_stored(void *context, const struct summary *summary, struct error *err)
{
	struct sums *sums = context;

	if (profile_describes(sums->profile, summary))
		add_sums(sums, summary);
	return 0;
}

/* These two return 1 if the store has all of the rollup, and 0 if not. */
static int has_group_rollup(struct store *store, const struct arrival *arrival, struct arena *arena,
			    struct error *err)
{
	static const struct report_needs everything = { true, true, true, true };
	const struct profile profile = group_profile(arrival->summary, arena);
	const char *group = selection_literal(profile.host_group, arena);
	const struct selection selection = { .host_groups = { &group, 1 } };
	struct sums stored = { &profile }, offered = { 0 };
	struct range period = period_of(arrival);
	struct scan scan = {
		arrival_level(arrival), period.since_ns,     period.until_ns,	&selection, &everything,
		.whole = true,		.visit = add_stored, .context = &stored
	};
	int ret = store->backend->scan(store, &scan, err);

	add_sums(&offered, arrival->summary);
	return ret < 0 ? ret
		       : stored.measured_ns == offered.measured_ns && stored.samples == offered.samples &&
				 stored.total_ns == offered.total_ns;
}

static int by_name(const void *name, const void *timeline)
{
	return strcmp(name, ((const struct timeline *)timeline)->host);
}

static int has_host_rollup(struct store *store, const struct arrival *arrival, struct fleet *fleet,
			   struct range window, struct error *err)
{
	const struct timeline *timeline = NULL;
	int ret = fleet_load(fleet, store, window, err);

	if (ret < 0)
		return ret;
	if (fleet->count)
		timeline = bsearch(arrival->summary->host, fleet->timelines, fleet->count, sizeof(*timeline),
				   by_name);
	return timeline && arrival_is_held(arrival, timeline);
}

/* Periods in a row become one, so that each host's coverage is compared with a few and not with years of
 * hours. */
static void add_period(struct overlaps *overlaps, const struct profile *profile, struct range period)
{
	struct span *known = overlaps->groups.items;
	size_t count = overlaps->groups.count;
	struct profile *kept;

	for (size_t i = count - MIN(count, LOOK_BACK); i < count; i++) {
		if (known[i].until_ns == period.since_ns && !profile_compare(known[i].profile, profile)) {
			known[i].until_ns = period.until_ns;
			return;
		}
	}
	kept = ARENA_NEW(&overlaps->arena, struct profile, 1);
	*kept = (struct profile){ arena_strdup(&overlaps->arena, profile->host_group),
				  labels_copy(&profile->labels, &overlaps->arena), profile->events };
	*VECTOR_PUSH(&overlaps->groups) = (struct span){ period.since_ns, period.until_ns, .profile = kept };
}

static void add_overlap(struct overlaps *overlaps, const struct arrival *arrival, struct arena *arena)
{
	const struct summary *summary = arrival->summary;
	struct range period = period_of(arrival);
	const struct profile profile = group_profile(summary, arena);

	if (!overlaps->count++)
		overlaps->first = arena_printf(&overlaps->arena, "the %s of %s %s from %s",
					       period_names[arrival_level(arrival).period],
					       *summary->host ? "host" : "group",
					       *summary->host ? summary->host : summary->host_group,
					       time_rfc3339(period.since_ns).text);
	if (!*summary->host)
		add_period(overlaps, &profile, period);
}

static bool is_suspect(const struct arrival *arrival)
{
	return !arrival->is_new && arrival_is_rollup(arrival) && !arrival_is_only_coverage(arrival);
}

int overlaps_find(struct overlaps *overlaps, struct store *store, const struct arrival *batch, size_t count,
		  struct error *err)
{
	size_t known = overlaps->groups.count;
	struct range window = { UINT64_MAX, 0 };
	struct arena arena = { 0 };
	struct fleet fleet = { .arena = &arena };
	int ret;

	for (const struct arrival *arrival = batch; arrival < batch + count; arrival++)
		if (is_suspect(arrival))
			window = (struct range){ MIN(window.since_ns, period_of(arrival).since_ns),
						 MAX(window.until_ns, period_of(arrival).until_ns) };
	if (!window.until_ns)
		return 0;
	ret = store_begin_read(store, err);
	if (ret < 0)
		return ret;
	for (const struct arrival *arrival = batch; arrival < batch + count && ret >= 0; arrival++) {
		if (!is_suspect(arrival))
			continue;
		ret = *arrival->summary->host ? has_host_rollup(store, arrival, &fleet, window, err)
					      : has_group_rollup(store, arrival, &arena, err);
		if (!ret)
			add_overlap(overlaps, arrival, &arena);
	}
	store_end_read(store);
	arena_release(&arena);
	if (overlaps->groups.count > known)
		qsort(overlaps->groups.items, overlaps->groups.count, sizeof(struct span), span_by_start);
	return MIN(ret, 0);
}

bool overlaps_cut_coverage(const struct overlaps *overlaps, struct arrival *arrival, struct arena *arena)
{
	const struct span *first = overlaps->groups.items, *end;
	const struct profile profile = group_profile(arrival->summary, arena);
	struct provenance *cut;
	VECTOR(struct span) kept = { 0 };

	if (!overlaps->groups.count)
		return true;
	end = first + overlaps->groups.count;
	cut = arena_copy(arena, arrival->provenance, sizeof(*cut));
	for (size_t i = 0; i < cut->cover_count; i++) {
		struct span rest = cut->covers[i];

		if (rest.since_ns == rest.until_ns)
			continue;
		for (const struct span *overlap = first; overlap < end && overlap->since_ns < rest.until_ns;
		     overlap++) {
			struct span before;

			if (overlap->until_ns <= rest.since_ns || profile_compare(overlap->profile, &profile))
				continue;
			before = span_clip(rest, 0, overlap->since_ns);
			if (before.since_ns < before.until_ns)
				*VECTOR_PUSH(&kept) = before;
			rest = span_clip(rest, overlap->until_ns, rest.until_ns);
		}
		if (rest.since_ns < rest.until_ns)
			*VECTOR_PUSH(&kept) = rest;
	}
	cut->covers = VECTOR_TO_ARENA(&kept, arena);
	cut->cover_count = kept.count;
	arrival->provenance = cut;
	return kept.count;
}
