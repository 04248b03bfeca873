/* orphans.c: finds the stored summaries that no span covers, and enters them in their hosts' records. */
#include "aggregator/store/clickhouse/orphans.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/profiles.h"

/* Raw summaries, and the tiers in which imported rollups have their 'span' rows. */
#define TIERS_WITH_ORPHANS (1u << TIER_RAW | (ALL_TIERS & ~0u << (TIER_GROUPS + PERIOD_MINUTE)))

/* A raw summary without its VMs and cells, or one span of a rollup. */
struct orphan {
	struct summary summary;
	const struct profile *profile;
	struct provenance provenance;
	struct span cover;
};

/* A 'span' row has the columns of a raw head, with the length of its quanta as its samples. */
void orphans_put_span_rows(struct buffer *out, struct row_place place, const struct arrival *arrival,
			   const struct profile *profile)
{
	uint64_t lost_events = arrival->summary->lost_events;

	place.detail = ROW_DETAIL_SPAN;
	place.start_ns = arrival->summary->start_ns;
	place.profile = profile_hash(profile);
	place.run = arrival->summary->run;
	place.sequence = arrival->summary->sequence;
	for (size_t i = 0; i < arrival->provenance->cover_count; i++) {
		const struct span *cover = &arrival->provenance->covers[i];

		if (span_is_mark(cover))
			continue;
		rows_put_lone(out, &place,
			      &(struct lone_row){ i, cover->origin, cover->quantum_ns, cover->since_ns,
						  cover->until_ns, lost_events });
		lost_events = 0;
	}
}

static unsigned tiers_to_search(const struct shard *shard, const struct orphan_scope *scope)
{
	return scope->tiers & (shard->format < 2 ? 1u << TIER_RAW : TIERS_WITH_ORPHANS);
}

void sql_orphan_candidates(struct shard *shard, const struct orphan_scope *scope)
{
	unsigned tiers = tiers_to_search(shard, scope);

	sql_add(shard, "start_ns >= %" PRIu64 " AND start_ns < %" PRIu64, scope->range.since_ns,
		scope->range.until_ns);
	if (scope->hosts)
		sql_and_host_in(shard, scope->hosts);
	for (int tier = 0, count = 0; tier < TIER_COUNT; tier++) {
		if (!(tiers >> tier & 1))
			continue;
		sql_add(shard, "%stier = '%s' AND %s", count++ ? " OR " : " AND (", tier_name(tier),
			tier == TIER_RAW ? "detail = 'host' AND kind = 'summary'" : "detail = 'span'");
		if (scope->units[tier].count) {
			sql_add(shard, " AND ");
			sql_in_units(shard, scope->units[tier]);
		}
	}
	sql_add(shard, tiers ? ")" : " AND 0");
}

/* The spans of a rollup may begin up to a day before the start of its line, and end a day after. */
static struct reader select_orphans(struct shard *shard, const struct orphan_scope *scope)
{
	const char *columns =
		"host, profile, lot, run, sequence, start_ns, min_ns, max_ns, samples, lost_events, code";
	struct range near = scope->tiers == 1u << TIER_RAW ? scope->range : range_in_days(scope->range);

	sql_add(shard, "SELECT own, %s FROM (SELECT toUInt8(tier) AS own, %s FROM data WHERE ", columns,
		columns);
	sql_orphan_candidates(shard, scope);
	sql_add(shard,
		") AS heads ANY LEFT JOIN (SELECT host, groupArray(run) AS runs, "
		"groupArray(since_ns) AS sinces, groupArray(until_ns) AS untils FROM spans FINAL "
		"WHERE until_ns > %" PRIu64 " AND since_ns < %" PRIu64,
		near.since_ns, near.until_ns);
	if (scope->hosts)
		sql_and_host_in(shard, scope->hosts);
	sql_add(shard, " GROUP BY host) AS entered USING host WHERE NOT arrayExists((r, s, u) -> "
		       "(run = 0 OR r = run) AND s <= min_ns AND min_ns < u, runs, sinces, untils) "
		       "ORDER BY host, min_ns");
	return shard_select(shard);
}

