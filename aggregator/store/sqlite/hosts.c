/*
 * hosts.c: the table of hosts. A row is a host_record: its name, its timeline, and its status with the
 * identities that it has delivered. Each of the three has a checksum.
 */
#include "aggregator/store/sqlite/hosts.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/history.h"
#include "aggregator/store/sqlite/losses.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/schema.h"

enum { FLAG_LIVE = 1, FLAG_STOPPED = 2, FLAG_RETIRED = 4, FLAG_HAS_OLD_SEEN = 8 };
/* The bits of `flags` from this one up are the host's lossy_ns, in seconds. */
#define LOSSY_SHIFT 16

/* What a span takes in a query's memory, if it has a profile of its own. */
#define SPAN_MEMORY_BYTES 256

#define SELECT_HOSTS_ROWS "SELECT " HOST_STATUS_COLUMNS ", status_checksum, spans, spans_checksum FROM hosts"
enum { AT_ID, AT_PROFILE, AT_FLAGS, AT_SEEN = 15, AT_STATUS_CHECKSUM, AT_SPANS };

struct stored_range {
	uint64_t run, first_sequence, last_sequence, since_ns, until_ns;
} __attribute__((packed));

/* From the spans in `column`, with their checksum after them. Returns false if they are damaged. */
static bool read_spans(struct db *db, sqlite3_stmt *row, int column, int64_t id, struct bytes *spans)
{
	*spans = db_bytes(row, column);
	if (db->version == 1 ||
	    checksum_of(INTEGER(id), BLOB(spans->data, spans->size)) == sqlite3_column_int64(row, column + 1))
		return true;
	spans->size = 0;
	return false;
}

static void set_profile(struct host_record *record, const struct profile *profile)
{
	record->profile = profile;
	record->host.group = profile ? profile->host_group : NULL;
	record->host.labels = profile ? profile->labels : (struct labels){ 0 };
}

/* Returns false if it is damaged. */
static bool load_status(struct db *db, sqlite3_stmt *row, struct host_record *record, struct arena *arena)
{
	const struct stored_range *seen;

	if (!db_is_sound(db, row, AT_STATUS_CHECKSUM))
		return false;
	record->host = (struct host){
		.name = record->host.name,
		.live = db_integer(row, AT_FLAGS) & FLAG_LIVE,
		.status.stopped = db_integer(row, AT_FLAGS) & FLAG_STOPPED,
		.retired = db_integer(row, AT_FLAGS) & FLAG_RETIRED,
		.lossy_ns = (db_integer(row, AT_FLAGS) >> LOSSY_SHIFT) * NS_PER_S,
		.last_seen_ns = db_integer(row, 3),
		.data_until_ns = db_integer(row, 4),
		.quantum_ns = db_integer(row, 5),
		.lost_events = db_integer(row, 6),
		.status.version = db_copy(row, 7, NULL, arena),
		.status.key_id = db_copy(row, 8, NULL, arena),
		.status.skew_ns = sqlite3_column_int64(row, 9),
		.status.cpu_percent = sqlite3_column_double(row, 10),
		.status.resident_bytes = db_integer(row, 11),
		.status.spooled_bytes = db_integer(row, 12),
		.status.dropped_quanta = db_integer(row, 13),
		.status.cloned_ns = db_integer(row, 14),
	};
	set_profile(record, db_integer(row, AT_PROFILE) ? db_profile(db, db_integer(row, AT_PROFILE)) : NULL);
	seen = sqlite3_column_blob(row, AT_SEEN);
	for (size_t i = 0; i < sqlite3_column_bytes(row, AT_SEEN) / sizeof(*seen); i++)
		host_record_add_seen(record, (struct identity_range){
						     le64toh(seen[i].run), le64toh(seen[i].first_sequence),
						     le64toh(seen[i].last_sequence),
						     le64toh(seen[i].since_ns), le64toh(seen[i].until_ns) });
	return true;
}

