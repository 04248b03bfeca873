/* expire.c: finds the partitions that may go, and takes each through the steps that expiry.h describes. */
#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/orphans.h"
#include "aggregator/store/clickhouse/weights.h"

#define OVERVIEW_LASTS_NS (SEAL_GRACE_S * NS_PER_S)
#define DROPS_AT_ONCE 32

struct partition {
	struct unit_weight unit; /* whose extent is that of its units' starts */
	enum {
		PARTITION_BUSY, /* more may reach it, or it has not reached the next tier, or others are given
				   time */
		PARTITION_OPEN,
		PARTITION_SEALED,
		PARTITION_DROPPED,
	} state;
	bool is_dropped;
};

/* Retention asks about every level at each step, so the answer is kept for a moment. */
struct overview {
	struct arena arena;
	uint64_t taken_ns;
	struct expiries expiries;
	struct partition *partitions;
	size_t count;
};

void overview_forget(struct shard *shard)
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

static bool is_needed(const struct overview *overview, const struct unit_weights *behind,
		      struct time_unit partition)
{
	for (const struct unit_weight *unit = behind->items; unit < behind->items + behind->count; unit++)
		if (tier_source(unit->unit.tier) == partition.tier && holds(partition, unit->unit))
			return true;
	for (const struct partition *other = overview->partitions;
	     other < overview->partitions + overview->count; other++)
		if (!other->is_dropped && tier_feeds(other->unit.unit.tier, partition.tier) &&
		    holds(partition, other->unit.unit))
			return true;
	return false;
}

static const struct expiry *note_of(const struct overview *overview, enum expiry_state state,
				    struct time_unit unit)
{
	return expiries_find(&overview->expiries, state, unit.tier, unit.start_ns, unit.generation);
}

static int state_of(const struct overview *overview, const struct unit_weights *behind, struct time_unit unit)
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

/* In this order, so that whatever is in a partition by the time it is listed shows as behind. */
static struct overview *take_overview(struct shard *shard)
{
	static const struct range always = { 0, END_OF_TIME_NS };
	struct unit_weights partitions, behind;
	struct overview *overview;

	overview_forget(shard);
	shard->overview = overview = xcalloc(1, sizeof(*overview));
	overview->expiries = expiries_load(shard, always, &overview->arena);
	partitions = unit_weights_of_partitions(shard, &shard->arena);
	behind = unit_weights_behind(shard, always, &shard->arena);
	unit_weights_leave_dropped(&behind, &overview->expiries);
	if (shard->failure)
		return overview;
	overview->taken_ns = clock_ns(CLOCK_MONOTONIC);
	overview->partitions = ARENA_NEW(&overview->arena, struct partition, partitions.count);
	overview->count = partitions.count;
	for (size_t i = 0; i < overview->count; i++) {
		overview->partitions[i].unit = partitions.items[i];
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
			return cluster_run(cluster, update_overview, NULL, PATIENT_NS, err);
	return 0;
}

static bool may_go(const struct partition *partition, int tier)
{
	return partition->unit.unit.tier == tier &&
	       (partition->state == PARTITION_OPEN || partition->state == PARTITION_SEALED);
}

/* Hosts lie in the partitions of their VMs, and go with them. */
int clickhouse_oldest(struct store *store, struct level level, struct batch *batch, struct error *err)
{
	struct cluster *cluster = cluster_of(store);
	int ret = update_overviews(cluster, err);

	for (size_t i = 0; i < cluster->shard_count && ret >= 0; i++) {
		const struct overview *overview = cluster->shards[i].overview;

		for (const struct partition *one = overview->partitions;
		     one < overview->partitions + overview->count; one++) {
			if (!may_go(one, tier_of(level)) || (ret && one->unit.fresh_ns >= batch->fresh_ns))
				continue;
			*batch = (struct batch){ one->unit.unit.start_ns, range_of(one->unit.unit).until_ns,
						 one->unit.fresh_ns };
			ret = 1;
		}
	}
	return ret;
}

struct victims {
	int tier;
	uint64_t fresh_ns; /* all that are no fresher */
};

static bool is_victim(const struct partition *partition, const struct victims *victims)
{
	return may_go(partition, victims->tier) && partition->unit.fresh_ns <= victims->fresh_ns;
}

static void seal(struct shard *shard, const struct victims *victims)
{
	struct overview *overview = shard->overview;

	for (struct partition *one = overview->partitions; one < overview->partitions + overview->count;
	     one++) {
		if (!is_victim(one, victims) || one->state != PARTITION_OPEN)
			continue;
		expiry_put(&shard->request,
			   &(struct expiry){ EXPIRY_SEALED, victims->tier, range_of(one->unit.unit),
					     one->unit.unit.generation });
		one->state = PARTITION_BUSY;
	}
	shard_insert(shard, EXPIRY_TARGET);
}

static struct range held_by(const struct unit_weight *unit)
{
	uint64_t batch_ns = period_batch_ns(tier_period(unit->unit.tier));

