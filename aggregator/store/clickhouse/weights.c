/* weights.c: writes weight rows, and weighs rollups against their sources. */
#include "aggregator/store/clickhouse/weights.h"

#include <inttypes.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/rows.h"

/* The columns in which a weight row keeps its fresh_ns and its touched_ns. */
#define FRESH "sequence"
#define TOUCHED "code"
/* A condition on units names at most this many ranges of time, for the index to search. */
#define MAX_RANGES 32

void unit_weight_put_row(struct buffer *out, const struct unit_weight *weight, uint64_t insert_id)
{
	const struct time_unit *unit = &weight->unit;
	const struct row_place place = { unit->tier,	   ROW_DETAIL_WEIGHT,
					 unit->start_ns,   .generation = unit->generation,
					 .run = insert_id, .sequence = weight->fresh_ns };

	rows_put_lone(out, &place,
		      &(struct lone_row){ 0, weight->touched_ns, weight->weight, weight->extent.since_ns,
					  weight->extent.until_ns });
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

/* The index begins with `tier`, so it can find a `detail` only if every tier is named. */
static void sql_from_weights(struct shard *shard)
{
	sql_add(shard, " FROM data WHERE detail = 'mark' AND tier IN (");
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sql_add(shard, "'%s'%s", tier_name(tier), tier + 1 < TIER_COUNT ? ", " : ")");
}

/* Rounds start_ns down to a multiple of a length that depends on the tier number in `column`. */
static void sql_floor(struct shard *shard, uint64_t (*length_ns)(int tier), const char *column)
{
	sql_add(shard, "toUInt64(start_ns - start_ns %% [");
	for (int tier = 0; tier < TIER_COUNT; tier++)
		sql_add(shard, "%s%" PRIu64, tier ? ", " : "", length_ns(tier));
	sql_add(shard, "][%s + 1])", column);
}

/* An array that lists, for each tier, itself and those that are made directly from it. */
static void sql_targets(struct shard *shard)
{
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		sql_add(shard, "%s[%d", tier ? ", " : "[", tier);
		for (int target = tier + 1; target < TIER_COUNT; target++)
			if (tier_source(target) == tier)
				sql_add(shard, ", %d", target);
		sql_add(shard, "]");
	}
	sql_add(shard, "]");
}

/*
 * The inner query weighs each unit. The outer sets it against its own `computed`, and adds it to its targets.
 */
struct unit_weights unit_weights_behind(struct shard *shard, struct range days, struct arena *arena)
{
	sql_add(shard, "SELECT target, ");
	sql_floor(shard, tier_unit_ns, "target");
	sql_add(shard,
		" AS unit, lot, sumIf(inserted + computed, target != own) AS weight, "
		"minIf(first_ns, target != own), maxIf(end_ns, target != own), maxIf(fresh, target != own), "
		"maxIf(touched, target != own) FROM (SELECT toUInt8(tier) AS own, start_ns, lot, "
		"sumIf(samples, run != 0) AS inserted, maxIf(samples, run = 0) AS computed, "
		"min(min_ns) AS first_ns, max(max_ns) AS end_ns, max(" FRESH ") AS fresh, "
		"max(" TOUCHED ") AS touched");
	sql_from_weights(shard);
	sql_add(shard,
		" AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64
		" GROUP BY tier, start_ns, lot) ARRAY JOIN ",
		days.since_ns, days.until_ns);
	sql_targets(shard);
	sql_add(shard, "[own + 1] AS target GROUP BY target, unit, lot HAVING weight > sumIf(computed, "
		       "target = own) "
		       "ORDER BY target, unit, lot");
	return read_weights(shard, arena);
}

void unit_weights_remove_dropped(struct unit_weights *behind, const struct expiries *expiries)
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
	sql_add(shard, "SELECT toUInt8(tier) AS own, ");
	sql_floor(shard, tier_partition_ns, "own");
	sql_add(shard, " AS since, lot, sum(samples), min(start_ns), max(start_ns) + 1, max(" FRESH
		       "), max(" TOUCHED ")");
	sql_from_weights(shard);
	sql_add(shard, " GROUP BY own, since, lot ORDER BY own, since, lot");
	return read_weights(shard, arena);
}

struct unit_weights unit_weights_by_day(struct shard *shard, struct arena *arena)
{
	sql_add(shard,
		"SELECT toUInt8(0), toUInt64(start_ns - start_ns %% %" PRIu64
		") AS day, toUInt32(0), sum(samples), "
		"min(min_ns), max(max_ns), max(" FRESH "), max(" TOUCHED ")",
		NS_PER_DAY);
	sql_from_weights(shard);
	sql_add(shard, " GROUP BY day ORDER BY day");
	return read_weights(shard, arena);
}

struct unit_weights unit_weights_by_step(struct shard *shard, int tier, struct range range, uint64_t step_ns,
					 struct arena *arena)
{
	sql_add(shard,
		"SELECT toUInt8(%d), intDiv(start_ns, %" PRIu64 ") * %" PRIu64
		" AS step, toUInt32(0), sum(samples), "
		"min(min_ns), max(max_ns), max(" FRESH "), max(" TOUCHED ") FROM data WHERE detail = 'mark' "
		"AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64 " AND tier IN ('%s'",
		tier, step_ns, step_ns, time_floor(range.since_ns, tier_unit_ns(tier)), range.until_ns,
		tier_name(tier));
	for (int finer = 0; finer < tier; finer++)
		if (tier_feeds(finer, tier))
			sql_add(shard, ", '%s'", tier_name(finer));
	sql_add(shard, ") GROUP BY step ORDER BY step");
	return read_weights(shard, arena);
}

static void widen_span(struct shard *shard, void *context)
{
	struct range *span = context;
	struct reader row;
	uint64_t since_ns, until_ns;

	sql_add(shard, "SELECT min(min_ns), max(max_ns)");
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
	struct range span = RANGE_NONE;
	int ret = cluster_run(cluster_of(store), widen_span, &span, LONG_TIMEOUT_NS, err);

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

/* The ranges are for the index, and may span small gaps. The list of keys is exact. */
void sql_in_units(struct shard *shard, struct time_units list)
{
	const struct time_unit *units = list.items;
	size_t count = list.count;
	uint64_t unit_ns = tier_unit_ns(units->tier);
	uint64_t gap_ns = MAX(unit_ns, (units[count - 1].start_ns - units->start_ns) / MAX_RANGES);

	for (size_t i = 0; i < count; i++) {
		sql_add(shard, "%sstart_ns >= %" PRIu64, i ? " OR " : "((", units[i].start_ns);
		while (i + 1 < count && units[i + 1].start_ns - units[i].start_ns <= gap_ns)
			i++;
		sql_add(shard, " AND start_ns < %" PRIu64, units[i].start_ns + unit_ns);
	}
	sql_add(shard, ") AND %s IN ", sql_unit_key(shard, units->tier));
	for (size_t i = 0; i < count; i++)
		sql_add(shard, "%c%" PRIu64, i ? ',' : '(', unit_key(units[i]));
	sql_add(shard, "))");
}
