/*
 * compact.c: has each shard recompute the rollups that are behind, from their sources.
 *
 * Any number of aggregators may do so at once: their rows replace each other, and the one with the most
 * samples stays.
 */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/orphans.h"
#include "common/base/log.h"

/* How long an idle shard is left alone, and how long one tier may keep the others waiting. */
#define IDLE_NS (1500 * NS_PER_MS)
#define TURN_NS NS_PER_S
#define MAX_UNITS 1024
/*
 * The most rows by VM that one statement reads, unless one share has more. Where VMs come and go, few rows
 * merge, so the server has to hold nearly all that it reads.
 */
#define MAX_SOURCE_ROWS 1000000
#define RETRY_BAD_UNITS_NS (10 * NS_PER_MINUTE)

static const struct tier_limits {
	uint64_t settle_ns; /* how long a closed unit must have had no arrival */
	uint64_t weight;    /* the most that the units of one job may weigh */
	size_t shares;	    /* the most in one statement, since the server holds them all in memory */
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

/* The units of one tier that are recomputed together, and the weight that each will then have. */
struct job {
	struct shard *shard;
	int tier;
	struct unit_weight *weights;
	struct time_units units;
};

/* The rows of one host in one unit. */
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

static bool is_bad(const struct shard *shard, const struct unit_weight *unit)
{
	return keymap_find(&shard->bad_units, &unit->unit, sizeof(unit->unit)) != KEYMAP_NONE;
}

/* The units of the tier that are due, but for those whose sources are behind, which would be done twice. */
static struct unit_weights find_ready(struct shard *shard, int tier, const struct compaction *compaction,
				      const struct unit_weights *behind)
{
	struct unit_weights ready = { arena_alloc(&shard->arena,
						  behind->count * sizeof(struct unit_weight)) };
	struct keymap waiting = { 0 };

	for (const struct unit_weight *unit = behind->items; unit < behind->items + behind->count; unit++) {
		uint64_t key =
			unit_key((struct time_unit){ unit->unit.start_ns, unit->unit.generation, tier });

		if (tier_feeds(unit->unit.tier, tier))
			keymap_add(&waiting, &key, sizeof(key));
		else if (unit->unit.tier == tier && is_due(compaction, unit) && !is_bad(shard, unit) &&
			 keymap_find(&waiting, &key, sizeof(key)) == KEYMAP_NONE)
			ready.items[ready.count++] = *unit;
	}
	keymap_release(&waiting);
	return ready;
}

/* The first of the units that are ready, as many as one statement can take. */
static struct job next_job(struct shard *shard, const struct unit_weights *ready)
{
	struct job job = { shard,
			   ready->items->unit.tier,
			   ready->items,
			   { ARENA_NEW(&shard->arena, struct time_unit, MIN(ready->count, MAX_UNITS)) } };
	uint64_t source_ns = tier_partition_ns(tier_source(job.tier)), weight = 0;
	size_t partitions = 0;

	for (const struct unit_weight *unit = job.weights; job.units.count < MIN(ready->count, MAX_UNITS);
	     unit++) {
		weight += unit->weight;
		partitions += !job.units.count ||
			      unit->unit.start_ns / source_ns != unit[-1].unit.start_ns / source_ns;
		if (job.units.count && (weight > limits[job.tier].weight || partitions > PARTITIONS_AT_ONCE))
			break;
		job.units.items[job.units.count++] = unit->unit;
	}
	return job;
}

static void sql_shares(const struct job *job, const struct share *shares, size_t count)
{
	struct shard *shard = job->shard;
	struct strings hosts = { 0 };

	for (size_t i = 0; i < count; i++)
		strings_add(&hosts, shares[i].host, &shard->arena);
	/* The index can use the list of hosts, but not the list of pairs. */
	sql_and_host_in(shard, &hosts);
	sql_add(shard, " AND (%s, host) IN (", sql_unit_key(shard, job->tier));
	for (size_t i = 0; i < count; i++) {
		sql_add(shard, "(%" PRIu64 ",", shares[i].key);
		sql_text(shard, shares[i].host);
		sql_add(shard, "),");
	}
	/* A list of one pair would be read as that pair, so a pair that matches nothing ends it. */
	sql_add(shard, "(0,''))");
}

/*
 * Writes the statement up to its WHERE, and returns its GROUP BY. `detail` and `profile` are expressions.
 *
 * The table's sorting key does not have `class` and `vm_label_set`, so rows that differ only in those would
 * replace each other. A rollup has no other use for `position` and `sequence`, so it repeats them there.
 */
static const char *sql_insert_merged(const struct job *job, const char *detail, const char *profile)
{
	struct shard *shard = job->shard;
	struct row_columns columns = row_columns_of(ROW_ALL_PARTS, &shard->arena);
	uint64_t length_ns = period_ns(tier_period(job->tier));
	const char *place = job->tier < TIER_GROUPS ? "host, group_profile, lot" : "group_profile, lot";

	sql_add(shard,
		"INSERT INTO data (tier, detail, start_ns, profile, %s, sequence, position, " ROW_SUBJECT
		", vcpu, " ROW_NUMBERS "%s) ",
		place, columns.plain);
	sql_add(shard,
		"SELECT '%s', %s, intDiv(start_ns, %" PRIu64 ") * %" PRIu64 " AS slot, %s, %s, "
		"vm_label_set + 0, toUInt32(class), " ROW_SUBJECT ", vcpu, " ROW_MERGED_NUMBERS
		"%s FROM data FINAL WHERE tier = '%s'",
		tier_name(job->tier), detail, length_ns, length_ns, profile, place, columns.merged,
		tier_name(tier_source(job->tier)));
	return arena_printf(&shard->arena, " GROUP BY %sslot, %s, " ROW_SUBJECT ", vcpu%s",
			    job->tier < TIER_GROUPS ? "detail, profile, " : "", place, columns.keys);
}

/* A condition on the source rows of the shares. */
static void sql_sources(const struct job *job, const struct share *shares, size_t count)
{
	size_t first = 0, end = job->units.count;

	while (first + 1 < end && unit_key(job->units.items[first]) < shares[0].key)
		first++;
	while (first + 1 < end && unit_key(job->units.items[end - 1]) > shares[count - 1].key)
		end--;
	sql_in_units(job->shard, (struct time_units){ job->units.items + first, end - first });
	sql_shares(job, shares, count);
}

/* How many of the first shares stay within MAX_SOURCE_ROWS together. */
static size_t count_fitting(const struct job *job, const struct share *shares, size_t count)
{
	struct shard *shard = job->shard;
	uint64_t row_count = 0;

	for (size_t i = 0; i < job->units.count; i++)
		row_count += job->weights[i].weight;
	if (row_count <= MAX_SOURCE_ROWS)
		return count;
	sql_add(shard,
		"SELECT %s AS unit, host, count() FROM data WHERE tier = '%s' AND detail IN ('vm', "
		"'vm_waits') AND ",
		sql_unit_key(shard, job->tier), tier_name(tier_source(job->tier)));
	sql_sources(job, shares, count);
	sql_add(shard, " GROUP BY unit, host ORDER BY unit, host");
	row_count = 0;
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		uint64_t key = get_u64(&rows);
		const char *host = get_text(&rows);

		row_count += get_u64(&rows);
		for (size_t i = 0; i < count && row_count > MAX_SOURCE_ROWS; i++)
			if (shares[i].key == key && !strcmp(shares[i].host, host))
				return i;
	}
	return count;
}

