/* expire.c: finds the partitions that may go, and takes each through the steps that expiry.h describes. */
#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/orphans.h"

#define OVERVIEW_LASTS_NS (SEAL_GRACE_S * NS_PER_S)
#define DROPS_AT_ONCE 32

/* Which step of expiry.h a partition is ready for. */
enum partition_state {
	PARTITION_BUSY, /* none: is_needed holds of it, or a grace is running */
	PARTITION_OPEN,
	PARTITION_SEALED,
	PARTITION_DROPPED,
};

struct partition {
	struct unit_weight weight; /* as unit_weights_of_partitions gives it */
	enum partition_state state;
	bool is_dropped; /* it is declared dropped, whether or not that grace is over */
};

/* The state of all partitions. It is kept for a moment, as each step of retention asks about every level. */
struct overview {
	struct arena arena;
	uint64_t taken_ns;
	struct expiries expiries;
	struct partition *partitions;
	size_t count;
};

void overview_release(struct shard *shard)
{
	if (shard->overview)
		arena_release(&shard->overview->arena);
	free(shard->overview);
	shard->overview = NULL;
}

static struct range range_of(struct time_unit partition)
{
	return (struct range){ partition.start_ns, partition.start_ns + tier_partition_ns(partition.tier) };
}

static bool holds(struct time_unit partition, struct time_unit unit)
{
	return unit.generation == partition.generation &&
	       unit.start_ns - partition.start_ns < tier_partition_ns(partition.tier);
}

/* Whether a rollup is behind the partition, or a partition that feeds it has not been dropped yet. */
static bool is_needed(const struct overview *overview, const struct unit_weights *behind,
		      struct time_unit partition)
{
	for (const struct unit_weight *unit = behind->items; unit < behind->items + behind->count; unit++)
		if (tier_source(unit->unit.tier) == partition.tier && holds(partition, unit->unit))
			return true;
	for (const struct partition *other = overview->partitions;
	     other < overview->partitions + overview->count; other++)
		if (!other->is_dropped && tier_feeds(other->weight.unit.tier, partition.tier) &&
		    holds(partition, other->weight.unit))
			return true;
	return false;
}

static const struct expiry *note_of(const struct overview *overview, enum expiry_state state,
				    struct time_unit unit)
{
	return expiries_find(&overview->expiries, state, unit.tier, unit.start_ns, unit.generation);
}

static enum partition_state state_of(const struct overview *overview, const struct unit_weights *behind,
				     struct time_unit unit)
{
	const struct expiry *note = note_of(overview, EXPIRY_DROPPED, unit);

	if (note)
		return note->age_s >= DROP_GRACE_S ? PARTITION_DROPPED : PARTITION_BUSY;
	if (is_needed(overview, behind, unit))
		return PARTITION_BUSY;
	note = note_of(overview, EXPIRY_SEALED, unit);
	if (note)
		return note->age_s >= SEAL_GRACE_S ? PARTITION_SEALED : PARTITION_BUSY;
	return PARTITION_OPEN;
}

/* Partitions are listed before rollups are weighed, so all that is in the list has been weighed. */
static struct overview *take_overview(struct shard *shard)
{
	struct unit_weights partitions, behind;
	struct overview *overview;

	overview_release(shard);
	shard->overview = overview = xcalloc(1, sizeof(*overview));
	overview->expiries = expiries_load(shard, RANGE_ALL, &overview->arena);
	partitions = unit_weights_of_partitions(shard, &shard->arena);
	behind = unit_weights_behind(shard, RANGE_ALL, &shard->arena);
	unit_weights_remove_dropped(&behind, &overview->expiries);
	if (shard->failure)
		return overview;
	overview->taken_ns = clock_ns(CLOCK_MONOTONIC);
	overview->partitions = ARENA_NEW(&overview->arena, struct partition, partitions.count);
	overview->count = partitions.count;
	for (size_t i = 0; i < overview->count; i++) {
		overview->partitions[i].weight = partitions.items[i];
		overview->partitions[i].is_dropped =
			note_of(overview, EXPIRY_DROPPED, partitions.items[i].unit);
	}
	for (size_t i = 0; i < overview->count; i++)
		overview->partitions[i].state = state_of(overview, &behind, partitions.items[i].unit);
	return overview;
}

static bool is_recent(const struct overview *overview)
{
	return overview && overview->taken_ns &&
	       clock_ns(CLOCK_MONOTONIC) - overview->taken_ns < OVERVIEW_LASTS_NS;
}

static void update_overview(struct shard *shard, void *context)
{
	if (!is_recent(shard->overview))
		take_overview(shard);
}

static int update_overviews(struct cluster *cluster, struct error *err)
{
	for (size_t i = 0; i < cluster->shard_count; i++)
		if (!is_recent(cluster->shards[i].overview))
			return cluster_run(cluster, update_overview, NULL, LONG_TIMEOUT_NS, err);
	return 0;
}

static bool may_go(const struct partition *partition, int tier)
{
	return partition->weight.unit.tier == tier &&
	       (partition->state == PARTITION_OPEN || partition->state == PARTITION_SEALED);
}

