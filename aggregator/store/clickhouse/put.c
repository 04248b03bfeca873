/*
 * put.c: stores a batch with one insert of data on each shard.
 *
 * Every step can be repeated, by this aggregator or by another at the same time: rows replace by the
 * identity of their summary, and the ledger, which makes a later resend a no-op, comes last.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/clickhouse/host_records.h"
#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/orphans.h"
#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/rows.h"
#include "aggregator/store/clickhouse/weights.h"
#include "common/model/rollup.h"

#define MAX_TRIES 3
/* The `run` of an imported rollup. */
#define IMPORTED 1

struct batch_put {
	struct arrival *arrivals;
	size_t count;
	uint64_t now_ns;
	/* Where a group whose rollup is being imported has data already, on any shard. */
	struct keymap taken;
};

struct taken_key {
	uint64_t profile, period, start_ns;
};

struct item {
	struct arrival *arrival;
	const struct profile *profile, *group_profile;
	uint32_t generation;
};

struct put {
	struct shard *shard;
	const struct batch_put *batch;
	VECTOR(struct item) items;
	struct range starts;
	struct rollup *rollup;
	struct keymap units;
	VECTOR(struct unit_weight) weights;
};

/* Rollups with no host hash by their group. */
static const char *shard_key(const struct summary *summary)
{
	return *summary->host ? summary->host : summary->host_group;
}

static void choose_items(struct put *put)
{
	struct shard *shard = put->shard;
	struct buffer new_rows = { 0 };

	for (size_t i = 0; i < put->batch->count; i++) {
		struct arrival *arrival = &put->batch->arrivals[i];
		const struct summary *summary = arrival->summary;
		struct item *item;
		struct labels kept;

		if (cluster_shard_of(shard->cluster, shard_key(summary)) != shard)
			continue;
		kept = level_group_labels(&summary->labels, &shard->arena);
		item = VECTOR_PUSH(&put->items);
		item->arrival = arrival;
		item->group_profile =
			profile_add(shard, summary->host_group, &kept, summary->events, &new_rows);
		item->profile = !*summary->host ? item->group_profile
						: profile_add(shard, summary->host_group, &summary->labels,
							      summary->events, &new_rows);
		put->starts.since_ns = MIN(put->starts.since_ns, summary->start_ns);
		put->starts.until_ns = MAX(put->starts.until_ns, summary->start_ns + 1);
	}
	profiles_save(shard, &new_rows);
}

static void choose_generations(struct put *put)
{
	struct shard *shard = put->shard;
	struct expiries expiries = expiries_load(shard, put->starts, &shard->arena);
	struct range late = { UINT64_MAX, 0 };
	struct strings hosts = { 0 };

	for (struct item *item = put->items.items; item < put->items.items + put->items.count; item++) {
		const struct summary *summary = item->arrival->summary;

		item->generation = expiries_open_generation(&expiries, summary->start_ns);
		if (!item->generation)
			continue;
		late = (struct range){ MIN(late.since_ns, summary->start_ns),
				       MAX(late.until_ns, summary->start_ns + 1) };
		strings_add(&hosts, summary->host, &shard->arena);
	}
	if (hosts.count)
		orphans_record(shard, late, &hosts, &expiries, put->batch->now_ns);
}

/* Whether no generation has been sealed under the insert. */
static bool generations_are_open(struct put *put)
{
	struct expiries expiries = expiries_load(put->shard, put->starts, &put->shard->arena);

	for (const struct item *item = put->items.items; item < put->items.items + put->items.count; item++)
		if (item->arrival->is_new &&
		    item->generation != expiries_open_generation(&expiries, item->arrival->summary->start_ns))
			return false;
	return true;
}

static void add_rows(struct put *put, const struct item *item, const struct summary *summary,
		     struct level level)
{
	const struct arrival *arrival = item->arrival;
	int tier = tier_of(level);
	struct place place = { tier,
			       level.detail,
			       time_floor(summary->start_ns, period_ns(level.period)),
			       summary->host,
			       profile_hash(level.detail == DETAIL_GROUPS ? item->group_profile
									  : item->profile),
			       profile_hash(item->group_profile),
			       item->generation,
			       IMPORTED,
			       summary->start_ns };
	struct unit_weight unit = { { time_floor(summary->start_ns, tier_unit_ns(tier)), item->generation,
				      tier },
				    .extent = { summary->start_ns, summary->start_ns + summary->length_ns },
				    arrival_fresh_ns(arrival, put->batch->now_ns),
				    put->batch->now_ns };
	uint32_t number = keymap_add(&put->units, &unit.unit, sizeof(unit.unit));