/*
 * Recomputes the first few shares, and returns how many. A share counts as done by its head, so all its rows
 * are stored as one block; or if they are too many for that, with the heads last.
 */
static size_t recompute_shares(const struct job *job, const struct share *shares, size_t count)
{
	size_t fitting_count = count_fitting(job, shares, count);
	const char *group_by = sql_insert_merged(job, "detail", "profile");
	struct shard *shard = job->shard;

	sql_add(shard, " AND detail IN ('vm', 'host', 'vm_waits', 'host_waits') AND ");
	sql_sources(job, shares, fitting_count ?: 1);
	sql_add(shard, "%s", group_by);
	if (fitting_count) {
		shard_execute(shard);
		return fitting_count;
	}
	sql_add(shard, " ORDER BY kind = 'summary' AND detail = 'host'");
	shard_execute_in_blocks(shard);
	return 1;
}

/* Recomputes some shares whose rollups hold fewer summaries than their sources. True if none is left. */
static bool recompute_hosts(const struct job *job)
{
	size_t most = limits[job->tier].shares, first, done_count = 0;
	const char *own = tier_name(job->tier), *source = tier_name(job->tier - 1);
	struct shard *shard = job->shard;
	VECTOR(struct share) shares = { 0 };

	sql_add(shard,
		"SELECT %s AS unit, host FROM data FINAL WHERE tier IN ('%s', '%s') AND detail = 'host' "
		"AND kind = 'summary' AND ",
		sql_unit_key(shard, job->tier), own, source);
	sql_in_units(shard, job->units);
	sql_add(shard,
		" GROUP BY unit, host HAVING sumIf(samples, tier = '%s') > sumIf(samples, tier = '%s' AND "
		"run = 0)"
		" ORDER BY unit, host",
		source, own);
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		struct share *share = VECTOR_PUSH(&shares);

		share->key = get_u64(&rows);
		share->host = get_text(&rows);
	}
	if (shares.count) {
		/* A random choice makes two aggregators divide the work more often than they repeat it. */
		first = arc4random_uniform((shares.count + most - 1) / most) * most;
		done_count = recompute_shares(job, shares.items + first, MIN(most, shares.count - first));
	}
	free(shares.items);
	return done_count == shares.count;
}

