/* overlaps.c: remembers the rollups that overlapped, and cuts their times out of later coverage. */
#include "aggregator/store/jsonl/overlaps.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/backend.h"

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

/* Periods in a row are joined, so that a host's coverage is compared with a few, not with years of hours. */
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

void overlaps_add(struct overlaps *overlaps, const struct arrival *batch, size_t count)
{
	size_t known = overlaps->groups.count;
	struct arena arena = { 0 };

	for (const struct arrival *arrival = batch; arrival < batch + count; arrival++)
		if (arrival->overlaps)
			add_overlap(overlaps, arrival, &arena);
	arena_release(&arena);
	if (overlaps->groups.count > known)
		qsort(overlaps->groups.items, overlaps->groups.count, sizeof(struct span), span_by_start);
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
