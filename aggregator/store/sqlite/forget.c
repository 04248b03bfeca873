/* forget.c: frees the spans, identities, hosts and profiles that have lapsed, in short steps. */
#include <endian.h>
#include <stdlib.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/history.h"
#include "aggregator/store/sqlite/hosts.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/schema.h"
#include "aggregator/store/sqlite/tallies.h"

static void find_kept(struct db *db, struct lapse *lapse)
{
	sqlite3_stmt *rows = db_query(db, "SELECT " BATCH_COLUMNS ", checksum FROM batches");

	while (db_sound_row(db, rows, "the list of its data"))
		lapse_keep(lapse, db_integer(rows, 1),
			   db_integer(rows, 1) + db_batch_ns((int)db_integer(rows, 0)));
}

static void trim_seen(struct host_record *record, const struct lapse *lapse)
{
	size_t kept = 0;

	for (const struct identity_range *range = record->seen.items; range != END_OF(&record->seen); range++)
		if (!lapse_has(lapse, range->since_ns, range->until_ns))
			record->seen.items[kept++] = *range;
	record->changed |= kept < record->seen.count;
	record->seen.count = kept;
}

/* The list of losses names hosts and profiles by their ids, which must not pass to others meanwhile. */
static bool has_losses(struct db *db)
{
	return db_number(db, 0, "SELECT 1 FROM losses");
}

static void trim_host(struct db *db, uint32_t id, struct lapse *lapse, struct arena *arena)
{
	const char *name = db_host_name(db, id);
	struct host_record *record;
	struct timeline timeline;
	struct host_row row;
	size_t trimmed;

	if (!name || !host_row_find(db, name, &row, arena))
		return;
	record = &row.record;
	for (struct span *span = record->spans.items; span != END_OF(&record->spans); span++)
		record->changed |= host_record_mark_stop(record, span);
	timeline = (struct timeline){ name, record->spans.items, record->spans.count };
	/* The timeline loses only its beginning while some of that is in old_spans. */
	trimmed = history_trim(db, id, lapse) ? 0 : lapse_trim(lapse, &timeline, false);
	if (trimmed && !timeline.count) {
		if (db_number(db, 0, "SELECT 1 FROM losses WHERE host = ?", INTEGER(id))) {
			host_record_release(record);
			return;
		}
		db_run(db, "DELETE FROM hosts WHERE id = ?", INTEGER(id));
		history_delete(db, id);
		lapse->host_count++;
		record->changed = false;
	} else {
		record->spans.count = timeline.count;
		record->changed |= trimmed > 0;
		trim_seen(record, lapse);
	}
	lapse->span_count += trimmed;
	host_row_save(db, &row, arena);
}

/* Each row is some spans, and then their checksum over the columns before it. False after damage. */
static bool mark_profiles_of_spans(struct db *db, sqlite3_stmt *rows, struct keymap *used)
{
	int column = sqlite3_column_count(rows) - 2;

	while (db_row(db, rows)) {
		struct bytes bytes;

		if (!db_is_sound(db, rows, column + 1))
			return false;
		bytes = db_bytes(rows, column);
		for (size_t i = 0; i < bytes.size / sizeof(struct stored_span); i++)
			keymap_add(
				used,
				&(uint32_t){ le32toh(((const struct stored_span *)bytes.data)[i].profile) },
				sizeof(uint32_t));
	}
	return true;
}

static void mark_profiles(struct db *db, sqlite3_stmt *rows, struct keymap *used)
{
	while (db_row(db, rows))
		keymap_add(used, &(uint32_t){ db_integer(rows, 0) }, sizeof(uint32_t));
}

/*
 * A host's parts are outlived by its spans, so only those of groups need to be looked at. After damage it is
 * not known what is in use, and all stay. Returns true if it stopped early.
 */
static bool sweep_profiles(struct db *db, struct lapse *lapse)
{
	struct keymap used = { 0 };
	sqlite3_stmt *rows;
	uint64_t end_ns;
	bool more = false;

	if (has_losses(db) ||
	    !mark_profiles_of_spans(
		    db, db_query(db, "SELECT " HOST_SPAN_COLUMNS ", spans_checksum FROM hosts"), &used) ||
	    !mark_profiles_of_spans(db, db_query(db, "SELECT " OLD_SPAN_COLUMNS ", checksum FROM old_spans"),
				    &used))
		goto out;
	mark_profiles(db, db_query(db, "SELECT profile FROM hosts"), &used);
	mark_profiles(db, db_query(db, "SELECT DISTINCT profile FROM digests"), &used);
	mark_profiles(db,
		      db_query(db, "SELECT DISTINCT profile FROM parts WHERE level >= ?",
			       INTEGER(level_number((struct level){ DETAIL_GROUPS, PERIOD_QUANTUM }))),
		      &used);
	end_ns = clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS;
	for (rows = db_query(db, "SELECT id FROM profiles NOT INDEXED"); !more && db_row(db, rows);) {
		uint32_t id = db_integer(rows, 0);

		if (keymap_find(&used, &id, sizeof(id)) != KEYMAP_NONE)
			continue;
		db_run(db, "DELETE FROM profiles WHERE id = ?", INTEGER(id));
		lapse->profile_count++;
		more = clock_ns(CLOCK_MONOTONIC) >= end_ns;
	}
out:
	keymap_release(&used);
	return more;
}

int db_forget(struct store *store, struct lapse *lapse, struct error *err)
{
	struct db *db = db_of(store);
	struct forgetting *round = &db->forgetting;
	struct arena arena = { 0 };
	uint64_t end_ns;
	uint32_t end;
	bool more;
	int ret;

	db_begin(db, DB_UPKEEP);
	find_kept(db, lapse);
	end = db_load_host_names(db);
	end_ns = clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS;
	more = round->next_host < end;
	for (; round->next_host < end && clock_ns(CLOCK_MONOTONIC) < end_ns; arena_reset(&arena))
		trim_host(db, round->next_host++, lapse, &arena);
	round->has_dropped_spans |= lapse->span_count > 0;
	if (!more && round->has_dropped_spans)
		more = sweep_profiles(db, lapse);
	if (lapse->host_count || lapse->profile_count)
		db_run(db, "UPDATE store SET names_generation = names_generation + 1");
	arena_release(&arena);
	ret = db_end(db, err);
	if (ret < 0 || !more)
		*round = (struct forgetting){ .has_dropped_spans = ret < 0 };
	return ret ?: more;
}