	if (tier == TIER_RAW) {
		place.run = arrival->summary->run;
		place.sequence = place.run ? arrival->summary->sequence : summary->length_ns;
	}
	unit.weight = rows_put_summary(&put->shard->request, &place, summary,
				       tier == TIER_RAW ? arrival_origin(arrival) : 0);
	if (number == put->weights.count)
		*VECTOR_PUSH(&put->weights) = unit;
	else
		unit_weight_merge(&put->weights.items[number], &unit);
}

/* Groups are made from raw summaries only, so a host's imported rollup brings its share itself. */
static void add_item(struct put *put, const struct item *item)
{
	const struct summary *summary = item->arrival->summary;
	struct level level = arrival_level(item->arrival);

	rollup_start(put->rollup, summary, false);
	rollup_add(put->rollup, summary);
	if (level.detail == DETAIL_VMS)
		add_rows(put, item, summary, level);
	summary = rollup_finish(put->rollup);
	if (level.detail == DETAIL_VMS)
		add_rows(put, item, summary, (struct level){ DETAIL_HOSTS, level.period });
	if (tier_of(level) != TIER_RAW)
		add_rows(put, item, summary, (struct level){ DETAIL_GROUPS, level.period });
}

static bool has_data(const struct item *item)
{
	return item->arrival->is_new && !arrival_is_only_coverage(item->arrival);
}

static void insert_holes(struct put *put)
{
	struct keymap noted = { 0 };

	for (const struct item *item = put->items.items; item < put->items.items + put->items.count; item++) {
		struct hole holes[DETAIL_COUNT];

		for (size_t i = has_data(item) ? arrival_holes(item->arrival, holes) : 0; i--;) {
			const uint64_t key[] = { level_number(holes[i].level), holes[i].since_ns };
			size_t known = keymap_count(&noted);

			if (keymap_add(&noted, key, sizeof(key)) == known)
				expiry_put(&put->shard->request,
					   &(struct expiry){ EXPIRY_ABSENT,
							     level_number(holes[i].level),
							     { holes[i].since_ns, holes[i].until_ns },
							     .fresh_ns = holes[i].fresh_ns });
		}
	}
	shard_insert(put->shard, EXPIRY_TARGET);
	keymap_release(&noted);
}

static void insert_data(struct put *put)
{
	uint64_t insert;

	keymap_reset(&put->units);
	put->weights.count = 0;
	for (size_t i = 0; i < put->items.count; i++)
		if (has_data(&put->items.items[i]))
			add_item(put, &put->items.items[i]);
	arc4random_buf(&insert, sizeof(insert));
	for (size_t i = 0; i < put->weights.count; i++)
		unit_weight_put(&put->shard->request, &put->weights.items[i], insert | 1);
	shard_insert(put->shard, "data (" ROW_COLUMNS ")");
}

static bool is_taken(const struct put *put, const struct item *item)
{
	enum period period = arrival_level(item->arrival).period;
	struct taken_key key = { profile_hash(item->group_profile), period,
				 time_floor(item->arrival->summary->start_ns, period_ns(period)) };

	return !*item->arrival->summary->host &&
	       keymap_find(&put->batch->taken, &key, sizeof(key)) != KEYMAP_NONE;
}

/* Returns false if it must be done again. */
static bool try_put(struct put *put)
{
	struct item *items = put->items.items, *end = items + put->items.count;
	struct host_records records = { put->shard };
	bool settled;

	choose_generations(put);
	for (const struct item *item = items; item < end; item++)
		host_records_get(&records, item->arrival->summary->host);
	host_records_load(&records);
	for (const struct item *item = items; item < end; item++)
		item->arrival->is_new =
			!put->shard->failure && !is_taken(put, item) &&
			host_records_add(&records, item->arrival, item->profile, put->batch->now_ns);
	insert_holes(put);
	insert_data(put);
	settled = !put->weights.count || generations_are_open(put);
	if (settled)
		host_records_save(&records);
	host_records_release(&records);
	return settled || put->shard->failure;
}

