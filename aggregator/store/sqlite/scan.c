/* scan.c: finds the parts that a scan selects, at its level and among those still pending below it. */
#include <stdlib.h>

#include "aggregator/store/sqlite/digests.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/read_ahead.h"

/* With no more than one bucket of hosts in this many selected, seeking each beats reading the whole index. */
#define SEEK_RATIO 2
/* Parts are read this many at a time, in much the order in which they lie in the file. */
#define PARTS_AT_ONCE 65536
/* A host's parts share a roster until its VMs change, so a scan meets about one for each host at a time. */
#define MAX_RULED_OUT 65536

struct walk {
	struct db *db;
	const struct scan *scan;
	struct error *err;
	int ret;
	VECTOR(uint32_t) buckets; /* those that hold the selected hosts, if `seeks` */
	bool seeks;
	VECTOR(bool) is_refused; /* by a host's id, if hosts are selected by name */
	VECTOR(struct part) parts;
	struct keymap ruled_out; /* the ids of rosters that have no selected VM */
};

static bool goes_on(const struct walk *walk)
{
	return walk->ret >= 0 && !walk->db->failure;
}

static void choose_hosts(struct walk *walk)
{
	const struct selection *selection = walk->scan->selection;
	uint32_t end;

	if (!selection_narrows(selection, SELECT_HOSTS) || walk->scan->level.detail == DETAIL_GROUPS)
		return;
	end = db_load_host_names(walk->db);
	*VECTOR_PUSH(&walk->is_refused) = false;
	for (uint32_t id = NO_HOST + 1, last_bucket = UINT32_MAX; id < end; id++) {
		const char *name = db_host_name(walk->db, id);
		bool is_selected = name && selection_has_host_name(selection, name);

		*VECTOR_PUSH(&walk->is_refused) = name && !is_selected;
		if (is_selected && id / HOSTS_IN_BUCKET != last_bucket)
			*VECTOR_PUSH(&walk->buckets) = last_bucket = id / HOSTS_IN_BUCKET;
	}
	walk->seeks = walk->buckets.count <= end / HOSTS_IN_BUCKET / SEEK_RATIO;
}

static bool may_have_selected_vm(struct walk *walk, const struct part *part)
{
	const struct roster *roster;

	if (keymap_find(&walk->ruled_out, &part->roster, sizeof(part->roster)) != KEYMAP_NONE)
		return false;
	db_limit_rosters(walk->db);
	roster = db_roster(walk->db, part->roster, true);
	if (!roster)
		return true;
	for (size_t i = 0; i < roster->count; i++)
		if (selection_has_vm(walk->scan->selection, &roster->vms[i]))
			return true;
	if (keymap_count(&walk->ruled_out) == MAX_RULED_OUT)
		keymap_reset(&walk->ruled_out);
	keymap_add(&walk->ruled_out, &part->roster, sizeof(part->roster));
	return false;
}

/* One whose names are damaged counts as selected, so that it is noted when it cannot be read. */
static bool may_be_selected(struct walk *walk, const struct part *part)
{
	const struct scan *scan = walk->scan;
	const struct profile *profile = db_profile(walk->db, part->profile);
	const char *host = db_host_name(walk->db, part->host);

	if (profile && part->host < walk->is_refused.count && walk->is_refused.items[part->host])
		return false;
	if (profile && host && !profile_is_selected(profile, host, scan->selection))
		return false;
	return (scan->whole && scan->level.period != PERIOD_QUANTUM) ||
	       !selection_narrows(scan->selection, SELECT_VMS) || may_have_selected_vm(walk, part);
}

static int by_place(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return a->pack != b->pack ? COMPARE(a->pack, b->pack) : COMPARE(a->head_at, b->head_at);
}

/*
 * What a visitor gathers for a few hosts' VMs fits the CPU's cache, so those hosts come together, through all
 * of the time. Rollups lie in their packs by host, which keeps the reads in order too; quanta lie as they
 * arrived.
 */