/* Its identities are lost too, so from now on its old quanta are known by their time, as a rollup's are. */
static void infer_status(struct host_record *record)
{
	record->host.status = (struct agent_status){ "", "" };
	for (struct span *span = record->spans.items; span != END_OF(&record->spans); span++) {
		record->has_rollups |= span->rolled_up = span->since_ns < span->until_ns;
		if (span->until_ns < record->host.data_until_ns)
			continue;
		set_profile(record, span->profile);
		record->host.last_seen_ns = record->host.data_until_ns = span->until_ns;
		record->host.quantum_ns = span->quantum_ns;
		record->host.live = origin_is_agent(span->origin);
		record->host.retired = span->origin == ORIGIN_RETIRED;
		record->host.status.stopped = record->host.live && span->origin != ORIGIN_AGENT;
	}
}

/* It is `changed` if damage has been mended. Returns false if that cost it some of its timeline. */
static bool load_record(struct db *db, sqlite3_stmt *row, struct host_record *record, struct arena *arena)
{
	struct timeline timeline;
	struct bytes spans;
	bool is_whole = read_spans(db, row, AT_SPANS, sqlite3_column_int64(row, AT_ID), &spans);

	is_whole &= spans_decode(db, spans, (struct range){ 0, UINT64_MAX }, &timeline, arena);
	for (size_t i = 0; i < timeline.count; i++)
		host_record_add_span(record, &timeline.spans[i]);
	record->changed = !load_status(db, row, record, arena);
	if (record->changed)
		infer_status(record);
	record->changed |= !is_whole;
	return is_whole;
}

bool host_row_find(struct db *db, const char *name, struct host_row *row, struct arena *arena)
{
	sqlite3_stmt *found;

	*row = (struct host_row){ db_host_id(db, name), .record.host.name = name };
	if (*name && row->id == NO_HOST)
		return false;
	found = db_query(db, SELECT_HOSTS_ROWS " WHERE id = ?", INTEGER(row->id));
	if (!db_row(db, found)) {
		if (*name)
			db_damaged(db, "the list of hosts");
		return false;
	}
	if (!load_record(db, found, &row->record, arena) && *name)
		loss_list_past(db, row->id);
	row->has_old_seen = row->record.changed || db_integer(found, AT_FLAGS) & FLAG_HAS_OLD_SEEN;
	sqlite3_reset(found);
	return true;
}

void host_row_load(struct db *db, const char *name, struct host_row *row, struct arena *arena)
{
	if (host_row_find(db, name, row, arena))
		return;
	row->id = *name ? db_load_host_names(db) : NO_HOST;
	row->record.changed = true;
	db_run(db, "INSERT INTO hosts (id, name, checksum) VALUES (?, ?, ?)", INTEGER(row->id), TEXT(name),
	       CHECKSUM);
}

void host_row_prepare(struct db *db, struct host_row *row, const struct arrival *arrival, struct arena *arena)
{
	if (row->id != NO_HOST && !history_restore_spans(db, row->id, &row->record, arrival, arena))
		loss_list_past(db, row->id);
	if (row->has_old_seen)
		history_restore_seen(db, row->id, &row->record, arrival);
}

/* Leaves the record with only what its row is to hold. */
static void shorten(struct db *db, struct host_row *row, struct arena *arena)
{
	struct host_record *record = &row->record;
	struct timeline timeline = { record->host.name, record->spans.items, record->spans.count };

	timeline_normalize(&timeline);
	record->spans.count = timeline.count;
	history_take_spans(db, row->id, record, arena);
	row->has_old_seen |= history_take_seen(db, row->id, record);
}

static struct bytes store_seen(const struct host_record *record, struct arena *arena)
{
	struct stored_range *stored = arena_alloc(arena, record->seen.count * sizeof(*stored));

	for (size_t i = 0; i < record->seen.count; i++) {
		const struct identity_range *range = &record->seen.items[i];

		stored[i] = (struct stored_range){ htole64(range->run), htole64(range->first_sequence),
						   htole64(range->last_sequence), htole64(range->since_ns),
						   htole64(range->until_ns) };
	}
	return (struct bytes){ (const uint8_t *)stored, record->seen.count * sizeof(*stored) };
}

