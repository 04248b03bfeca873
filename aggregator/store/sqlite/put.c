/* put.c: stores a batch of summaries in one transaction, each once, at all three degrees of detail. */
#include <stdlib.h>
#include <string.h>

#include "aggregator/store/sqlite/hosts.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/parts.h"
#include "aggregator/store/sqlite/repair.h"
#include "aggregator/store/sqlite/space.h"

/* What the batch adds to one period of a group's profile. */
struct share_key {
	uint64_t start_ns;
	uint32_t profile, period;
};

struct share {
	struct share_key key;
	const struct summary *summary;
};

struct touch_key {
	uint64_t batch_ns, level;
};

struct put {
	struct db *db;
	uint64_t now_ns;
	struct arena arena;
	struct keymap host_numbers, touches;
	VECTOR(struct host_row) hosts;
	VECTOR(uint64_t) fresh_ns; /* of each of `touches` */
	VECTOR(struct share) shares;
};

static struct host_row *find_host(struct put *put, const char *name)
{
	uint32_t number = keymap_add_text(&put->host_numbers, name);

	if (number == put->hosts.count)
		host_row_load(put->db, name, VECTOR_PUSH(&put->hosts), &put->arena);
	return &put->hosts.items[number];
}

static void touch(struct put *put, int level, const struct arrival *arrival)
{
	struct touch_key key = { time_floor(arrival->summary->start_ns, db_batch_ns(level)), level };
	uint32_t number = keymap_add(&put->touches, &key, sizeof(key));

	if (number == put->fresh_ns.count)
		*VECTOR_PUSH(&put->fresh_ns) = 0;
	put->fresh_ns.items[number] =
		MAX(put->fresh_ns.items[number], arrival_fresh_ns(arrival, put->now_ns));
}

static const struct profile *group_profile(struct put *put, const struct summary *summary)
{
	struct labels labels = level_group_labels(&summary->labels, &put->arena);

	return db_add_profile(put->db, summary->host_group, &labels, summary->events);
}

static void add_share(struct put *put, const struct arrival *arrival, const struct summary *merged)
{
	enum period period = arrival_level(arrival).period;
	struct hole holes[DETAIL_COUNT];

	*VECTOR_PUSH(&put->shares) = (struct share){ { time_floor(merged->start_ns, period_ns(period)),
						       group_profile(put, merged)->id, period },
						     summary_copy(merged, &put->arena) };
	touch(put, level_number((struct level){ DETAIL_GROUPS, period }), arrival);
	for (size_t i = arrival_holes(arrival, holes); i--;)
		db_add_hole(put->db, holes[i]);
}

static void add_host_data(struct put *put, const struct arrival *arrival, uint32_t host, uint32_t profile)
{
	struct level vms = arrival_level(arrival), hosts = { DETAIL_HOSTS, vms.period };
	struct db *db = put->db;
	const struct summary *merged;

	part_add(db, vms, host, profile, arrival->summary);
	touch(put, level_number(vms), arrival);
	rollup_start(db->rollup, arrival->summary, false);
	rollup_add(db->rollup, arrival->summary);
	merged = rollup_finish(db->rollup);
	part_add(db, hosts, host, profile, merged);
	touch(put, level_number(hosts), arrival);
	add_share(put, arrival, merged);
}

/* Returns false if the store had them. */
static bool add_slow_samples(struct put *put, const struct arrival *arrival)
{
	if (!arrival->summary->slow_sample_count || !db_add_slow_row(put->db, arrival, put->now_ns))
		return false;
	touch(put, SLOW_LEVEL, arrival);
	return true;
}

static void put_one(struct put *put, struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;
	const struct profile *profile;
	struct host_addition added;
	struct host_row *row;

	if (arrival_is_only_slow_samples(arrival)) {
		arrival->is_new = add_slow_samples(put, arrival);
		return;
	}
	profile = *summary->host
			  ? db_add_profile(put->db, summary->host_group, &summary->labels, summary->events)
			  : group_profile(put, summary);
	row = find_host(put, summary->host);
	host_row_prepare(put->db, row, arrival, &put->arena);
	host_record_enter(&row->record, arrival, profile, put->now_ns, &added, &put->arena);
	if (!arrival->is_new || arrival_is_only_coverage(arrival))
		return;
	if (*summary->host)
		add_host_data(put, arrival, row->id, profile->id);
	else
		add_share(put, arrival, summary);
	add_slow_samples(put, arrival);
}

static int by_key(const void *a, const void *b)
{
	return memcmp(&((const struct share *)a)->key, &((const struct share *)b)->key,
		      sizeof(struct share_key));
}

static void write_shares(struct put *put)
{
	struct share *share = put->shares.items, *end = share + put->shares.count;
	struct rollup *rollup = put->db->rollup;

	qsort(share, put->shares.count, sizeof(*share), by_key);
	while (share < end) {
		const struct share *first = share;

		rollup_start(rollup, first->summary, false);
		for (; share < end && !by_key(first, share); share++)
			rollup_add(rollup, share->summary);
		part_add(put->db, (struct level){ DETAIL_GROUPS, first->key.period }, NO_HOST,
			 first->key.profile, rollup_finish(rollup));
	}
}

static int put_batch(struct db *db, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err)
{
	struct put put = { db, now_ns };

	VECTOR_RESERVE(&put.shares, count);
	db_begin(db, DB_WRITE);
	space_require_reserve(db);
	for (struct arrival *arrival = batch; arrival < batch + count && !db->failure; arrival++)
		put_one(&put, arrival);
	write_shares(&put);
	for (size_t i = 0; i < put.fresh_ns.count; i++) {
		const struct touch_key *key = keymap_key(&put.touches, i);

		part_touch_batch(put.db, key->level, key->batch_ns, put.fresh_ns.items[i], now_ns);
	}
	for (size_t i = 0; i < put.hosts.count; i++)
		host_row_save(put.db, &put.hosts.items[i], &put.arena);
	keymap_release(&put.host_numbers);
	keymap_release(&put.touches);
	arena_release(&put.arena);
	free(put.hosts.items);
	free(put.fresh_ns.items);
	free(put.shares.items);
	return db_end(put.db, err);
}

int db_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err)
{
	struct db *db = db_of(store);
	int ret = put_batch(db, batch, count, now_ns, err);

	if (ret == -EBADMSG && db_repair_if_due(db, err) >= 0)
		ret = put_batch(db, batch, count, now_ns, err);
	return ret;
}
