/*
 * compact.c: has each shard recompute the rollups that are behind, from their sources.
 *
 * Any number of aggregators may do so at once: the rows replace each other, and the fullest stays.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/rows.h"
#include "aggregator/store/clickhouse/weights.h"

#define IDLE_NS (1500 * NS_PER_MS)
#define TURN_NS NS_PER_S
#define MAX_UNITS 1024

static const struct limits {
	uint64_t settle_ns; /* how long a closed unit must have had no arrival */
	uint64_t weight;    /* of the units in one step */
	size_t shares; /* the hosts times units in one statement, each of which the server holds in memory */
} limits[TIER_COUNT] = {
	[PERIOD_MINUTE] = { 5 * NS_PER_S, 4000000, 256 },
	[PERIOD_HOUR] = { 20 * NS_PER_S, 24000000, 64 },
	[PERIOD_DAY] = { 60 * NS_PER_S, 1440000000, 128 },
	[TIER_GROUPS] = { 2 * NS_PER_S, 8000000 },
	[TIER_GROUPS + PERIOD_MINUTE] = { 2 * NS_PER_S, UINT64_MAX },
	[TIER_GROUPS + PERIOD_HOUR] = { 5 * NS_PER_S, UINT64_MAX },
	[TIER_GROUPS + PERIOD_DAY] = { 5 * NS_PER_S, UINT64_MAX },
};

struct compaction {
	enum urgency urgency;
	uint64_t now_ns;
	atomic_bool worked;
};

/* Units of one tier. */
struct job {
	struct shard *shard;
	int tier;
	struct unit_weight *weights;
	struct time_unit *units;
	size_t count;
};

/* One host in one unit. */
struct share {
	uint64_t key;
	const char *host;
};

static bool is_due(const struct compaction *compaction, const struct unit_weight *unit)
{
	uint64_t quiet_ns = compaction->urgency == COMPACT_SETTLED ? limits[unit->unit.tier].settle_ns : 0;

	return compaction_is_due(unit->unit.start_ns, tier_unit_ns(unit->unit.tier), unit->touched_ns,
				 quiet_ns, compaction->now_ns);
}

/* A unit waits for its sources, or it would only have to be done again. */
static struct unit_weights find_ready(int tier, const struct compaction *compaction,
				      const struct unit_weights *behind, struct arena *arena)
{
	struct unit_weights ready = { arena_alloc(arena, behind->count * sizeof(struct unit_weight)) };
	struct keymap waiting = { 0 };

	for (const struct unit_weight *unit = behind->items; unit < behind->items + behind->count; unit++) {
		uint64_t key =
			unit_key((struct time_unit){ unit->unit.start_ns, unit->unit.generation, tier });

		if (tier_feeds(unit->unit.tier, tier))
			keymap_add(&waiting, &key, sizeof(key));
		else if (unit->unit.tier == tier && is_due(compaction, unit) &&
			 keymap_find(&waiting, &key, sizeof(key)) == KEYMAP_NONE)
			ready.items[ready.count++] = *unit;
	}
	keymap_release(&waiting);
	return ready;
}

/* The first of the units that are ready, as many as one statement can take. */
static struct job next_job(struct shard *shard, const struct unit_weights *ready)
{
	struct job job = { shard, ready->items->unit.tier, ready->items,
			   ARENA_NEW(&shard->arena, struct time_unit, MIN(ready->count, MAX_UNITS)) };
	uint64_t source_ns = tier_partition_ns(tier_source(job.tier)), weight = 0;
	size_t partitions = 0;

	for (const struct unit_weight *unit = job.weights; job.count < MIN(ready->count, MAX_UNITS); unit++) {
		weight += unit->weight;
		partitions +=
			!job.count || unit->unit.start_ns / source_ns != unit[-1].unit.start_ns / source_ns;
		if (job.count && (weight > limits[job.tier].weight || partitions > PARTITIONS_AT_ONCE))
			break;
		job.units[job.count++] = unit->unit;
	}
	return job;
}

static void sql_shares(const struct job *job, const struct share *shares, size_t count)
{
	struct shard *shard = job->shard;
	struct strings hosts = { 0 };

	for (size_t i = 0; i < count; i++)
		strings_add(&hosts, shares[i].host, &shard->arena);
	/* The first is for the index. */
	sql(shard, " AND host IN ");
	sql_texts(shard, &hosts);
	sql(shard, " AND (%s, host) IN (", sql_unit_key(shard, job->tier));
	for (size_t i = 0; i < count; i++) {
		sql(shard, "(%" PRIu64 ",", shares[i].key);
		sql_text(shard, shares[i].host);
		sql(shard, "),");
	}
	/* A list of one pair would be taken for the pair. */
	sql(shard, "(0,''))");
}

static void recompute_shares(const struct job *job, const struct share *shares, size_t count)
{
	struct shard *shard = job->shard;
	size_t first = 0, end = job->count;

	while (first + 1 < end && unit_key(job->units[first]) < shares[0].key)
		first++;
	while (first + 1 < end && unit_key(job->units[end - 1]) > shares[count - 1].key)
		end--;
	sql(shard,
	    "INSERT INTO data (tier, detail, start_ns, host, profile, group_profile, lot, " ROW_SUBJECT
	    ", vcpu, " ROW_NUMBERS ", " ROW_HISTOGRAM ") SELECT '%s', detail, intDiv(start_ns, %" PRIu64
	    ") * %" PRIu64 " AS slot, host, profile, group_profile, lot, " ROW_SUBJECT
	    ", vcpu, " ROW_MERGED_NUMBERS ", " ROW_MERGED_HISTOGRAM
	    " FROM data FINAL WHERE tier = '%s' AND detail IN ('vm', 'host') AND ",
	    tier_name(job->tier), tier_unit_ns(job->tier), tier_unit_ns(job->tier), tier_name(job->tier - 1));
	sql_in_units(shard, job->units + first, end - first);
	sql_shares(job, shares, count);
	sql(shard, " GROUP BY detail, slot, host, profile, group_profile, lot, " ROW_SUBJECT ", vcpu");
	shard_execute(shard);
}

