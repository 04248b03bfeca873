/* arrival.c: an arrival's level, identity, origin and age. */
#include "aggregator/store/arrival.h"

#include <string.h>
#include <xxhash.h>

struct level arrival_level(const struct arrival *arrival)
{
	return arrival->provenance ? arrival->provenance->level : LEVEL_RAW;
}

bool arrival_is_rollup(const struct arrival *arrival)
{
	return !level_is_raw(arrival_level(arrival));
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
	/* Summaries with no run count as one run for each length and phase, so that they too form ranges. */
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

	now_ns = MAX(now_ns, arrival->latest_now_ns);
	/* Data dated in the future must not escape retention and the disk cap either. */
	return arrival->kind == ARRIVAL_HISTORY ? now_ns : MIN(end_ns, now_ns);
}

enum origin arrival_origin(const struct arrival *arrival)
{
	if (arrival->provenance)
		return arrival->provenance->origin;
	if (arrival->kind == ARRIVAL_HISTORY)
		return arrival->status ? ORIGIN_ENDED : ORIGIN_IMPORT;
	if (!arrival->status || !arrival->status->stopped)
		return ORIGIN_AGENT;
	return arrival->status->ephemeral ? ORIGIN_RETIRED : ORIGIN_STOPPED;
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
		/*
		 * A fresh_ns of 0 matches only spans that came as rollups, so other hosts keep their detail.
		 */
		holes[count++] = (struct hole){
			{ detail, period }, since_ns, since_ns + period_batch_ns(period), .fresh_ns = 0
		};
	}
	return count;
}
