/* hosts.c: the table of hosts, each with its status and its whole timeline. */
#include "aggregator/store/sqlite/hosts.h"

#include <stdlib.h>

enum { FLAG_LIVE = 1, FLAG_STOPPED = 2, FLAG_FORGOTTEN = 4 };

#define HOST_COLUMNS                                                                                        \
	"id, name, profile, flags, last_seen_ns, data_until_ns, quantum_ns, lost_events, version, key_id, " \
	"skew_ns, cpu_percent, resident_bytes, spooled_bytes, dropped_quanta, cloned_ns, spans"

/* Of a fixed size, so that SQLite rewrites only the page on which the last one has grown. */
struct stored_span {
	uint64_t since_ns, until_ns, quantum_ns, fresh_ns;
	uint32_t profile;
	uint8_t origin, rolled_up;
} __attribute__((packed));

static struct stored_span store_span_of(const struct span *span)
{
	return (struct stored_span){
		htole64(span->since_ns), htole64(span->until_ns),    htole64(span->quantum_ns),
		htole64(span->fresh_ns), htole32(span->profile->id), span->origin,
		span->rolled_up
	};
}

static struct span load_span(struct db *db, const struct stored_span *stored)
{
	if (!stored->quantum_ns || stored->origin >= ORIGIN_COUNT)
		db_damaged(db, "a host's timeline");
	return (struct span){ le64toh(stored->since_ns),
			      le64toh(stored->until_ns),
			      le64toh(stored->quantum_ns) ?: 1,
			      le64toh(stored->fresh_ns),
			      db_profile(db, le32toh(stored->profile)),
			      stored->origin % ORIGIN_COUNT,
			      stored->rolled_up };
}

/* The spans that overlap the window, the one that reaches furthest before it, and the first after it. */
static struct timeline load_timeline(struct db *db, sqlite3_stmt *row, int column, uint64_t since_ns,
				     uint64_t until_ns, struct arena *arena)
{
	const struct stored_span *stored = sqlite3_column_blob(row, column), *before = NULL;
	size_t count = sqlite3_column_bytes(row, column) / sizeof(*stored), wanted = 1;
	struct timeline timeline = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (le64toh(stored[i].until_ns) >= since_ns)
			wanted++;
		else if (!before || le64toh(stored[i].until_ns) >= le64toh(before->until_ns))
			before = &stored[i];
		if (le64toh(stored[i].since_ns) >= until_ns)
			count = i + 1;
	}
	timeline.spans = arena_alloc(arena, wanted * sizeof(struct span));
	for (size_t i = 0; i < count; i++)
		if (le64toh(stored[i].until_ns) >= since_ns || &stored[i] == before)
			timeline.spans[timeline.count++] = load_span(db, &stored[i]);
	return timeline;
}

/* Returns its timeline. */
static struct timeline load_host(struct db *db, sqlite3_stmt *row, struct host *host, struct arena *arena)
{
	const struct profile *profile = db_integer(row, 2) ? db_profile(db, db_integer(row, 2)) : NULL;

	*host = (struct host){
		.name = db_copy(row, 1, NULL, arena),
		.group = profile ? profile->host_group : NULL,
		.labels = profile ? profile->labels : (struct labels){ 0 },
		.live = db_integer(row, 3) & FLAG_LIVE,
		.status.stopped = db_integer(row, 3) & FLAG_STOPPED,
		.last_seen_ns = db_integer(row, 4),
		.data_until_ns = db_integer(row, 5),
		.quantum_ns = db_integer(row, 6),
		.lost_events = db_integer(row, 7),
		.status.version = db_copy(row, 8, NULL, arena),
		.status.key_id = db_copy(row, 9, NULL, arena),
		.status.skew_ns = sqlite3_column_int64(row, 10),
		.status.cpu_percent = sqlite3_column_double(row, 11),
		.status.resident_bytes = db_integer(row, 12),
		.status.spooled_bytes = db_integer(row, 13),
		.status.dropped_quanta = db_integer(row, 14),
		.status.cloned_ns = db_integer(row, 15),
	};
	return load_timeline(db, row, 16, 0, UINT64_MAX, arena);
}

static bool find_row(struct db *db, const char *name, struct host_row *row, struct arena *arena)
{
	sqlite3_stmt *found = db_query(db, "SELECT " HOST_COLUMNS " FROM hosts WHERE name = ?", TEXT(name));
	struct timeline timeline;

	*row = (struct host_row){ .host.name = name, .first_ns = UINT64_MAX };
	if (!db_row(db, found))
		return false;
	row->id = db_integer(found, 0);
	row->profile = db_integer(found, 2);
	row->forgotten = db_integer(found, 3) & FLAG_FORGOTTEN;
	timeline = load_host(db, found, &row->host, arena);
	sqlite3_reset(found);
	host_row_add_spans(row, &timeline);
	return true;
}

void host_row_load(struct db *db, const char *name, struct host_row *row, struct arena *arena)
{
	if (find_row(db, name, row, arena))
		return;
	db_run(db, "INSERT INTO hosts (name) VALUES (?)", TEXT(name));
	row->id = sqlite3_last_insert_rowid(db->sqlite);
}

