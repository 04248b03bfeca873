/*
 * put.c: stores a batch with one insert of data on each shard.
 *
 * Every step can be repeated, by this aggregator or by another at the same time, since rows replace each
 * other by the identity of their summary. The order is: profiles, slow samples and holes; the data; and last
 * the hosts' records, which make a later resend change nothing. orphans.h says what happens if those are not
 * reached.
 */
#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/orphans.h"
#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/slow_table.h"
#include "common/model/rollup.h"

#define MAX_TRIES 3
/* No span that ends this close to now has lapsed. */
#define RECENT_NS (10 * NS_PER_MINUTE)
/* The `run` of an imported rollup that has none of its own. */
#define IMPORTED 1

struct batch_put {
	struct arrival *arrivals;
	size_t count;
	uint64_t now_ns;
};

/* An arrival for this shard. */
struct item {
	struct arrival *arrival;
	const struct profile *profile, *group_profile;
	uint32_t generation;
};

struct put {
	struct shard *shard;
	const struct batch_put *batch;
	VECTOR(struct arrival *) arrivals;	     /* of this shard */
	VECTOR(struct item) items;		     /* the same, but for those that are only slow samples */
	VECTOR(const struct profile *) new_profiles; /* that the shard may not have */
	struct range starts;
	struct rollup *rollup;
	struct keymap units;
	VECTOR(struct unit_weight) weights;
};

/* A rollup of a group has no host, and goes to the shard that the name of its group hashes to. */
static const char *shard_key(const struct summary *summary)
{
	return *summary->host ? summary->host : summary->host_group;
}

static void choose_items(struct put *put)
{
	struct shard *shard = put->shard;

	for (size_t i = 0; i < put->batch->count; i++) {
		struct arrival *arrival = &put->batch->arrivals[i];
		const struct summary *summary = arrival->summary;
		struct item *item;
		struct labels kept;

		if (cluster_shard_of(shard->cluster, shard_key(summary)) != shard)
			continue;
		*VECTOR_PUSH(&put->arrivals) = arrival;
		if (arrival_is_only_slow_samples(arrival))
			continue;
		kept = level_group_labels(&summary->labels, &shard->arena);
		item = VECTOR_PUSH(&put->items);
		item->arrival = arrival;
		item->group_profile = profile_intern(shard, summary->host_group, &kept, summary->events);
		item->profile = !*summary->host ? item->group_profile
						: profile_intern(shard, summary->host_group, &summary->labels,
								 summary->events);
		range_include(&put->starts, summary->start_ns);
	}
}

/* Data for a sealed time is late. It may be the resend of an orphan in an earlier generation. */
static void choose_generations(struct put *put)
{
	struct shard *shard = put->shard;
	struct expiries expiries = expiries_load(shard, put->starts, &shard->arena);
	struct range late = RANGE_NONE;
	struct strings hosts = { 0 };

	for (struct item *item = put->items.items; item < put->items.items + put->items.count; item++) {
		const struct summary *summary = item->arrival->summary;

		item->generation = expiries_open_generation(&expiries, summary->start_ns);
		if (!item->generation)
			continue;
		range_include(&late, summary->start_ns);
		strings_add(&hosts, summary->host, &shard->arena);
	}
	if (hosts.count)
		orphans_record(shard, &(struct orphan_scope){ late, &hosts, ALL_TIERS }, &expiries,
			       put->batch->now_ns);
}

/* Whether none of the generations that were written to has been sealed in the meantime. */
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
	struct row_place place = { tier,
				   level.detail,
				   time_floor(summary->start_ns, period_ns(level.period)),
				   summary->host,
				   profile_hash(level.detail == DETAIL_GROUPS ? item->group_profile
									      : item->profile),
				   profile_hash(item->group_profile),
				   item->generation,
				   IMPORTED,
				   summary->start_ns };
	struct unit_weight weight = { { time_floor(summary->start_ns, tier_unit_ns(tier)), item->generation,
					tier },
				      .extent = { summary->start_ns, summary->start_ns + summary->length_ns },
				      arrival_fresh_ns(arrival, put->batch->now_ns),
				      put->batch->now_ns };
	uint32_t number = keymap_add(&put->units, &weight.unit, sizeof(weight.unit));

	if (arrival->summary->run) {
		place.run = arrival->summary->run;
		place.sequence = arrival->summary->sequence;
	} else if (tier == TIER_RAW) {
		place.run = 0;
		place.sequence = summary->length_ns;
	}
	weight.weight = rows_put_summary(&put->shard->request, &place, summary,
					 tier == TIER_RAW ? arrival_origin(arrival) : 0);
	if (level.detail == DETAIL_GROUPS && *summary->host)
		orphans_put_span_rows(&put->shard->request, place, arrival, item->profile);
	if (number == put->weights.count)
		*VECTOR_PUSH(&put->weights) = weight;
	else
		unit_weight_merge(&put->weights.items[number], &weight);
}

static const struct summary *merge_vms(struct put *put, const struct summary *summary)
{
	rollup_start(put->rollup, summary, false);
	rollup_add(put->rollup, summary);
	return rollup_finish(put->rollup);
}