static void recompute_groups(const struct job *job)
{
	const char *source = tier_source(job->tier) == TIER_RAW ? "host" : "group";
	const char *group_by =
		sql_insert_merged(job, "if(kind = 'wait', 'group_waits', 'group')", "group_profile + 0");

	sql_add(job->shard, " AND detail IN ('%s', '%s_waits') AND ", source, source);
	sql_in_units(job->shard, job->units);
	sql_add(job->shard, "%s", group_by);
	shard_execute_in_blocks(job->shard);
}

/* Readers look for orphans only under a group's rollups that are behind, as orphans.h explains. */
static void record_orphans(const struct job *job, uint64_t now_ns)
{
	const struct time_unit *last = &job->units.items[job->units.count - 1];
	int source = tier_source(job->tier);
	struct orphan_scope scope = { { job->units.items->start_ns,
					last->start_ns + tier_unit_ns(job->tier) },
				      .tiers = 1u << source };

	scope.units[source] = job->units;
	orphans_record(job->shard, &scope, &(struct expiries){ 0 }, now_ns);
}

/* Returns false if some of it is left. */
static bool do_job(const struct job *job, uint64_t now_ns)
{
	if (job->tier >= TIER_GROUPS) {
		recompute_groups(job);
		record_orphans(job, now_ns);
	} else if (!recompute_hosts(job)) {
		return false;
	}
	for (size_t i = 0; i < job->units.count; i++) {
		job->weights[i].touched_ns = now_ns;
		unit_weight_put_row(&job->shard->request, &job->weights[i], 0);
	}
	shard_insert(job->shard, rows_target(&job->shard->arena));
	return true;
}

/* The unit stays behind. So readers go on using its sources, and neither those nor its rollups expire. */
static void set_aside(struct shard *shard, const struct time_unit *unit)
{
	log_warning("cannot roll up the %s of %s, and going on without it: %s", tier_name(unit->tier),
		    time_local(unit->start_ns).text, shard->err.message);
	if (!keymap_count(&shard->bad_units))
		shard->retry_bad_units_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_BAD_UNITS_NS;
	keymap_add(&shard->bad_units, unit, sizeof(*unit));
}

/* Does jobs until none is ready. In `serve`, whose other work must not wait, it stops after TURN_NS. */
static void take_turn(struct shard *shard, const struct compaction *compaction, struct unit_weights ready)
{
	uint64_t end_ns =
		compaction->urgency == COMPACT_SETTLED ? clock_ns(CLOCK_MONOTONIC) + TURN_NS : UINT64_MAX;
	size_t most = ready.count;
	bool met_bad_rows;

	do {
		struct job job =
			next_job(shard, &(struct unit_weights){ ready.items, MIN(most, ready.count) });
		bool is_done = do_job(&job, compaction->now_ns);

		/* A job with rows that cannot be read is halved, until it is the one unit that has them. */
		met_bad_rows = shard_met_bad_rows(shard);
		if (met_bad_rows) {
			is_done = job.units.count == 1;
			most = is_done ? ready.count : job.units.count / 2;
			if (is_done)
				set_aside(shard, job.units.items);
			shard_clear_failure(shard);
		}
		if (is_done)
			ready = (struct unit_weights){ ready.items + job.units.count,
						       ready.count - job.units.count };
	} while (ready.count && !shard->failure && (met_bad_rows || clock_ns(CLOCK_MONOTONIC) < end_ns));
}

static struct unit_weights find_behind(struct shard *shard)
{
	struct unit_weights behind = unit_weights_behind(shard, RANGE_ALL, &shard->arena);
	struct range range = RANGE_NONE;
	struct expiries expiries;

	if (!behind.count)
		return behind;
	for (const struct unit_weight *unit = behind.items; unit < behind.items + behind.count; unit++)
		range_include(&range, unit->unit.start_ns);
	expiries = expiries_load(shard, range, &shard->arena);
	unit_weights_remove_dropped(&behind, &expiries);
	return behind;
}

/* Gives a turn to each tier that has work, so that a backlog in one keeps no other waiting. */
static void compact_shard(struct shard *shard, void *context)
{
	struct compaction *compaction = context;
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct unit_weights behind;

	if (compaction->urgency == COMPACT_SETTLED && began_ns < shard->idle_until_ns)
		return;
	shard->idle_until_ns = began_ns + IDLE_NS;
	if (began_ns >= shard->retry_bad_units_ns)
		keymap_reset(&shard->bad_units);
	behind = find_behind(shard);
	for (int tier = TIER_COUNT - 1; tier > TIER_RAW && !shard->failure; tier--) {
		struct unit_weights ready = find_ready(shard, tier, compaction, &behind);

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

	return cluster_run(cluster_of(store), compact_shard, &compaction, LONG_TIMEOUT_NS, err)
		       ?: compaction.worked;
}
