/* orphans.c: finds raw summaries that no span covers, and enters them. */
#include "aggregator/store/clickhouse/orphans.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/host_records.h"
#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/tier.h"

struct orphan {
	struct summary summary;
	const struct profile *profile;
	struct provenance provenance;
};

static struct reader select_orphans(struct shard *shard, struct range range, const struct strings *hosts)
{
	sql(shard,
	    "SELECT host, profile, lot, run, sequence, start_ns, max_ns, lost_events, code FROM "
	    "(SELECT host, profile, lot, run, sequence, start_ns, max_ns, lost_events, code FROM data "
	    "WHERE tier = 'quantum' AND detail = 'host' AND kind = 'summary' "
	    "AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64,
	    range.since_ns, range.until_ns);
	if (hosts->count) {
		sql(shard, " AND host IN ");
		sql_texts(shard, hosts);
	}
	sql(shard,
	    ") AS heads ANY LEFT JOIN (SELECT host, groupArray(run) AS runs, groupArray(since_ns) AS sinces, "
	    "groupArray(until_ns) AS untils FROM spans FINAL WHERE until_ns > %" PRIu64
	    " AND since_ns < %" PRIu64
	    " GROUP BY host) AS entered USING host WHERE NOT arrayExists((r, s, u) -> (run = 0 OR r = run) "
	    "AND s <= start_ns AND start_ns < u, runs, sinces, untils)",
	    range.since_ns, range.until_ns);
	return shard_select(shard);
}

/* Returns its generation. */
static uint32_t get_orphan(struct shard *shard, struct reader *in, struct orphan *orphan)
{
	struct summary *summary = &orphan->summary;
	uint32_t generation;

	*orphan = (struct orphan){ .summary.host = get_text(in) };
	orphan->profile = profile_find(shard, get_u64(in));
	summary->host_group = orphan->profile->host_group;
	summary->labels = orphan->profile->labels;
	generation = get_u32(in);
	summary->run = get_u64(in);
	summary->sequence = get_u64(in);
	summary->start_ns = get_u64(in);
	summary->length_ns = get_u64(in) - summary->start_ns ?: 1;
	summary->lost_events = get_u64(in);
	orphan->provenance = (struct provenance){ get_u64(in) % ORIGIN_COUNT, LEVEL_RAW };
	return generation;
}

void orphans_record(struct shard *shard, struct range range, const struct strings *hosts,
		    const struct expiries *expiries, uint64_t now_ns)
{
	VECTOR(struct orphan) orphans = { 0 };
	struct host_records records = { shard };

	for (struct reader rows = select_orphans(shard, range, hosts); shard_next(shard, &rows);) {
		struct orphan orphan;
		uint32_t generation = get_orphan(shard, &rows, &orphan);

		/* What came after the drop will not be rolled up, so its resend must count. */
		if (expiries_find(expiries, EXPIRY_DROPPED, TIER_RAW, orphan.summary.start_ns, generation))
			continue;
		*VECTOR_PUSH(&orphans) = orphan;
		host_records_get(&records, orphan.summary.host);
	}
	if (orphans.count)
		host_records_load(&records);
	for (size_t i = 0; i < orphans.count; i++) {
		const struct orphan *orphan = &orphans.items[i];
		const struct arrival arrival = { &orphan->summary,
						 orphan->provenance.origin == ORIGIN_AGENT ? ARRIVAL_BACKLOG
											   : ARRIVAL_HISTORY,
						 .provenance = &orphan->provenance };

		host_records_add(&records, &arrival, orphan->profile, now_ns);
	}
	host_records_save(&records);
	host_records_release(&records);
	free(orphans.items);
}