static int by_few_hosts(const void *left, const void *right, void *any_shift)
{
	const struct part *a = left, *b = right;
	const unsigned shift = *(const unsigned *)any_shift;
	uint32_t of_a = a->level.period == PERIOD_QUANTUM ? UINT32_MAX : a->host >> shift;
	uint32_t of_b = b->level.period == PERIOD_QUANTUM ? UINT32_MAX : b->host >> shift;

	return COMPARE(of_a, of_b) ?: by_place(a, b);
}

static int by_host(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->host != b->host)
		return COMPARE(a->host, b->host);
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : by_place(a, b);
}

static void order_parts(struct walk *walk)
{
	const struct scan *scan = walk->scan;
	/* Four hosts where each cell may have a histogram of its own, and else 16. */
	unsigned shift = scan->needs->histograms && !scan->needs->only_totals ? 2 : 4;

	if (scan->whole || scan->level.detail != DETAIL_VMS)
		qsort(walk->parts.items, walk->parts.count, sizeof(struct part),
		      scan->whole ? by_host : by_place);
	else
		qsort_r(walk->parts.items, walk->parts.count, sizeof(struct part), by_few_hosts, &shift);
}

static void visit_parts(struct walk *walk)
{
	if (walk->parts.count && goes_on(walk)) {
		order_parts(walk);
		walk->ret = read_ahead_visit(walk->db, walk->scan, walk->parts.items, walk->parts.count,
					     walk->err);
	}
	walk->parts.count = 0;
}

/* The rows are those of `range`. Where their sum shows that some are lacking, that is noted. */
static void take_rows(struct walk *walk, sqlite3_stmt *rows, const struct tally_range *range)
{
	struct db *db = walk->db;
	int64_t sum = 0;

	for (size_t seen = 1; goes_on(walk) && db_row(db, rows); seen++) {
		struct part part;

		if (!part_of_row(rows, &part) ||
		    level_number(part.level) != range->level % PENDING_LEVEL(0) ||
		    part.start_ns < range->since_ns || part.start_ns >= range->until_ns)
			continue;
		sum += part.checksum;
		if (may_be_selected(walk, &part))
			*VECTOR_PUSH(&walk->parts) = part;
		if (walk->parts.count == PARTS_AT_ONCE && !walk->scan->whole)
			visit_parts(walk);
		else if (seen % PARTS_AT_ONCE == 0)
			walk->ret = store_check_deadline(&db->store, walk->err);
	}
	if (goes_on(walk))
		losses_check_sum(db, range, sum);
}

/* Three ways to ask one of the two tables that list parts, which differ in the name of their time. */
struct index {
	int first_level; /* in the tallies */
	const char *range, *next_time, *hosts_at_time;
};

#define INDEX(first_level, select, table, time)                                                      \
	{                                                                                            \
		first_level, select " WHERE level = ? AND " time " >= ? AND " time " < ?",           \
			"SELECT " time " FROM " table " WHERE level = ? AND " time " >= ? AND " time \
			" < ? ORDER BY 1",                                                           \
			select " WHERE level = ? AND " time " = ? AND host >= ? AND host < ?"        \
	}

static const struct index all_parts = INDEX(0, SELECT_PARTS, "parts", "start_ns"),
			  pending_parts = INDEX(PENDING_LEVEL(0), SELECT_PENDING, "pending", "batch_ns");

/* The range's first time in the index or in the tallies, since either may be damaged; or its end. */
static uint64_t next_time(struct db *db, const struct index *index, const struct tally_range *range)
{
	uint64_t listed_ns =
		db_number(db, range->until_ns, index->next_time, INTEGER(range->level - index->first_level),
			  INTEGER(range->since_ns), INTEGER(range->until_ns));
	uint64_t tallied_ns = tallies_next_time(db, range), next_ns = MIN(listed_ns, tallied_ns);

	if (next_ns >= range->since_ns)
		return next_ns;
	loss_note_unknown(db);
	return range->until_ns;
}

static void take_range(struct walk *walk, const struct index *index, const struct tally_range *range)
{
	take_rows(walk,
		  db_query(walk->db, index->range, INTEGER(range->level - index->first_level),
			   INTEGER(range->since_ns), INTEGER(range->until_ns)),
		  range);
}