static void add_host_rows(struct put *put, const struct item *item)
{
	const struct summary *summary = item->arrival->summary;
	struct level level = arrival_level(item->arrival);

	if (level.detail != DETAIL_VMS)
		return;
	add_rows(put, item, summary, level);
	add_rows(put, item, merge_vms(put, summary), (struct level){ DETAIL_HOSTS, level.period });
}

/* Groups are computed only from raw summaries, so a host's imported rollup brings its share of the group. */
static void add_group_rows(struct put *put, const struct item *item)
{
	if (arrival_is_rollup(item->arrival))
		add_rows(put, item, merge_vms(put, item->arrival->summary),
			 (struct level){ DETAIL_GROUPS, arrival_level(item->arrival).period });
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

/*
 * ClickHouse commits an insert one partition at a time, in the order in which their rows first appear. The
 * groups' rows go last, so that the 'span' rows among them are never stored without all that they stand for.
 */
static void insert_data(struct put *put)
{
	uint64_t insert_id;

	keymap_reset(&put->units);
	put->weights.count = 0;
	for (size_t i = 0; i < put->items.count; i++)
		if (has_data(&put->items.items[i]))
			add_host_rows(put, &put->items.items[i]);
	for (size_t i = 0; i < put->items.count; i++)
		if (has_data(&put->items.items[i]))
			add_group_rows(put, &put->items.items[i]);
	arc4random_buf(&insert_id, sizeof(insert_id));
	for (size_t i = 0; i < put->weights.count; i++)
		unit_weight_put_row(&put->shard->request, &put->weights.items[i], insert_id | 1);
	shard_insert(put->shard, rows_target(&put->shard->arena));
}

/* A group's profile is stored with its host's, and never deleted. */
static bool has_profiles(const struct stored_host *host, const struct item *item, uint64_t now_ns)
{
	for (const struct span_row *row = host->rows.items; row != END_OF(&host->rows); row++)
		if (row->span.profile == item->profile && row->span.until_ns + RECENT_NS >= now_ns &&
		    row->span.until_ns <= now_ns + RECENT_NS)
			return true;
	return false;
}

/* Loads the hosts' records, and enters the arrivals in them. That says which arrivals are new. */
static void enter_items(struct put *put, struct host_records *records)
{
	uint64_t now_ns = put->batch->now_ns;
	bool *is_known = ARENA_NEW(&put->shard->arena, bool, put->items.count);

	host_records_load_for(records, put->arrivals.items, put->arrivals.count);
	for (size_t i = 0; i < put->items.count; i++) {
		const struct item *item = &put->items.items[i];

		is_known[i] =
			has_profiles(host_records_get(records, item->arrival->summary->host), item, now_ns);
	}
	for (size_t i = 0; i < put->items.count; i++) {
		const struct item *item = &put->items.items[i];

		host_records_enter(records, item->arrival, item->profile, now_ns);
		if (item->arrival->is_new && !is_known[i]) {
			*VECTOR_PUSH(&put->new_profiles) = item->profile;
			*VECTOR_PUSH(&put->new_profiles) = item->group_profile;
		}
	}
}

/* Returns false if a generation was sealed under it, so that it must be done again. */
static bool try_put(struct put *put)
{
	struct host_records records = { put->shard };
	bool is_done;

	if (put->items.count) {
		choose_generations(put);
		enter_items(put, &records);
	}
	profiles_save(put->shard, put->new_profiles.items, put->new_profiles.count);
	slow_table_put(put->shard, put->arrivals.items, put->arrivals.count, put->batch->now_ns);
	insert_holes(put);
	insert_data(put);
	is_done = !put->weights.count || generations_are_open(put);
	if (is_done)
		host_records_save(&records);
	/* Until the spans named them, another aggregator may have deleted them. See lapse.c. */
	profiles_save(put->shard, put->new_profiles.items, put->new_profiles.count);
	host_records_release(&records);
	return is_done || put->shard->failure;
}

static void put_on_shard(struct shard *shard, void *batch)
{
	struct put put = { shard, batch, .starts = RANGE_NONE, rollup_new() };

	choose_items(&put);
	for (int tries = 1; !try_put(&put); tries++)
		if (tries == MAX_TRIES)
			shard_fail(shard, -EAGAIN,
				   "the time that this data is for keeps expiring; try again");
	rollup_free(put.rollup);
	keymap_release(&put.units);
	free(put.weights.items);
	free(put.items.items);
	free(put.new_profiles.items);
	free(put.arrivals.items);
}

int clickhouse_put(struct store *store, struct arrival *arrivals, size_t count, uint64_t now_ns,
		   struct error *err)
{
	struct batch_put batch = { arrivals, count, now_ns };
	bool is_import = !arrivals->status;

	profiles_trim_cache(cluster_of(store));
	return cluster_run(cluster_of(store), put_on_shard, &batch,
			   is_import ? LONG_TIMEOUT_NS : SHORT_TIMEOUT_NS, err);
}
