/* weights.c: writes marks, and weighs rollups against their sources. */
#include "aggregator/store/clickhouse/weights.h"

#include <inttypes.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/rows.h"

/* The columns in which a mark keeps what no other row has. */
#define FRESH "sequence"
#define TOUCHED "code"
/* The index is asked for at most this many stretches of time. */
#define MAX_RANGES 32

void unit_weight_put(struct buffer *out, const struct unit_weight *unit, uint64_t insert)
{
	const struct place place = { unit->unit.tier,	  DETAIL_UNIT,
				     unit->unit.start_ns, .generation = unit->unit.generation,
				     .run = insert,	  .sequence = unit->fresh_ns };

	rows_put_head(out, &place, unit->touched_ns,
		      &(struct moments){ 0, unit->weight, unit->extent.since_ns, unit->extent.until_ns });
}

void unit_weight_merge(struct unit_weight *into, const struct unit_weight *from)
{
	into->weight += from->weight;
	into->extent.since_ns = MIN(into->extent.since_ns, from->extent.since_ns);
	into->extent.until_ns = MAX(into->extent.until_ns, from->extent.until_ns);
	into->fresh_ns = MAX(into->fresh_ns, from->fresh_ns);
	into->touched_ns = MAX(into->touched_ns, from->touched_ns);
}

static struct unit_weights read_weights(struct shard *shard, struct arena *arena)
{
	VECTOR(struct unit_weight) found = { 0 };

	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		struct unit_weight *unit = VECTOR_PUSH(&found);

		unit->unit.tier = get_u8(&rows) % TIER_COUNT;
		unit->unit.start_ns = get_u64(&rows);
		unit->unit.generation = get_u32(&rows);
		unit->weight = get_u64(&rows);
		unit->extent.since_ns = get_u64(&rows);
		unit->extent.until_ns = get_u64(&rows);
		unit->fresh_ns = get_u64(&rows);
		unit->touched_ns = get_u64(&rows);
	}
	return (struct unit_weights){ VECTOR_TO_ARENA(&found, arena), found.count };
}

/* Naming every tier lets the index go on to `detail`. */
static void sql_from_weights(struct shard *shard)
{
	sql(shard, " FROM data WHERE detail = 'mark' AND tier IN (");
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sql(shard, "'%s'%s", tier_name(tier), tier + 1 < TIER_COUNT ? ", " : ")");
}

/* The start of the stretch that holds start_ns, where the lengths depend on the tier in `column`. */
static void sql_floor(struct shard *shard, uint64_t (*length_ns)(int tier), const char *column)
{
	sql(shard, "toUInt64(start_ns - start_ns %% [");
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sql(shard, "%s%" PRIu64, tier ? ", " : "", length_ns(tier));
	sql(shard, "][%s + 1])", column);
}

/* For each tier: itself, and those that are made straight from it. */
static void sql_targets(struct shard *shard)
{
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		sql(shard, "%s[%d", tier ? ", " : "[", tier);
		for (int target = tier + 1; target < TIER_COUNT; target++)
			if (tier_source(target) == tier)
				sql(shard, ", %d", target);
		sql(shard, "]");
	}
	sql(shard, "]");
}

struct unit_weights unit_weights_behind(struct shard *shard, struct range days, struct arena *arena)
{
	sql(shard, "SELECT target, ");
	sql_floor(shard, tier_unit_ns, "target");
	sql(shard,
	    " AS unit, lot, sumIf(inserted + computed, target != own) AS weight, "
	    "minIf(first_ns, target != own), maxIf(end_ns, target != own), maxIf(fresh, target != own), "
	    "maxIf(touched, target != own) FROM (SELECT toUInt8(tier) AS own, start_ns, lot, "
	    "sumIf(samples, run != 0) AS inserted, maxIf(samples, run = 0) AS computed, "
	    "min(min_ns) AS first_ns, max(max_ns) AS end_ns, max(" FRESH ") AS fresh, "
	    "max(" TOUCHED ") AS touched");
	sql_from_weights(shard);
	sql(shard,
	    " AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64
	    " GROUP BY tier, start_ns, lot) ARRAY JOIN ",
	    days.since_ns, days.until_ns);
	sql_targets(shard);
	sql(shard,
	    "[own + 1] AS target GROUP BY target, unit, lot HAVING weight > sumIf(computed, target = own) "
	    "ORDER BY target, unit, lot");
	return read_weights(shard, arena);
}

