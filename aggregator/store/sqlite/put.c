/* put.c: stores a batch of summaries in one transaction, each once, at all three degrees of detail. */
#include <stdlib.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/sqlite/hosts.h"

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

/* Adds the identity to the ranges that have been seen. Returns false if it was among them. */
static bool claim(struct db *db, uint32_t host, struct identity identity)
{
	/* Sequences only need an order of their own, and the signed one that SQLite has will do. */
	int64_t sequence = (int64_t)identity.sequence, first = sequence, last = sequence;
	sqlite3_stmt *rows = db_query(
		db,
		"SELECT first, last FROM seen WHERE host = ? AND run = ? AND first <= ? ORDER BY first DESC",
		INTEGER(host), INTEGER(identity.run), INTEGER(sequence + (sequence < INT64_MAX)));

	while (db_row(db, rows)) {
		int64_t from = sqlite3_column_int64(rows, 0), to = sqlite3_column_int64(rows, 1);

		if (from > sequence) {
			last = to;
			continue;
		}
		if (to >= sequence)
			return false;
		first = to + 1 == sequence ? from : sequence;
		break;
	}
	sqlite3_reset(rows);
	if (last != sequence)
		db_run(db, "DELETE FROM seen WHERE host = ? AND run = ? AND first = ?", INTEGER(host),
		       INTEGER(identity.run), INTEGER(sequence + 1));
	db_run(db, "INSERT INTO seen VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET last = excluded.last",
	       INTEGER(host), INTEGER(identity.run), INTEGER(first), INTEGER(last));
	return true;
}

static struct host_row *find_host(struct put *put, const char *name)
{
	uint32_t number = keymap_add_text(&put->host_numbers, name);

	if (number == put->hosts.count)
		host_row_load(put->db, name, VECTOR_PUSH(&put->hosts), &put->arena);
	return &put->hosts.items[number];
}

static void touch(struct put *put, struct level level, const struct arrival *arrival)
{
	struct touch_key key = { time_floor(arrival->summary->start_ns, period_batch_ns(level.period)),
				 level_number(level) };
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
	touch(put, (struct level){ DETAIL_GROUPS, period }, arrival);
	for (size_t i = arrival_holes(arrival, holes); i--;)
		db_add_hole(put->db, holes[i]);
}

static void add_host_data(struct put *put, const struct arrival *arrival, uint32_t host, uint32_t profile)
{
	struct level vms = arrival_level(arrival), hosts = { DETAIL_HOSTS, vms.period };
	struct db *db = put->db;
	const struct summary *merged;

	part_add(db, vms, host, profile, arrival->summary);
	touch(put, vms, arrival);
	rollup_start(db->rollup, arrival->summary, false);
	rollup_add(db->rollup, arrival->summary);
	merged = rollup_finish(db->rollup);
	part_add(db, hosts, host, profile, merged);
	touch(put, hosts, arrival);
	add_share(put, arrival, merged);
}

static bool put_of_host(struct put *put, const struct arrival *arrival)
{
	const struct summary *summary = arrival->summary;
	const struct profile *profile =
		db_add_profile(put->db, summary->host_group, &summary->labels, summary->events);
	struct host_row *row = find_host(put, summary->host);
	struct timeline timeline = { summary->host, row->spans.items, row->spans.count };
	bool is_raw = !arrival_is_rollup(arrival);

	if ((!is_raw || row->has_rollups) && arrival_overlaps(arrival, profile, &timeline))
		return false;
	if (is_raw && !claim(put->db, row->id, arrival_identity(arrival)))
		return false;
	if (!arrival_is_only_coverage(arrival))
		add_host_data(put, arrival, row->id, profile->id);
	timeline = arrival_spans(arrival, profile, put->now_ns, &put->arena);
	host_row_add_spans(row, &timeline);
	if (arrival_update_host(arrival, put->now_ns, &row->host)) {
		row->profile = profile->id;
		row->forgotten = false;
	}
	row->changed = true;
	return true;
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

/* Whether the level has a part of the profile that overlaps the time from `key`. */
static bool has_part(struct db *db, enum period period, const struct share_key *key)
{
	return db_number(
		db, 0,
		"SELECT 1 FROM parts WHERE level = ? AND start_ns >= ? AND start_ns < ? AND profile = ?",
		INTEGER(level_number((struct level){ DETAIL_GROUPS, period })),
		INTEGER(time_floor(key->start_ns, period_ns(period))),
		INTEGER(key->start_ns + period_ns(key->period)), INTEGER(key->profile));
}

static bool has_hole(struct db *db, enum period period, uint64_t time_ns)
{
	return db_number(
		db, 0,
		"SELECT since_ns <= ?2 FROM holes WHERE level = ?1 AND until_ns > ?2 ORDER BY until_ns",
		INTEGER(level_number((struct level){ DETAIL_GROUPS, period })), INTEGER(time_ns));
}

/* An imported rollup of a group is new if the group has nothing in that period, at any level. */
static bool put_of_group(struct put *put, const struct arrival *arrival)
{
	enum period period = arrival_level(arrival).period;
	struct share_key key = { time_floor(arrival->summary->start_ns, period_ns(period)),
				 group_profile(put, arrival->summary)->id, period };

	/* A coarser level may be all that is left of the period, but only if the one below it has a hole. */
	for (enum period other = 0; other < PERIOD_COUNT; other++)
		if ((other <= period || has_hole(put->db, other - 1, key.start_ns)) &&
		    has_part(put->db, other, &key))
			return false;
	if (!claim(put->db, NO_HOST,
		   (struct identity){ key.profile * PERIOD_COUNT + period,
				      key.start_ns / period_ns(period) }))
		return false;
	add_share(put, arrival, arrival->summary);
	return true;
}

int db_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err)
{
	struct put put = { .db = db_of(store), .now_ns = now_ns };

	VECTOR_RESERVE(&put.shares, count);
	db_begin(put.db, DB_WRITE);
	for (struct arrival *arrival = batch; arrival < batch + count && !put.db->failure; arrival++)
		arrival->is_new =
			*arrival->summary->host ? put_of_host(&put, arrival) : put_of_group(&put, arrival);
	write_shares(&put);
	for (size_t i = 0; i < put.fresh_ns.count; i++) {
		const struct touch_key *key = keymap_key(&put.touches, i);

		part_touch_batch(put.db, level_of_number(key->level), key->batch_ns, put.fresh_ns.items[i],
				 now_ns);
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