/* Only the hosts whose rollups hold fewer summaries than their sources. Returns whether that was all. */
static bool recompute_hosts(const struct job *job)
{
	size_t most = limits[job->tier].shares, first;
	const char *own = tier_name(job->tier), *source = tier_name(job->tier - 1);
	struct shard *shard = job->shard;
	VECTOR(struct share) shares = { 0 };

	sql(shard,
	    "SELECT %s AS unit, host FROM data FINAL WHERE tier IN ('%s', '%s') AND detail = 'host' "
	    "AND kind = 'summary' AND ",
	    sql_unit_key(shard, job->tier), own, source);
	sql_in_units(shard, job->units, job->count);
	sql(shard,
	    " GROUP BY unit, host HAVING sumIf(samples, tier = '%s') > sumIf(samples, tier = '%s' AND run = "
	    "0) "
	    "ORDER BY unit, host",
	    source, own);
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		struct share *share = VECTOR_PUSH(&shares);

		share->key = get_u64(&rows);
		share->host = get_text(&rows);
	}
	if (shares.count) {
		/* At random, so that aggregators share the work more often than they repeat it. */
		first = arc4random_uniform((shares.count + most - 1) / most) * most;
		recompute_shares(job, shares.items + first, MIN(most, shares.count - first));
	}
	free(shares.items);
	return shares.count <= most;
}

static void recompute_groups(const struct job *job)
{
	uint64_t length_ns = period_ns(tier_period(job->tier));
	int source = tier_source(job->tier);

	sql(job->shard,
	    "INSERT INTO data (tier, detail, start_ns, profile, group_profile, lot, " ROW_SUBJECT
	    ", vcpu, " ROW_NUMBERS ", " ROW_HISTOGRAM ") SELECT '%s', 'group', intDiv(start_ns, %" PRIu64
	    ") * %" PRIu64 " AS slot, group_profile + 0, group_profile, lot, " ROW_SUBJECT
	    ", vcpu, " ROW_MERGED_NUMBERS ", " ROW_MERGED_HISTOGRAM
	    " FROM data FINAL WHERE tier = '%s' AND detail = '%s' AND ",
	    tier_name(job->tier), length_ns, length_ns, tier_name(source),
	    source == TIER_RAW ? "host" : "group");
	sql_in_units(job->shard, job->units, job->count);
	sql(job->shard, " GROUP BY slot, group_profile, lot, " ROW_SUBJECT ", vcpu");
	shard_execute(job->shard);
}

/* Returns false if some of it is left. */
static bool do_job(const struct job *job, uint64_t now_ns)
{
	if (job->tier >= TIER_GROUPS)
		recompute_groups(job);
	else if (!recompute_hosts(job))
		return false;
	for (size_t i = 0; i < job->count; i++) {
		job->weights[i].touched_ns = now_ns;
		unit_weight_put(&job->shard->request, &job->weights[i], 0);
	}
	shard_insert(job->shard, "data (" ROW_COLUMNS ")");
	return true;
}

/* Only `serve` has other work that must not wait. */
static void take_turn(struct shard *shard, const struct compaction *compaction, struct unit_weights ready)
{
	uint64_t end_ns =
		compaction->urgency == COMPACT_SETTLED ? clock_ns(CLOCK_MONOTONIC) + TURN_NS : UINT64_MAX;

	do {
		struct job job = next_job(shard, &ready);

		if (do_job(&job, compaction->now_ns))
			ready = (struct unit_weights){ ready.items + job.count, ready.count - job.count };
	} while (ready.count && !shard->failure && clock_ns(CLOCK_MONOTONIC) < end_ns);
}

static struct unit_weights find_behind(struct shard *shard)
{
	struct unit_weights behind =
		unit_weights_behind(shard, (struct range){ 0, END_OF_TIME_NS }, &shard->arena);
	struct range range = { UINT64_MAX, 0 };
	struct expiries expiries;

	if (!behind.count)
		return behind;
	for (const struct unit_weight *unit = behind.items; unit < behind.items + behind.count; unit++)
		range = (struct range){ MIN(range.since_ns, unit->unit.start_ns),
					MAX(range.until_ns, unit->unit.start_ns + 1) };
	expiries = expiries_load(shard, range, &shard->arena);
	unit_weights_leave_dropped(&behind, &expiries);
	return behind;
}

/* A turn for each tier that has work, so that a backlog in one keeps no other waiting. */
static void compact_shard(struct shard *shard, void *context)
{
	struct compaction *compaction = context;
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct unit_weights behind;

	if (compaction->urgency == COMPACT_SETTLED && began_ns < shard->idle_until_ns)
		return;
	shard->idle_until_ns = began_ns + IDLE_NS;
	behind = find_behind(shard);
	for (int tier = TIER_COUNT - 1; tier > TIER_RAW && !shard->failure; tier--) {
		struct unit_weights ready = find_ready(tier, compaction, &behind, &shard->arena);

		if (!ready.count)
			continue;
		take_turn(shard, compaction, ready);
		compaction->worked = true;
		shard->idle_until_ns = shard->failure ? began_ns + IDLE_NS : 0;
	}
}

int clickhouse_compact(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err)
{
	struct compaction compaction = { urgency, now_ns };

	return cluster_run(cluster_of(store), compact_shard, &compaction, PATIENT_NS, err)
		       ?: compaction.worked;
}