void unit_weights_leave_dropped(struct unit_weights *behind, const struct expiries *expiries)
{
	size_t kept = 0;

	for (const struct unit_weight *unit = behind->items; unit < behind->items + behind->count; unit++)
		if (!expiries_find(expiries, EXPIRY_DROPPED, tier_source(unit->unit.tier),
				   unit->unit.start_ns, unit->unit.generation))
			behind->items[kept++] = *unit;
	behind->count = kept;
}

struct unit_weights unit_weights_of_partitions(struct shard *shard, struct arena *arena)
{
	sql(shard, "SELECT toUInt8(tier) AS own, ");
	sql_floor(shard, tier_partition_ns, "own");
	sql(shard, " AS since, lot, sum(samples), min(start_ns), max(start_ns) + 1, max(" FRESH
		   "), max(" TOUCHED ")");
	sql_from_weights(shard);
	sql(shard, " GROUP BY own, since, lot ORDER BY own, since, lot");
	return read_weights(shard, arena);
}

struct unit_weights unit_weights_by_step(struct shard *shard, int tier, struct range range, uint64_t step_ns,
					 struct arena *arena)
{
	sql(shard,
	    "SELECT toUInt8(%d), intDiv(start_ns, %" PRIu64 ") * %" PRIu64
	    " AS step, toUInt32(0), sum(samples), "
	    "min(min_ns), max(max_ns), max(" FRESH "), max(" TOUCHED ") FROM data WHERE detail = 'mark' "
	    "AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64 " AND tier IN ('%s'",
	    tier, step_ns, step_ns, time_floor(range.since_ns, tier_unit_ns(tier)), range.until_ns,
	    tier_name(tier));
	for (int finer = 0; finer < tier; finer++)
		if (tier_feeds(finer, tier))
			sql(shard, ", '%s'", tier_name(finer));
	sql(shard, ") GROUP BY step ORDER BY step");
	return read_weights(shard, arena);
}

static void widen_span(struct shard *shard, void *context)
{
	struct range *span = context;
	struct reader row;
	uint64_t since_ns, until_ns;

	sql(shard, "SELECT min(min_ns), max(max_ns)");
	sql_from_weights(shard);
	row = shard_select(shard);
	since_ns = get_u64(&row);
	until_ns = get_u64(&row);
	if (!until_ns)
		return;
	pthread_mutex_lock(&shard->cluster->lock);
	*span = (struct range){ MIN(span->since_ns, since_ns), MAX(span->until_ns, until_ns) };
	pthread_mutex_unlock(&shard->cluster->lock);
}

int clickhouse_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err)
{
	struct range span = { UINT64_MAX, 0 };
	int ret = cluster_run(cluster_of(store), widen_span, &span, PATIENT_NS, err);

	*since_ns = MIN(span.since_ns, span.until_ns);
	*until_ns = span.until_ns;
	return ret;
}

const char *sql_unit_key(struct shard *shard, int tier)
{
	return arena_printf(&shard->arena, "(intDiv(start_ns, %" PRIu64 ") * 4294967296 + lot)",
			    tier_unit_ns(tier));
}

uint64_t unit_key(struct time_unit unit)
{
	return unit.start_ns / tier_unit_ns(unit.tier) << 32 | unit.generation;
}

/* The ranges are for the index, and may span small gaps; the list is exact. */
void sql_in_units(struct shard *shard, const struct time_unit *units, size_t count)
{
	uint64_t unit_ns = tier_unit_ns(units->tier);
	uint64_t gap_ns = MAX(unit_ns, (units[count - 1].start_ns - units->start_ns) / MAX_RANGES);

	for (size_t i = 0; i < count; i++) {
		sql(shard, "%sstart_ns >= %" PRIu64, i ? " OR " : "((", units[i].start_ns);
		while (i + 1 < count && units[i + 1].start_ns - units[i].start_ns <= gap_ns)
			i++;
		sql(shard, " AND start_ns < %" PRIu64, units[i].start_ns + unit_ns);
	}
	sql(shard, ") AND %s IN ", sql_unit_key(shard, units->tier));
	for (size_t i = 0; i < count; i++)
		sql(shard, "%c%" PRIu64, i ? ',' : '(', unit_key(units[i]));
	sql(shard, "))");
}
