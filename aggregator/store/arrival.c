/* arrival.c: the rules by which a summary changes what a store knows about its host. */
#include "aggregator/store/arrival.h"

#include <string.h>
#include <xxhash.h>

struct level arrival_level(const struct arrival *arrival)
{
	return arrival->provenance ? arrival->provenance->level : LEVEL_RAW;
}

bool arrival_is_rollup(const struct arrival *arrival)
{
	return level_number(arrival_level(arrival)) != level_number(LEVEL_RAW);
}

bool arrival_is_only_coverage(const struct arrival *arrival)
{
	return arrival_level(arrival).detail == DETAIL_GROUPS && *arrival->summary->host;
}

bool arrival_is_only_slow_samples(const struct arrival *arrival)
{
	return arrival->provenance && arrival->provenance->only_slow_samples;
}

static uint64_t hash_text(const char *text, uint64_t hash)
{
	return XXH3_64bits_withSeed(text, strlen(text), hash);
}

struct identity group_identity(const struct summary *summary, enum period period)
{
	uint64_t hash = hash_text(summary->host_group, (uint64_t)summary->events * PERIOD_COUNT + period);

	for (size_t i = 0; i < summary->labels.count; i++) {
		const struct label *label = &summary->labels.items[i];

		if (level_keeps_group_label(label->key, strlen(label->key)))
			hash = hash_text(label->value, hash_text(label->key, hash));
	}
	return (struct identity){ hash, summary->start_ns / period_ns(period) };
}

struct identity arrival_identity(const struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;
	/* Without a run, the quanta of one length and phase make one, so that they too form ranges. */
	const uint64_t grid[] = { summary->length_ns, summary->start_ns % summary->length_ns };

	if (!*summary->host)
		return group_identity(summary, arrival_level(arrival).period);
	if (summary->run)
		return (struct identity){ summary->run, summary->sequence };
	return (struct identity){ XXH3_64bits(grid, sizeof(grid)), summary->start_ns / summary->length_ns };
}

uint64_t arrival_fresh_ns(const struct arrival *arrival, uint64_t now_ns)
{
	uint64_t end_ns = arrival->summary->start_ns + arrival->summary->length_ns;

	/* Data dated in the future must not escape retention and the disk cap either. */
	return arrival->kind == ARRIVAL_HISTORY ? now_ns : MIN(end_ns, now_ns);
}

bool arrival_is_held(const struct arrival *arrival, const struct timeline *timeline)
{
	for (size_t i = 0; i < arrival->provenance->cover_count; i++) {
		struct span rest = arrival->provenance->covers[i];

		for (const struct span *span = timeline->spans;
		     span < timeline->spans + timeline->count && rest.since_ns < rest.until_ns; span++)
			if (span->since_ns <= rest.since_ns && span_shares_quanta(span, &rest) &&
			    profile_describes(span->profile, arrival->summary))
				rest.since_ns = span->until_ns;
		if (rest.since_ns < rest.until_ns)
			return false;
	}
	return true;
}

bool arrival_overlaps(const struct arrival *arrival, const struct profile *profile,
		      const struct timeline *timeline)
{
	const struct summary *summary = arrival->summary;
	const struct span own = { summary->start_ns, summary->start_ns + summary->length_ns,
				  summary->length_ns };
	bool rollup = arrival_is_rollup(arrival);
	const struct span *covers = rollup ? arrival->provenance->covers : &own;
	size_t cover_count = rollup ? arrival->provenance->cover_count : 1;

	/* Coverage alone cannot count twice, so it goes in if any of it is new. */
	if (arrival_is_only_coverage(arrival))
		return arrival_is_held(arrival, timeline);
	for (const struct span *span = timeline->spans; span < timeline->spans + timeline->count; span++)
		for (size_t i = 0; i < cover_count && span->profile == profile && (rollup || span->rolled_up);
		     i++)
			if (span_shares_quanta(span, &covers[i]))
				return true;
	return false;
}

enum origin arrival_origin(const struct arrival *arrival)
{
	if (arrival->provenance)
		return arrival->provenance->origin;
	if (arrival->kind != ARRIVAL_HISTORY)
		return ORIGIN_AGENT;
	return arrival->status ? ORIGIN_ENDED : ORIGIN_IMPORT;
}

/* How long the agent's run had been going: sequences count its quanta from 1, lost ones included. */
static uint64_t lost_head_ns(const struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;

	if (arrival->kind == ARRIVAL_HISTORY || !summary->run || !summary->sequence)
		return 0;
	return MIN(summary->sequence - 1, summary->start_ns / summary->length_ns) * summary->length_ns;
}

struct timeline arrival_spans(const struct arrival *arrival, const struct profile *profile, uint64_t now_ns,
			      struct arena *arena)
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
	uint64_t head_ns = lost_head_ns(arrival);

	for (size_t i = 0; i < cover_count; i++) {
		struct span *span = &added.spans[added.count++];

		*span = arrival->provenance->covers[i];
		span->profile = profile;
		span->rolled_up = span->since_ns < span->until_ns && arrival_is_rollup(arrival);
		span->fresh_ns = span->rolled_up ? 0 : own.fresh_ns;
	}
	if (arrival_is_rollup(arrival))
		return added;
	added.spans[added.count++] = own;
	if (head_ns) {
		own.since_ns = own.until_ns = summary->start_ns - head_ns;
		added.spans[added.count++] = own;
	}
	return added;
}

size_t arrival_holes(const struct arrival *arrival, struct hole holes[DETAIL_COUNT])
{
	struct level own = arrival_level(arrival);
	size_t count = 0;

	if (arrival_is_only_coverage(arrival))
		return 0;
	for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
		int period = detail < own.detail ? PERIOD_DAY : (int)own.period - 1;
		uint64_t since_ns;

		if (period < 0)
			continue;
		since_ns = time_floor(arrival->summary->start_ns, period_batch_ns(period));
		/* Only spans that came as rollups are so stale, so other hosts keep their detail. */
		holes[count++] = (struct hole){
			{ detail, period }, since_ns, since_ns + period_batch_ns(period), .fresh_ns = 0
		};
	}
	return count;
}

bool arrival_update_host(const struct arrival *arrival, uint64_t now_ns, struct host *host)
{
	const struct summary *summary = arrival->summary;
	const struct provenance *provenance = arrival->provenance;
	uint64_t end_ns = summary->start_ns + summary->length_ns;
	/* History speaks for a host only until its agent does. */
	bool current = arrival->kind == ARRIVAL_LIVE || !host->group ||
		       (!host->live && end_ns >= host->data_until_ns);

	host->last_seen_ns = arrival->kind == ARRIVAL_HISTORY && host->live ? host->last_seen_ns : now_ns;
	host->data_until_ns = MAX(host->data_until_ns, end_ns);
	host->lost_events += summary->lost_events;
	host->live |= arrival->kind != ARRIVAL_HISTORY;
	if (arrival->status && !current && (!host->live || !host->status.key_id || !*host->status.key_id)) {
		host->status.key_id = arrival->status->key_id;
		host->status.version = arrival->status->version;
	}
	if (!current)
		return false;
	host->group = summary->host_group;
	host->labels = summary->labels;
	host->quantum_ns = arrival_is_rollup(arrival) && provenance->cover_count
				   ? provenance->covers[provenance->cover_count - 1].quantum_ns
				   : summary->length_ns;
	if (arrival->status) {
		uint64_t cloned_ns = MAX(host->status.cloned_ns, arrival->status->cloned_ns);

		host->status = *arrival->status;
		host->status.cloned_ns = cloned_ns;
	}
	return true;
}