/* The rows by host lie in the same partitions as those by VM, so the two details expire together. */
int clickhouse_oldest(struct store *store, struct level level, struct batch *batch, struct error *err)
{
	struct cluster *cluster = cluster_of(store);
	int ret = update_overviews(cluster, err);

	for (size_t i = 0; i < cluster->shard_count && ret >= 0; i++) {
		const struct overview *overview = cluster->shards[i].overview;

		for (const struct partition *one = overview->partitions;
		     one < overview->partitions + overview->count; one++) {
			if (!may_go(one, tier_of(level)) || (ret && one->weight.fresh_ns >= batch->fresh_ns))
				continue;
			*batch = (struct batch){ one->weight.unit.start_ns,
						 range_of(one->weight.unit).until_ns, one->weight.fresh_ns };
			ret = 1;
		}
	}
	return ret;
}

struct victims {
	int tier;
	uint64_t fresh_ns; /* the partitions of the tier that are no fresher than this */
};

static bool is_victim(const struct partition *partition, const struct victims *victims)
{
	return may_go(partition, victims->tier) && partition->weight.fresh_ns <= victims->fresh_ns;
}

static void seal(struct shard *shard, const struct victims *victims)
{
	struct overview *overview = shard->overview;

	for (struct partition *one = overview->partitions; one < overview->partitions + overview->count;
	     one++) {
		if (!is_victim(one, victims) || one->state != PARTITION_OPEN)
			continue;
		expiry_put(&shard->request,
			   &(struct expiry){ EXPIRY_SEALED, victims->tier, range_of(one->weight.unit),
					     one->weight.unit.generation });
		one->state = PARTITION_BUSY;
	}
	shard_insert(shard, EXPIRY_TARGET);
}

/* The time over which the partition has data, in whole batches. */
static struct range held_by(const struct unit_weight *unit)
{
	uint64_t batch_ns = period_batch_ns(tier_period(unit->unit.tier));

	return (struct range){ time_floor(unit->extent.since_ns, batch_ns),
			       time_ceil(unit->extent.until_ns, batch_ns) };
}

static bool is_unchanged(const struct overview *overview, const struct unit_weight *unit)
{
	for (size_t i = 0; i < overview->count; i++)
		if (!memcmp(&overview->partitions[i].weight, unit, sizeof(*unit)))
			return overview->partitions[i].state == PARTITION_SEALED;
	return false;
}

/*
 * Declares sealed partitions dropped, unless something has been written to them since they were listed. It
 * first records their orphans, or a resend of one would count twice.
 */
static void declare_dropped(struct shard *shard, const struct unit_weight *weights, size_t count)
{
	for (const struct unit_weight *unit = weights; unit < weights + count; unit++)
		orphans_record(shard, &(struct orphan_scope){ held_by(unit), .tiers = 1u << unit->unit.tier },
			       &shard->overview->expiries, unit->fresh_ns);
	take_overview(shard);
	for (const struct unit_weight *unit = weights; unit < weights + count; unit++)
		if (is_unchanged(shard->overview, unit))
			expiry_put(&shard->request,
				   &(struct expiry){ EXPIRY_DROPPED, unit->unit.tier, held_by(unit),
						     unit->unit.generation, unit->fresh_ns });
	shard_insert(shard, EXPIRY_TARGET);
	overview_release(shard);
}

static void drop_on_shard(struct shard *shard, void *victims)
{
	const struct overview *overview = shard->overview;
	struct unit_weight sealed[DROPS_AT_ONCE];
	size_t count = 0;

	seal(shard, victims);
	for (size_t i = 0; i < overview->count && count < DROPS_AT_ONCE; i++)
		if (is_victim(&overview->partitions[i], victims))
			sealed[count++] = overview->partitions[i].weight;
	if (count)
		declare_dropped(shard, sealed, count);
}

int clickhouse_drop(struct store *store, struct level level, const struct batch *batch, struct error *err)
{
	struct victims victims = { tier_of(level), batch->fresh_ns };
	struct cluster *cluster = cluster_of(store);

	return update_overviews(cluster, err)
		       ?: cluster_run(cluster, drop_on_shard, &victims, LONG_TIMEOUT_NS, err);
}

/* Finer tiers come first. A source that outlived its rollup would seem to need rolling up again. */
static void remove_dropped(struct shard *shard, void *context)
{
	struct overview *overview = shard->overview;

	for (struct partition *one = overview->partitions; one < overview->partitions + overview->count;
	     one++) {
		struct time_unit unit = one->weight.unit;

		if (one->state != PARTITION_DROPPED)
			continue;
		shard_drop_partition(shard, "data",
				     arena_printf(&shard->arena, "(%d, %" PRIu64 ", %" PRIu32 ")", unit.tier,
						  unit.start_ns / tier_partition_ns(unit.tier),
						  unit.generation));
		one->state = PARTITION_BUSY;
	}
}

int clickhouse_tidy(struct store *store, uint64_t cap_bytes, struct error *err)
{
	struct cluster *cluster = cluster_of(store);

	return update_overviews(cluster, err)
		       ?: cluster_run(cluster, remove_dropped, NULL, LONG_TIMEOUT_NS, err);
}
