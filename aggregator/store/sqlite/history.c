/* history.c: moves spans and identities between a host's record and the tables of old ones. */
#include "aggregator/store/sqlite/history.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/schema.h"

/* A record keeps at least this many of each, and gives up the rest once it has twice as many. */
#define KEPT_COUNT ((size_t)32)

#define SELECT_STRETCHES "SELECT " OLD_SPAN_COLUMNS ", checksum FROM old_spans"
enum { AT_SINCE = 1, AT_UNTIL, AT_SPANS = 4, AT_STRETCH_CHECKSUM };

/* SQLite compares signed numbers, so sequences are stored with their top bit flipped. It undoes itself. */
static uint64_t flip(uint64_t sequence)
{
	return sequence ^ UINT64_C(1) << 63;
}

static uint64_t earliest_time_ns(const struct arrival *arrival)
{
	uint64_t time_ns = arrival->summary->start_ns;

	for (size_t i = 0; arrival->provenance && i < arrival->provenance->cover_count; i++)
		time_ns = MIN(time_ns, arrival->provenance->covers[i].since_ns);
	return time_ns;
}

bool history_restore_spans(struct db *db, uint32_t host, struct host_record *record,
			   const struct arrival *arrival, struct arena *arena)
{
	uint64_t since_ns = earliest_time_ns(arrival);
	struct bytes spans = { 0 };
	struct timeline old;
	bool is_whole;

	for (const struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		if (span->since_ns < since_ns)
			return true;
	is_whole = history_prepend_spans(db, host, (struct range){ since_ns, UINT64_MAX }, &spans, arena);
	if (is_whole && !spans.size)
		return true;
	is_whole &= spans_decode(db, spans, (struct range){ 0, UINT64_MAX }, &old, arena);
	for (size_t i = 0; i < old.count; i++)
		host_record_add_span(record, &old.spans[i]);
	db_run(db, "DELETE FROM old_spans WHERE host = ? AND until_ns >= ?", INTEGER(host),
	       INTEGER(since_ns));
	record->changed = true;
	return is_whole;
}

/* The last range of its run that starts no later tells whether it, or any before it, has been stored. */
void history_restore_seen(struct db *db, uint32_t host, struct host_record *record,
			  const struct arrival *arrival)
{
	struct identity identity = arrival_identity(arrival);
	sqlite3_stmt *row = db_query(db,
				     "SELECT " OLD_SEEN_COLUMNS ", checksum FROM old_seen"
				     " WHERE host = ? AND run = ? AND first <= ? ORDER BY first DESC",
				     INTEGER(host), INTEGER(identity.run), INTEGER(flip(identity.sequence)));
	struct identity_range range;

	if (!db_sound_row(db, row, "a host's summaries"))
		return;
	range = (struct identity_range){ identity.run, flip(db_integer(row, 2)), flip(db_integer(row, 3)),
					 db_integer(row, 4), db_integer(row, 5) };
	sqlite3_reset(row);
	db_run(db, "DELETE FROM old_seen WHERE host = ? AND run = ? AND first = ?", INTEGER(host),
	       INTEGER(range.run), INTEGER(flip(range.first_sequence)));
	host_record_add_seen(record, range);
	record->changed = true;
}

/* The span after the `count` of them ends the stretch. */
static void add_stretch(struct db *db, uint32_t host, struct span *spans, size_t count, struct arena *arena)
{
	struct bytes bytes = spans_encode(spans, count, arena);
	uint64_t missing =
		timeline_missing_quanta(&(struct timeline){ "", spans, count + 1 }, END_OF_TIME_NS);

	db_run(db, "INSERT INTO old_spans VALUES (?, ?, ?, ?, ?, ?)", INTEGER(host), INTEGER(spans->since_ns),
	       INTEGER(spans[count].since_ns), INTEGER(missing), BLOB(bytes.data, bytes.size), CHECKSUM);
}

void history_take_spans(struct db *db, uint32_t host, struct host_record *record, struct arena *arena)
{
	struct span *spans = record->spans.items;
	uint64_t reach_ns = 0;
	size_t taken = 0;

	/* The row keeps the spans of the present, even if those with a wrong date follow them. */
	for (size_t i = 0; i + KEPT_COUNT <= record->spans.count && !host_record_ends_with(record, &spans[i]);
	     i++) {
		if (i >= taken + KEPT_COUNT && reach_ns <= spans[i].since_ns &&
		    spans[i - 1].since_ns < spans[i].since_ns) {
			add_stretch(db, host, spans + taken, i - taken, arena);
			taken = i;
		}
		reach_ns = MAX(reach_ns, spans[i].until_ns);
	}
	record->spans.count -= taken;
	if (taken)
		memmove(spans, spans + taken, record->spans.count * sizeof(*spans));
}

static int by_recency(const void *a, const void *b)
{
	return COMPARE(((const struct identity_range *)b)->until_ns,
		       ((const struct identity_range *)a)->until_ns);
}

bool history_take_seen(struct db *db, uint32_t host, struct host_record *record)
{
	struct identity_range *all = record->seen.items;
	size_t count = record->seen.count;

	if (count < 2 * KEPT_COUNT)
		return false;
	qsort(all, count, sizeof(*all), by_recency);
	memset(&record->seen, 0, sizeof(record->seen));
	for (const struct identity_range *range = all; range < all + count; range++) {
		if (range < all + KEPT_COUNT)
			host_record_add_seen(record, *range);
		else
			db_run(db, "INSERT OR REPLACE INTO old_seen VALUES (?, ?, ?, ?, ?, ?, ?)",
			       INTEGER(host), INTEGER(range->run), INTEGER(flip(range->first_sequence)),
			       INTEGER(flip(range->last_sequence)), INTEGER(range->since_ns),
			       INTEGER(range->until_ns), CHECKSUM);
	}
	free(all);
	return true;
}

bool history_has_spans(struct db *db, int64_t host, int64_t *next)
{
	if (*next < host)
		*next = db_number(db, INT64_MAX, "SELECT min(host) FROM old_spans WHERE host >= ?",
				  INTEGER(host));
	return host && *next == host;
}

bool history_prepend_spans(struct db *db, uint32_t host, struct range window, struct bytes *spans,
			   struct arena *arena)
{
	sqlite3_stmt *rows =
		db_query(db, SELECT_STRETCHES " WHERE host = ? AND until_ns >= ? ORDER BY until_ns",
			 INTEGER(host), INTEGER(window.since_ns));
	VECTOR(uint8_t) all = { 0 };
	bool is_whole = true, goes_on = true;

	while (goes_on && db_row(db, rows)) {
		struct bytes stretch;

		if (!db_is_sound(db, rows, AT_STRETCH_CHECKSUM)) {
			is_whole = false;
			continue;
		}
		stretch = db_bytes(rows, AT_SPANS);
		VECTOR_RESERVE(&all, all.count + stretch.size + spans->size);
		memcpy(all.items + all.count, stretch.data, stretch.size);
		all.count += stretch.size;
		goes_on = db_integer(rows, AT_SINCE) < window.until_ns;
	}
	sqlite3_reset(rows);
	if (!all.count)
		return is_whole;
	if (spans->size)
		memcpy(all.items + all.count, spans->data, spans->size);
	all.count += spans->size;
	*spans = (struct bytes){ VECTOR_TO_ARENA(&all, arena), all.count };
	return is_whole;
}

uint64_t history_missing_quanta(struct db *db, uint32_t host)
{
	return db_number(db, 0, "SELECT total(missing) FROM old_spans WHERE host = ?", INTEGER(host));
}

/* Returns whether any stretch stays. */
static bool trim_spans(struct db *db, uint32_t host, struct lapse *lapse)
{
	sqlite3_stmt *rows = db_query(
		db, "SELECT rowid, since_ns, until_ns FROM old_spans WHERE host = ? ORDER BY until_ns",
		INTEGER(host));

	while (db_row(db, rows) && lapse_has(lapse, db_integer(rows, 1), db_integer(rows, 2)))
		lapse->span_count +=
			db_number(db, 0, "DELETE FROM old_spans WHERE rowid = ? RETURNING length(spans)",
				  INTEGER(db_integer(rows, 0))) /
			sizeof(struct stored_span);
	return sqlite3_stmt_busy(rows);
}

bool history_trim(struct db *db, uint32_t host, struct lapse *lapse)
{
	sqlite3_stmt *rows = db_query(
		db, "SELECT " OLD_SEEN_COLUMNS ", checksum FROM old_seen WHERE host = ? AND until_ns < ?",
		INTEGER(host), INTEGER(lapse->recent.since_ns));

	while (db_sound_row(db, rows, "a host's summaries"))
		if (lapse_has(lapse, db_integer(rows, 4), db_integer(rows, 5)))
			db_run(db, "DELETE FROM old_seen WHERE host = ? AND run = ? AND first = ?",
			       INTEGER(host), INTEGER(db_integer(rows, 1)), INTEGER(db_integer(rows, 2)));
	return trim_spans(db, host, lapse);
}

void history_delete(struct db *db, uint32_t host)
{
	db_run(db, "DELETE FROM old_seen WHERE host = ?", INTEGER(host));
}
