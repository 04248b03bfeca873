/* expire.c: finds the partitions that may go, and takes each through the steps that expiry.h describes. */
#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/clickhouse/adopt.h"
#include "aggregator/clickhouse/marks.h"
#include "aggregator/clickhouse/operations.h"

#define SURVEY_LASTS_NS (SEAL_GRACE_S * NS_PER_S)
#define DROPS_AT_ONCE 32

struct partition {
	struct mark mark; /* whose extent is that of its units' starts */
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
struct survey {
	struct arena arena;
	uint64_t taken_ns;
	struct expiries expiries;
	struct partition *partitions;
	size_t count;
};

void survey_forget(struct shard *shard)
{
	if (shard->survey)
		arena_release(&shard->survey->arena);
	free(shard->survey);
	shard->survey = NULL;
}

static struct range range_of(struct time_unit partition)
{
	return (struct range){ partition.start_ns, partition.start_ns + tier_partition_ns(partition.tier) };
}

static bool holds(struct time_unit partition, struct time_unit unit)
{
	return unit.lot == partition.lot &&
	       unit.start_ns - partition.start_ns < tier_partition_ns(partition.tier);
}

static bool is_needed(const struct survey *survey, const struct marks *behind, struct time_unit partition)
{
	for (const struct mark *mark = behind->items; mark < behind->items + behind->count; mark++)
		if (tier_source(mark->unit.tier) == partition.tier && holds(partition, mark->unit))
			return true;
	for (const struct partition *other = survey->partitions; other < survey->partitions + survey->count;
	     other++)
		if (!other->is_dropped && tier_feeds(other->mark.unit.tier, partition.tier) &&
		    holds(partition, other->mark.unit))
			return true;
	return false;
}

static const struct expiry *note_of(const struct survey *survey, enum expiry_state state,
				    struct time_unit unit)
{
	return expiries_find(&survey->expiries, state, unit.tier, unit.start_ns, unit.lot);
}

static int state_of(const struct survey *survey, const struct marks *behind, struct time_unit unit)
{
	const struct expiry *note = note_of(survey, EXPIRY_DROPPED, unit);

	if (note)
		return note->age_s >= DROP_GRACE_S ? PARTITION_DROPPED : PARTITION_BUSY;
	if (is_needed(survey, behind, unit))
		return PARTITION_BUSY;
	note = note_of(survey, EXPIRY_SEALED, unit);
	if (note)
		return note->age_s >= SEAL_GRACE_S ? PARTITION_SEALED : PARTITION_BUSY;
	return PARTITION_OPEN;
}

/* In this order, so that whatever is in a partition by the time it is listed shows as behind. */
static struct survey *take_survey(struct shard *shard)
{
	static const struct range always = { 0, END_OF_TIME_NS };
	struct marks partitions, behind;
	struct survey *survey;