	return (struct range){ time_floor(unit->extent.since_ns, batch_ns),
			       time_ceil(unit->extent.until_ns, batch_ns) };
}

static bool is_unchanged(const struct overview *overview, const struct unit_weight *unit)
{
	for (size_t i = 0; i < overview->count; i++)
		if (!memcmp(&overview->partitions[i].unit, unit, sizeof(*unit)))
			return overview->partitions[i].state == PARTITION_SEALED;
	return false;
}

/* Those that nothing has reached by the time that their orphans are adopted. */
static void declare_dropped(struct shard *shard, const struct unit_weight *weights, size_t count)
{
	for (const struct unit_weight *unit = weights; unit < weights + count && unit->unit.tier == TIER_RAW;
	     unit++)
		orphans_record(shard, held_by(unit), &(struct strings){ 0 }, &shard->overview->expiries,
			       unit->fresh_ns);
	take_overview(shard);
	for (const struct unit_weight *unit = weights; unit < weights + count; unit++)
		if (is_unchanged(shard->overview, unit))
			expiry_put(&shard->request,
				   &(struct expiry){ EXPIRY_DROPPED, unit->unit.tier, held_by(unit),
						     unit->unit.generation, unit->fresh_ns });
	shard_insert(shard, EXPIRY_TARGET);
	overview_forget(shard);
}

static void drop_on_shard(struct shard *shard, void *victims)
{
	const struct overview *overview = shard->overview;
	struct unit_weight sealed[DROPS_AT_ONCE];
	size_t count = 0;

	seal(shard, victims);
	for (size_t i = 0; i < overview->count && count < DROPS_AT_ONCE; i++)
		if (is_victim(&overview->partitions[i], victims))
			sealed[count++] = overview->partitions[i].unit;
	if (count)
		declare_dropped(shard, sealed, count);
}

int clickhouse_drop(struct store *store, struct level level, const struct batch *batch, struct error *err)
{
	struct victims victims = { tier_of(level), batch->fresh_ns };
	struct cluster *cluster = cluster_of(store);

	return update_overviews(cluster, err)
		       ?: cluster_run(cluster, drop_on_shard, &victims, PATIENT_NS, err);
}

/* Finer tiers come first, so a source never outlives the marks that show it was rolled up. */
static void remove_dropped(struct shard *shard, void *context)
{
	struct overview *overview = shard->overview;

	for (struct partition *one = overview->partitions; one < overview->partitions + overview->count;
	     one++) {
		struct time_unit unit = one->unit.unit;

		if (one->state != PARTITION_DROPPED)
			continue;
		/* By default ClickHouse refuses to drop more than 50 GB at once. */
		sql(shard, "ALTER TABLE data DROP PARTITION (%d, %" PRIu64 ", %" PRIu32 ")%s", unit.tier,
		    unit.start_ns / tier_partition_ns(unit.tier), unit.generation,
		    shard->release >= 24 ? " SETTINGS max_partition_size_to_drop = 0" : "");
		shard_execute(shard);
		one->state = PARTITION_BUSY;
	}
}

int clickhouse_tidy(struct store *store, uint64_t cap_bytes, struct error *err)
{
	struct cluster *cluster = cluster_of(store);

	return update_overviews(cluster, err) ?: cluster_run(cluster, remove_dropped, NULL, PATIENT_NS, err);
}