/* Returns whether it counts. */
static bool get_orphan(struct shard *shard, struct reader *in, const struct expiries *expiries,
		       struct orphan *orphan)
{
	struct summary *summary = &orphan->summary;
	int tier = get_u8(in) % TIER_COUNT;
	uint64_t profile, start_ns, until_ns, quantum_ns;
	uint32_t generation;
	enum origin origin;

	*orphan = (struct orphan){ .summary.host = get_text(in) };
	profile = get_u64(in);
	generation = get_u32(in);
	summary->run = get_u64(in);
	summary->sequence = get_u64(in);
	start_ns = get_u64(in);
	summary->start_ns = get_u64(in);
	until_ns = get_u64(in);
	quantum_ns = get_u64(in) ?: 1;
	summary->lost_events = get_u64(in);
	origin = get_u64(in) % ORIGIN_COUNT;
	if (until_ns <= summary->start_ns ||
	    expiries_find(expiries, EXPIRY_DROPPED, tier, start_ns, generation))
		return false;
	summary->length_ns = until_ns - summary->start_ns;
	orphan->profile = profile_find(shard, profile);
	if (!orphan->profile)
		return false;
	summary->host_group = orphan->profile->host_group;
	summary->labels = orphan->profile->labels;
	orphan->provenance = (struct provenance){ origin, { DETAIL_VMS, tier_period(tier) } };
	orphan->cover = (struct span){ summary->start_ns, until_ns, quantum_ns, .origin = origin };
	return true;
}

struct orphans orphans_find(struct shard *shard, const struct orphan_scope *scope,
			    const struct expiries *expiries)
{
	VECTOR(struct orphan) found = { 0 };
	struct orphan orphan;

	if (!tiers_to_search(shard, scope))
		return (struct orphans){ 0 };
	for (struct reader rows = select_orphans(shard, scope); shard_next(shard, &rows);)
		if (get_orphan(shard, &rows, expiries, &orphan))
			*VECTOR_PUSH(&found) = orphan;
	return (struct orphans){ VECTOR_TO_ARENA(&found, &shard->arena), found.count };
}

static void enter(const struct orphan *orphan, struct host_records *records, uint64_t now_ns)
{
	struct host_record *record = &host_records_get(records, orphan->summary.host)->record;
	struct provenance provenance = orphan->provenance;
	bool is_raw = provenance.level.period == PERIOD_QUANTUM;
	struct arrival arrival = { &orphan->summary,
				   is_raw && origin_is_agent(provenance.origin) ? ARRIVAL_BACKLOG
										: ARRIVAL_HISTORY,
				   .provenance = &provenance };
	/* The writer may only be slow, and have saved its row of `hosts`. That one has the agent's status. */
	bool is_news =
		record->changed || !record->profile || record->host.data_until_ns < orphan->cover.until_ns;

	if (!is_raw) {
		provenance.covers = &orphan->cover;
		provenance.cover_count = 1;
	}
	host_records_enter(records, &arrival, orphan->profile, now_ns);
	record->changed &= is_news;
}

void orphans_enter(const struct orphans *orphans, struct host_records *records, uint64_t now_ns)
{
	for (size_t i = 0; i < orphans->count; i++)
		enter(&orphans->items[i], records, now_ns);
}

void orphans_record(struct shard *shard, const struct orphan_scope *scope, const struct expiries *expiries,
		    uint64_t now_ns)
{
	struct orphans orphans = orphans_find(shard, scope, expiries);
	struct host_records records = { shard };

	if (!orphans.count)
		return;
	for (size_t i = 0; i < orphans.count; i++)
		host_records_get(&records, orphans.items[i].summary.host);
	host_records_load(&records);
	orphans_enter(&orphans, &records, now_ns);
	host_records_save(&records);
	host_records_release(&records);
}