static void put_on_shard(struct shard *shard, void *batch)
{
	struct put put = { shard, batch, .starts = { UINT64_MAX, 0 }, rollup_new() };

	choose_items(&put);
	for (int tries = 1; put.items.count && !try_put(&put); tries++)
		if (tries == MAX_TRIES)
			shard_fail(shard, -EAGAIN,
				   "the time that this data is for keeps expiring; try again");
	rollup_free(put.rollup);
	keymap_release(&put.units);
	free(put.weights.items);
	free(put.items.items);
}

static void take(struct batch_put *batch, uint64_t profile, enum period period, struct range range)
{
	struct taken_key key = { profile, period, time_floor(range.since_ns, period_ns(period)) };

	for (; key.start_ns < range.until_ns; key.start_ns += period_ns(period))
		keymap_add(&batch->taken, &key, sizeof(key));
}

/* Where the level below has a hole, a rollup may be all that is left of the finer periods in it. */
static void take_finer(struct batch_put *batch, uint64_t profile, enum period period, uint64_t start_ns,
		       const struct expiries *expiries)
{
	struct range own = { start_ns, start_ns + period_ns(period) };

	for (const struct expiry *note = expiries->items; note < expiries->items + expiries->count; note++) {
		struct range lost = range_intersect(note->range, own);

		if (lost.since_ns >= lost.until_ns ||
		    !expiry_is_hole(note, (struct level){ DETAIL_GROUPS, period - 1 }))
			continue;
		for (enum period finer = PERIOD_MINUTE; finer < period; finer++)
			take(batch, profile, finer, lost);
	}
}

/* An imported rollup of a group is new only if the group has nothing in that period, at any level. */
static void find_taken(struct shard *shard, void *context)
{
	struct batch_put *batch = context;
	struct range range = { UINT64_MAX, 0 };
	struct expiries expiries;
	struct reader rows;

	for (const struct arrival *arrival = batch->arrivals; arrival < batch->arrivals + batch->count;
	     arrival++)
		if (!*arrival->summary->host)
			range = (struct range){ MIN(range.since_ns, arrival->summary->start_ns),
						MAX(range.until_ns, arrival->summary->start_ns + 1) };
	range = range_in_days(range);
	expiries = expiries_load(shard, range, &shard->arena);
	sql(shard,
	    "SELECT DISTINCT group_profile, toUInt8(tier), toUInt64(start_ns - start_ns %% %" PRIu64
	    ") FROM data "
	    "WHERE (tier = 'quantum' AND detail = 'host' OR detail = 'group') AND kind = 'summary' "
	    "AND start_ns >= %" PRIu64 " AND start_ns < %" PRIu64,
	    NS_PER_MINUTE, range.since_ns, range.until_ns);
	rows = shard_select(shard);
	pthread_mutex_lock(&shard->cluster->lock);
	while (shard_next(shard, &rows)) {
		uint64_t profile = get_u64(&rows);
		enum period finest = tier_period(get_u8(&rows));
		uint64_t start_ns = get_u64(&rows);

		for (enum period period = MAX(finest, PERIOD_MINUTE); period < PERIOD_COUNT; period++)
			take(batch, profile, period, (struct range){ start_ns, start_ns + 1 });
		if (finest > PERIOD_MINUTE)
			take_finer(batch, profile, finest, start_ns, &expiries);
	}
	pthread_mutex_unlock(&shard->cluster->lock);
}

int clickhouse_put(struct store *store, struct arrival *arrivals, size_t count, uint64_t now_ns,
		   struct error *err)
{
	struct batch_put batch = { arrivals, count, now_ns };
	bool has_groups = false;
	int ret = 0;

	for (size_t i = 0; i < count; i++)
		has_groups |= !*arrivals[i].summary->host;
	if (has_groups)
		ret = cluster_run(cluster_of(store), find_taken, &batch, PATIENT_NS, err);
	if (ret >= 0)
		ret = cluster_run(cluster_of(store), put_on_shard, &batch,
				  arrivals->status ? BRIEF_NS : PATIENT_NS, err);
	keymap_release(&batch.taken);
	return ret;
}