	survey_forget(shard);
	shard->survey = survey = xcalloc(1, sizeof(*survey));
	survey->expiries = expiries_load(shard, always, &survey->arena);
	partitions = marks_of_partitions(shard, &shard->arena);
	behind = marks_behind(shard, always, &shard->arena);
	marks_leave_dropped(&behind, &survey->expiries);
	if (shard->failure)
		return survey;
	survey->taken_ns = clock_ns(CLOCK_MONOTONIC);
	survey->partitions = ARENA_NEW(&survey->arena, struct partition, partitions.count);
	survey->count = partitions.count;
	for (size_t i = 0; i < survey->count; i++) {
		survey->partitions[i].mark = partitions.items[i];
		survey->partitions[i].is_dropped = note_of(survey, EXPIRY_DROPPED, partitions.items[i].unit);
	}
	for (size_t i = 0; i < survey->count; i++)
		survey->partitions[i].state = state_of(survey, &behind, partitions.items[i].unit);
	return survey;
}

static bool is_recent(const struct survey *survey)
{
	return survey && survey->taken_ns && clock_ns(CLOCK_MONOTONIC) - survey->taken_ns < SURVEY_LASTS_NS;
}

static void update_survey(struct shard *shard, void *context)
{
	if (!is_recent(shard->survey))
		take_survey(shard);
}

static int update_surveys(struct cluster *cluster, struct error *err)
{
	for (size_t i = 0; i < cluster->shard_count; i++)
		if (!is_recent(cluster->shards[i].survey))
			return cluster_run(cluster, update_survey, NULL, PATIENT_NS, err);
	return 0;
}

static bool may_go(const struct partition *partition, int tier)
{
	return partition->mark.unit.tier == tier &&
	       (partition->state == PARTITION_OPEN || partition->state == PARTITION_SEALED);
}

/* Hosts lie in the partitions of their VMs, and go with them. */
int clickhouse_oldest(struct store *store, struct level level, struct batch *batch, struct error *err)
{
	struct cluster *cluster = cluster_of(store);
	int ret = update_surveys(cluster, err);

	for (size_t i = 0; i < cluster->shard_count && ret >= 0; i++) {
		const struct survey *survey = cluster->shards[i].survey;

		for (const struct partition *one = survey->partitions;
		     one < survey->partitions + survey->count; one++) {
			if (!may_go(one, tier_of(level)) || (ret && one->mark.fresh_ns >= batch->fresh_ns))
				continue;
			*batch = (struct batch){ one->mark.unit.start_ns, range_of(one->mark.unit).until_ns,
						 one->mark.fresh_ns };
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
	return may_go(partition, victims->tier) && partition->mark.fresh_ns <= victims->fresh_ns;
}

static void seal(struct shard *shard, const struct victims *victims)
{
	struct survey *survey = shard->survey;

	for (struct partition *one = survey->partitions; one < survey->partitions + survey->count; one++) {
		if (!is_victim(one, victims) || one->state != PARTITION_OPEN)
			continue;
		expiry_put(&shard->request, &(struct expiry){ EXPIRY_SEALED, victims->tier,
							      range_of(one->mark.unit), one->mark.unit.lot });
		one->state = PARTITION_BUSY;
	}
	shard_insert(shard, EXPIRY_TARGET);
}

static struct range held_by(const struct mark *mark)
{
	uint64_t batch_ns = period_batch_ns(tier_period(mark->unit.tier));

	return (struct range){ time_floor(mark->extent.since_ns, batch_ns),
			       time_ceil(mark->extent.until_ns, batch_ns) };
}

static bool is_unchanged(const struct survey *survey, const struct mark *mark)
{
	for (size_t i = 0; i < survey->count; i++)
		if (!memcmp(&survey->partitions[i].mark, mark, sizeof(*mark)))
			return survey->partitions[i].state == PARTITION_SEALED;
	return false;
}

/* Those that nothing has reached by the time that their orphans are adopted. */
static void declare_dropped(struct shard *shard, const struct mark *marks, size_t count)
{
	for (const struct mark *mark = marks; mark < marks + count && mark->unit.tier == TIER_RAW; mark++)
		adopt_orphans(shard, held_by(mark), &(struct strings){ 0 }, &shard->survey->expiries,
			      mark->fresh_ns);
	take_survey(shard);
	for (const struct mark *mark = marks; mark < marks + count; mark++)
		if (is_unchanged(shard->survey, mark))
			expiry_put(&shard->request,
				   &(struct expiry){ EXPIRY_DROPPED, mark->unit.tier, held_by(mark),
						     mark->unit.lot, mark->fresh_ns });
	shard_insert(shard, EXPIRY_TARGET);
	survey_forget(shard);
}

static void drop_on_shard(struct shard *shard, void *victims)
{
	const struct survey *survey = shard->survey;
	struct mark sealed[DROPS_AT_ONCE];
	size_t count = 0;

	seal(shard, victims);
	for (size_t i = 0; i < survey->count && count < DROPS_AT_ONCE; i++)
		if (is_victim(&survey->partitions[i], victims))
			sealed[count++] = survey->partitions[i].mark;
	if (count)
		declare_dropped(shard, sealed, count);
}

int clickhouse_drop(struct store *store, struct level level, const struct batch *batch, struct error *err)
{
	struct victims victims = { tier_of(level), batch->fresh_ns };
	struct cluster *cluster = cluster_of(store);

	return update_surveys(cluster, err) ?: cluster_run(cluster, drop_on_shard, &victims, PATIENT_NS, err);
}

/* Finer tiers come first, so a source never outlives the marks that show it was rolled up. */
static void remove_dropped(struct shard *shard, void *context)
{
	struct survey *survey = shard->survey;

	for (struct partition *one = survey->partitions; one < survey->partitions + survey->count; one++) {
		struct time_unit unit = one->mark.unit;

		if (one->state != PARTITION_DROPPED)
			continue;
		/* By default ClickHouse refuses to drop more than 50 GB at once. */
		sql(shard, "ALTER TABLE data DROP PARTITION (%d, %" PRIu64 ", %" PRIu32 ")%s", unit.tier,
		    unit.start_ns / tier_partition_ns(unit.tier), unit.lot,
		    shard->release >= 24 ? " SETTINGS max_partition_size_to_drop = 0" : "");
		shard_execute(shard);
		one->state = PARTITION_BUSY;
	}
}

int clickhouse_tidy(struct store *store, uint64_t cap_bytes, struct error *err)
{
	struct cluster *cluster = cluster_of(store);

	return update_surveys(cluster, err) ?: cluster_run(cluster, remove_dropped, NULL, PATIENT_NS, err);
}