void host_row_add_spans(struct host_row *row, const struct timeline *added)
{
	struct span head = { 0 };
	uint64_t first_ns = UINT64_MAX;

	for (const struct span *span = added->spans; span < added->spans + added->count; span++) {
		struct span *last = row->spans.count ? &row->spans.items[row->spans.count - 1] : NULL;

		if (span->since_ns == span->until_ns) {
			head = *span;
			continue;
		}
		first_ns = MIN(first_ns, span->since_ns);
		row->has_rollups |= span->rolled_up;
		if (last && last->until_ns == span->since_ns && span_is_like(last, span)) {
			last->until_ns = span->until_ns;
			last->fresh_ns = MIN(last->fresh_ns, span->fresh_ns);
		} else {
			*VECTOR_PUSH(&row->spans) = *span;
		}
	}
	if (first_ns <= row->first_ns) {
		row->first_ns = first_ns;
		row->head = head;
	}
}

void host_row_save(struct db *db, struct host_row *row, struct arena *arena)
{
	const struct host *host = &row->host;
	const struct agent_status *status = &host->status;
	struct stored_span *stored;
	struct timeline timeline;

	if (row->head.profile)
		*VECTOR_PUSH(&row->spans) = row->head;
	timeline = (struct timeline){ host->name, row->spans.items, row->spans.count };
	timeline_normalize(&timeline);
	stored = arena_alloc(arena, timeline.count * sizeof(*stored));
	for (size_t i = 0; i < timeline.count; i++)
		stored[i] = store_span_of(&timeline.spans[i]);
	if (row->changed)
		db_run(db,
		       "UPDATE hosts SET profile = ?, flags = ?, last_seen_ns = ?, data_until_ns = ?, "
		       "quantum_ns = ?,"
		       " lost_events = ?, version = ?, key_id = ?, skew_ns = ?, cpu_percent = ?, "
		       "resident_bytes = ?,"
		       " spooled_bytes = ?, dropped_quanta = ?, cloned_ns = ?, spans = ? WHERE id = ?",
		       INTEGER(row->profile),
		       INTEGER(host->live * FLAG_LIVE | status->stopped * FLAG_STOPPED |
			       row->forgotten * FLAG_FORGOTTEN),
		       INTEGER(host->last_seen_ns), INTEGER(host->data_until_ns), INTEGER(host->quantum_ns),
		       INTEGER(host->lost_events), TEXT(status->version), TEXT(status->key_id),
		       INTEGER(status->skew_ns), REAL(status->cpu_percent), INTEGER(status->resident_bytes),
		       INTEGER(status->spooled_bytes), INTEGER(status->dropped_quanta),
		       INTEGER(status->cloned_ns), BLOB(stored, timeline.count * sizeof(*stored)),
		       INTEGER(row->id));
	free(row->spans.items);
}

int db_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count, struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct host) found = { 0 };
	sqlite3_stmt *rows;

	db_begin(db, DB_READ);
	rows = db_query(db,
			"SELECT " HOST_COLUMNS " FROM hosts WHERE profile AND NOT flags & ? ORDER BY name",
			INTEGER(FLAG_FORGOTTEN));
	while (db_row(db, rows)) {
		struct host *host = VECTOR_PUSH(&found);
		struct timeline timeline = load_host(db, rows, host, arena);

		host->missing_quanta = timeline_missing_quanta(&timeline, host->last_seen_ns);
		host->group = arena_strdup(arena, host->group);
		host->labels = labels_copy(&host->labels, arena);
	}
	*hosts = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	return db_end(db, err);
}

int db_forget_host(struct store *store, const char *name, struct error *err)
{
	struct db *db = db_of(store);
	struct arena arena = { 0 };
	struct host_row row;
	bool known;
	int ret;

	db_begin(db, DB_WRITE);
	known = find_row(db, name, &row, &arena) && !row.forgotten;
	for (size_t i = 0; i < row.spans.count; i++)
		if (row.spans.items[i].until_ns >= row.host.data_until_ns)
			row.spans.items[i].origin = ORIGIN_ENDED;
	row.forgotten = true;
	row.host.live = false;
	row.changed = known;
	host_row_save(db, &row, &arena);
	arena_release(&arena);
	ret = db_end(db, err);
	if (ret >= 0 && !known)
		return error_set(err, -ENOENT, "no host is called %s; `kvmstat-agg hosts` lists them", name);
	return ret;
}

static int by_host(const void *a, const void *b)
{
	return strcmp(((const struct timeline *)a)->host, ((const struct timeline *)b)->host);
}

int db_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
		 struct timeline **timelines, size_t *count, struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct timeline) found = { 0 };
	sqlite3_stmt *rows = db_query(db, "SELECT name, spans FROM hosts");

	while (db_row(db, rows)) {
		struct timeline *timeline = VECTOR_PUSH(&found);

		*timeline = load_timeline(db, rows, 1, since_ns, until_ns, arena);
		timeline->host = db_copy(rows, 0, NULL, arena);
	}
	if (found.count)
		qsort(found.items, found.count, sizeof(*found.items), by_host);
	*timelines = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	return db_take_failure(db, err);
}