static void walk_index(struct walk *walk, const struct index *index, enum period period)
{
	const struct scan *scan = walk->scan;
	int level = level_number((struct level){ scan->level.detail, period });
	struct tally_range range = { index->first_level + level, scan->since_ns, scan->until_ns,
				     ALL_BUCKETS };
	struct db *db = walk->db;

	if (!walk->seeks) {
		take_range(walk, index, &range);
		return;
	}
	for (; goes_on(walk) && (range.since_ns = next_time(db, index, &range)) < range.until_ns;
	     range.since_ns++) {
		struct tally_range one = { range.level, range.since_ns,
					   range.since_ns +
						   (index->first_level ? period_batch_ns(period) : 1) };

		for (size_t i = 0; i < walk->buckets.count; i++) {
			one.bucket = walk->buckets.items[i];
			take_rows(walk,
				  db_query(db, index->hosts_at_time, INTEGER(level), INTEGER(one.since_ns),
					   INTEGER(one.bucket * HOSTS_IN_BUCKET),
					   INTEGER((one.bucket + 1) * HOSTS_IN_BUCKET)),
				  &one);
		}
	}
}

/* Takes each period from its digest, or from its parts if it has none that is up to date. */
static void walk_digests(struct walk *walk)
{
	const struct scan *scan = walk->scan;
	struct tally_range range = { level_number(scan->level), scan->since_ns, scan->until_ns, ALL_BUCKETS };
	struct db *db = walk->db;

	for (; goes_on(walk) && (range.since_ns = next_time(db, &all_parts, &range)) < range.until_ns;
	     range.since_ns++) {
		const struct tally_range one = { range.level, range.since_ns, range.since_ns + 1,
						 ALL_BUCKETS };

		walk->ret = store_check_deadline(&db->store, walk->err)
				    ?: digests_visit(db, scan, one.since_ns, walk->err);
		if (!walk->ret)
			take_range(walk, &all_parts, &one);
	}
}

int db_scan(struct store *store, const struct scan *scan, struct error *err)
{
	struct walk walk = { .db = db_of(store), .scan = scan, .err = err };

	losses_note_listed(walk.db, level_number(scan->level), scan->since_ns, scan->until_ns);
	choose_hosts(&walk);
	if (digests_can_answer(walk.db, scan))
		walk_digests(&walk);
	else
		walk_index(&walk, &all_parts, scan->level.period);
	for (enum period finer = 0; finer < scan->level.period; finer++)
		walk_index(&walk, &pending_parts, finer);
	visit_parts(&walk);
	free(walk.buckets.items);
	free(walk.is_refused.items);
	free(walk.parts.items);
	keymap_release(&walk.ruled_out);
	return db_take_failure(walk.db, err) ?: MIN(walk.ret, 0);
}

/* Widens the span to the parts of the level's first or last period. */
static void span_edge(struct db *db, const char *sql, int level, uint64_t *since_ns, uint64_t *until_ns)
{
	sqlite3_stmt *rows = db_query(db, sql, INTEGER(level));
	struct summary summary;

	while (db_row(db, rows)) {
		struct part part;

		if (part_of_row(rows, &part) && part_read(db, &part, NULL, &summary)) {
			*since_ns = MIN(*since_ns, summary.start_ns);
			*until_ns = MAX(*until_ns, summary.start_ns + summary.length_ns);
		}
	}
}

#define AT_EDGE(edge)                                                 \
	SELECT_PARTS " WHERE level = ?1 AND start_ns = (SELECT " edge \
		     "(start_ns) FROM parts WHERE level = ?1)"

int db_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err)
{
	struct db *db = db_of(store);

	*since_ns = UINT64_MAX;
	*until_ns = 0;
	db_begin(db, DB_READ);
	for (enum period period = 0; period < PERIOD_COUNT; period++) {
		int level = level_number((struct level){ DETAIL_GROUPS, period });

		span_edge(db, AT_EDGE("min"), level, since_ns, until_ns);
		span_edge(db, AT_EDGE("max"), level, since_ns, until_ns);
	}
	*since_ns = MIN(*since_ns, *until_ns);
	return db_end(db, err);
}
