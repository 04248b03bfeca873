/* scan.c: finds the parts that a scan selects, at its level and among those still pending below it. */
#include <stdlib.h>

#include "aggregator/store/sqlite/db.h"

/* With no more than one host in this many selected, seeking each beats reading the whole index. */
#define SEEK_RATIO 8
/* Parts are read this many at a time, in the order in which they lie in the file. */
#define READ_AHEAD 65536

struct walk {
	struct db *db;
	const struct scan *scan;
	struct error *err;
	int ret;
	VECTOR(uint32_t) hosts; /* those to seek, if `seeks` */
	bool seeks;
	VECTOR(struct part) parts;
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
	for (uint32_t id = NO_HOST + 1; id < end; id++)
		if (selection_has_host_name(selection, db_host_name(walk->db, id)))
			*VECTOR_PUSH(&walk->hosts) = id;
	walk->seeks = walk->hosts.count <= end / SEEK_RATIO;
}

static bool has_selected_vm(struct walk *walk, const struct part *part)
{
	const struct roster *roster = db_roster(walk->db, part->roster);

	for (size_t i = 0; i < roster->count; i++)
		if (selection_has_vm(walk->scan->selection, &roster->vms[i]))
			return true;
	return false;
}

static bool is_selected(struct walk *walk, const struct part *part)
{
	const struct scan *scan = walk->scan;
	const struct profile *profile = db_profile(walk->db, part->profile);

	if (!selection_has_host(scan->selection, profile->host_group, db_host_name(walk->db, part->host),
				&profile->labels))
		return false;
	return scan->whole || !selection_narrows(scan->selection, SELECT_VMS) || has_selected_vm(walk, part);
}

static int by_place(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return a->pack != b->pack ? COMPARE(a->pack, b->pack) : COMPARE(a->head_at, b->head_at);
}

static int by_host(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->host != b->host)
		return COMPARE(a->host, b->host);
	return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns) : by_place(a, b);
}

static void visit_parts(struct walk *walk)
{
	const struct scan *scan = walk->scan;
	struct summary summary;

	if (walk->parts.count)
		qsort(walk->parts.items, walk->parts.count, sizeof(struct part),
		      scan->whole ? by_host : by_place);
	for (size_t i = 0; i < walk->parts.count && goes_on(walk); i++) {
		if (i % 64 == 0)
			walk->ret = store_check_deadline(&walk->db->store, walk->err);
		if (goes_on(walk) && part_read(walk->db, &walk->parts.items[i], scan, &summary))
			walk->ret = scan->visit(scan->context, &summary, walk->err);
	}
	walk->parts.count = 0;
}

static void take_rows(struct walk *walk, sqlite3_stmt *rows)
{
	for (size_t seen = 1; goes_on(walk) && db_row(walk->db, rows); seen++) {
		struct part part = part_of_row(rows);

		if (is_selected(walk, &part))
			*VECTOR_PUSH(&walk->parts) = part;
		if (walk->parts.count == READ_AHEAD && !walk->scan->whole)
			visit_parts(walk);
		else if (seen % READ_AHEAD == 0)
			walk->ret = store_check_deadline(&walk->db->store, walk->err);
	}
}

/* Three ways to ask one of the two tables that list parts, which differ in the name of their time. */
struct index {
	const char *range, *next_time, *host_at_time;
};

#define INDEX(table, time)                                                                                   \
	{                                                                                                    \
		"SELECT " PART_COLUMNS " FROM " table " WHERE level = ? AND " time " >= ? AND " time " < ?", \
			"SELECT " time " FROM " table " WHERE level = ? AND " time " >= ? AND " time         \
			" < ? ORDER BY 1",                                                                   \
			"SELECT " PART_COLUMNS " FROM " table " WHERE level = ? AND " time                   \
			" = ? AND host = ?"                                                                  \
	}

static const struct index all_parts = INDEX("parts", "start_ns"),
			  pending_parts = INDEX("pending", "batch_ns");

static void walk_index(struct walk *walk, const struct index *index, enum period period)
{
	const struct scan *scan = walk->scan;
	int level = level_number((struct level){ scan->level.detail, period });
	struct db *db = walk->db;

	if (!walk->seeks) {
		take_rows(walk, db_query(db, index->range, INTEGER(level), INTEGER(scan->since_ns),
					 INTEGER(scan->until_ns)));
		return;
	}
	for (int64_t time_ns = scan->since_ns; goes_on(walk); time_ns++) {
		time_ns = db_number(db, -1, index->next_time, INTEGER(level), INTEGER(time_ns),
				    INTEGER(scan->until_ns));
		if (time_ns < 0)
			return;
		for (size_t i = 0; i < walk->hosts.count; i++)
			take_rows(walk, db_query(db, index->host_at_time, INTEGER(level), INTEGER(time_ns),
						 INTEGER(walk->hosts.items[i])));
	}
}

int db_scan(struct store *store, const struct scan *scan, struct error *err)
{
	struct walk walk = { .db = db_of(store), .scan = scan, .err = err };

	choose_hosts(&walk);
	walk_index(&walk, &all_parts, scan->level.period);
	for (enum period finer = 0; finer < scan->level.period; finer++)
		walk_index(&walk, &pending_parts, finer);
	visit_parts(&walk);
	free(walk.hosts.items);
	free(walk.parts.items);
	return db_take_failure(walk.db, err) ?: MIN(walk.ret, 0);
}

/* Widens the span to the parts of the level's first or last period. */
static void span_edge(struct db *db, const char *sql, int level, uint64_t *since_ns, uint64_t *until_ns)
{
	sqlite3_stmt *rows = db_query(db, sql, INTEGER(level));
	struct summary summary;

	while (db_row(db, rows)) {
		struct part part = part_of_row(rows);

		if (part_read(db, &part, NULL, &summary)) {
			*since_ns = MIN(*since_ns, summary.start_ns);
			*until_ns = MAX(*until_ns, summary.start_ns + summary.length_ns);
		}
	}
}

#define AT_EDGE(edge)                                                                      \
	"SELECT " PART_COLUMNS " FROM parts WHERE level = ?1 AND start_ns = (SELECT " edge \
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