static void write_row(struct db *db, struct host_row *row, struct arena *arena)
{
	const struct host_record *record = &row->record;
	const struct host *host = &record->host;
	const struct agent_status *status = &host->status;
	const struct bytes spans = spans_encode(record->spans.items, record->spans.count, arena);
	const struct bytes seen = store_seen(record, arena);

	db_run(db,
	       "UPDATE hosts SET profile = ?2, flags = ?, last_seen_ns = ?, data_until_ns = ?,"
	       " quantum_ns = ?, lost_events = ?, version = ?, key_id = ?, skew_ns = ?, cpu_percent = ?,"
	       " resident_bytes = ?, spooled_bytes = ?, dropped_quanta = ?, cloned_ns = ?, seen = ?,"
	       " status_checksum = ?, spans = ?, spans_checksum = ? WHERE id = ?1",
	       INTEGER(row->id), INTEGER(record->profile ? record->profile->id : 0),
	       INTEGER(host->live * FLAG_LIVE | status->stopped * FLAG_STOPPED |
		       host->retired * FLAG_RETIRED | row->has_old_seen * FLAG_HAS_OLD_SEEN |
		       host->lossy_ns / NS_PER_S << LOSSY_SHIFT),
	       INTEGER(host->last_seen_ns), INTEGER(host->data_until_ns), INTEGER(host->quantum_ns),
	       INTEGER(host->lost_events), TEXT(status->version), TEXT(status->key_id),
	       INTEGER(status->skew_ns), REAL(status->cpu_percent), INTEGER(status->resident_bytes),
	       INTEGER(status->spooled_bytes), INTEGER(status->dropped_quanta), INTEGER(status->cloned_ns),
	       BLOB(seen.data, seen.size), CHECKSUM, BLOB(spans.data, spans.size),
	       INTEGER(checksum_of(INTEGER(row->id), BLOB(spans.data, spans.size))));
}

void host_row_save(struct db *db, struct host_row *row, struct arena *arena)
{
	if (row->record.changed) {
		shorten(db, row, arena);
		write_row(db, row, arena);
	}
	host_record_release(&row->record);
}

void db_mend_hosts(struct db *db)
{
	struct arena arena = { 0 };
	struct host_row row;

	for (uint32_t id = 0, end = db_load_host_names(db); id < end; id++, arena_reset(&arena)) {
		if (!db_host_name(db, id))
			continue;
		host_row_find(db, db_host_name(db, id), &row, &arena);
		host_row_save(db, &row, &arena);
	}
	arena_release(&arena);
}

void db_move_seen_to_hosts(struct db *db)
{
	struct arena arena = { 0 };

	for (int64_t id = NO_HOST;
	     (id = db_number(db, 0, "SELECT min(id) FROM hosts WHERE id > ?", INTEGER(id)));) {
		sqlite3_stmt *rows = db_query(db,
					      "SELECT run, first, last, data_until_ns FROM seen JOIN hosts "
					      "ON id = host WHERE host = ?",
					      INTEGER(id));
		struct host_record record = { 0 };
		struct bytes seen;

		while (db_row(db, rows)) {
			struct identity_range range = { db_integer(rows, 0), db_integer(rows, 1),
							db_integer(rows, 2), 0, db_integer(rows, 3) };

			/* Their order was signed, so a range may pass from 2^64 - 1 to 0. */
			if (range.first_sequence > range.last_sequence) {
				host_record_add_seen(
					&record, (struct identity_range){ range.run, range.first_sequence,
									  UINT64_MAX, 0, range.until_ns });
				range.first_sequence = 0;
			}
			host_record_add_seen(&record, range);
		}
		seen = store_seen(&record, &arena);
		db_run(db, "UPDATE hosts SET seen = ?, spans = coalesce(spans, x'') WHERE id = ?",
		       BLOB(seen.data, seen.size), INTEGER(id));
		host_record_release(&record);
		arena_reset(&arena);
	}
	arena_release(&arena);
}

bool db_host_reported(struct db *db, uint32_t id, uint64_t since_ns, uint64_t until_ns)
{
	sqlite3_stmt *row = db_query(db, "SELECT spans, spans_checksum FROM hosts WHERE id = ?", INTEGER(id));
	const struct range window = { since_ns, until_ns };
	struct arena arena = { 0 };
	struct bytes spans = { 0 };
	struct timeline timeline;
	bool reported = false;

	if (db_row(db, row))
		read_spans(db, row, 0, id, &spans);
	history_prepend_spans(db, id, window, &spans, &arena);
	spans_decode(db, spans, window, &timeline, &arena);
	sqlite3_reset(row);
	for (size_t i = 0; i < timeline.count; i++) {
		struct span part = span_clip(timeline.spans[i], since_ns, until_ns);

		reported |= part.since_ns < part.until_ns;
	}
	arena_release(&arena);
	return reported;
}

static void note_damaged_record(struct db *db, int64_t id)
{
	loss_note(db, &(struct loss){ 0, END_OF_TIME_NS, id });
	store_monitor_request_repair(db->store.monitor);
}

int db_hosts(struct store *store, bool with_retired, struct arena *arena, struct host **hosts, size_t *count,
	     struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct host) found = { 0 };
	struct arena scratch = { 0 };
	int64_t next_old = 0;

	db_begin(db, DB_READ);
	for (sqlite3_stmt *rows = db_query(db, SELECT_HOSTS_ROWS); db_row(db, rows); arena_reset(&scratch)) {
		struct host_record record = { .host.name = db_host_name(db, db_integer(rows, AT_ID)) };
		struct host *host = &record.host;

		load_record(db, rows, &record, &scratch);
		if (record.changed)
			note_damaged_record(db, sqlite3_column_int64(rows, AT_ID));
		if (host->name && record.profile && (with_retired || !host->retired)) {
			host->missing_quanta = timeline_missing_quanta(
				&(struct timeline){ host->name, record.spans.items, record.spans.count },
				host->last_seen_ns);
			if (history_has_spans(db, sqlite3_column_int64(rows, AT_ID), &next_old))
				host->missing_quanta += history_missing_quanta(db, db_integer(rows, AT_ID));
			*VECTOR_PUSH(&found) = host_copy(host, arena);
		}
		host_record_release(&record);
	}
	arena_release(&scratch);
	*hosts = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	qsort(*hosts, *count, sizeof(**hosts), host_by_name);
	return db_end(db, err);
}

int db_forget_hosts(struct store *store, const struct strings *names, struct error *err)
{
	struct db *db = db_of(store);
	struct arena arena = { 0 };
	struct host_row row;

	db_begin(db, DB_WRITE);
	for (size_t i = 0; i < names->count; i++, arena_reset(&arena)) {
		host_row_find(db, names->items[i], &row, &arena);
		host_record_forget(&row.record);
		host_row_save(db, &row, &arena);
	}
	arena_release(&arena);
	return db_end(db, err);
}

/* Only a host with old spans can have enough of them to matter. */
static bool claim_spans(struct db *db, struct bytes spans)
{
	size_t count = spans.size / sizeof(struct stored_span);

	db->failure = db->failure ?: store_claim(&db->store, (int64_t)(count * SPAN_MEMORY_BYTES), &db->why);
	return !db->failure;
}

int db_timelines(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
		 struct timeline **timelines, size_t *count, struct error *err)
{
	struct db *db = db_of(store);
	VECTOR(struct timeline) found = { 0 };
	sqlite3_stmt *rows = db_query(db, "SELECT id, name, checksum, spans, spans_checksum FROM hosts");
	const struct range window = { since_ns, until_ns };
	int64_t sum = 0, next_old = 0;
	struct stored_name name;

	while (db_row(db, rows)) {
		struct timeline timeline;
		struct bytes spans;
		bool is_whole;

		if (!db_read_name(db, "hosts", rows, &name, arena))
			continue;
		sum += name.checksum;
		if (name.id == NO_HOST)
			continue;
		is_whole = read_spans(db, rows, 3, name.id, &spans);
		if (history_has_spans(db, name.id, &next_old)) {
			is_whole &= history_prepend_spans(db, name.id, window, &spans, arena);
			if (!claim_spans(db, spans))
				break;
		}
		if (!spans_decode(db, spans, window, &timeline, arena) || !is_whole)
			note_damaged_record(db, name.id);
		timeline.host = (const char *)name.text.data;
		*VECTOR_PUSH(&found) = timeline;
	}
	if (!db_is_total(db, "hosts", sum) ||
	    !db_is_total(db, "old_spans",
			 db_number(db, 0, "SELECT sum(coalesce(" OLD_SPAN_TERM("") ", 1)) FROM old_spans")))
		loss_note_unknown(db);
	*timelines = VECTOR_TO_ARENA(&found, arena);
	*count = found.count;
	qsort(*timelines, *count, sizeof(**timelines), timeline_by_host);
	return db_take_failure(db, err);
}
