/*
 * compact.c: rolls pending parts up into the next level once their period has closed.
 *
 * A rollup is added, and its parts leave `pending`, in one transaction. So at any instant, and after any
 * crash, a level and what is pending below it hold each summary exactly once.
 */
#include <stdlib.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/operations.h"
#include "aggregator/store/sqlite/parts.h"

/* How long a closed batch must have had no arrival: a backlog is then rolled up once, not piece by piece. */
static const uint64_t settle_ns[PERIOD_DAY] = { 5 * NS_PER_S, 20 * NS_PER_S, 60 * NS_PER_S };

struct job {
	struct level level;
	uint64_t batch_ns, fresh_ns;
};

static bool find_job(struct db *db, struct level level, enum urgency urgency, uint64_t now_ns,
		     struct job *job)
{
	uint64_t quiet_ns = urgency == COMPACT_SETTLED ? settle_ns[level.period] : 0;
	int number = level_number(level);

	for (uint64_t batch_ns = 0;; batch_ns++) {
		sqlite3_stmt *row =
			db_query(db, SELECT_PENDING " WHERE level = ? AND batch_ns >= ? ORDER BY batch_ns",
				 INTEGER(number), INTEGER(batch_ns));
		uint64_t touched_ns;
		struct part first;

		if (!part_next(db, row, &first))
			return false;
		sqlite3_reset(row);
		if (first.start_ns < batch_ns)
			db_damaged(db, "the list of its data");
		batch_ns = time_floor(first.start_ns, period_batch_ns(level.period));
		row = db_query(db,
			       "SELECT " BATCH_COLUMNS
			       ", checksum FROM batches WHERE level = ? AND batch_ns = ?",
			       INTEGER(number), INTEGER(batch_ns));
		if (!db_sound_row(db, row, "the list of its data")) {
			db_damaged(db, "the list of its data");
			return false;
		}
		*job = (struct job){ level, batch_ns, db_integer(row, 2) };
		touched_ns = db_integer(row, 3);
		sqlite3_reset(row);
		if (compaction_is_due(batch_ns, period_batch_ns(level.period), touched_ns, quiet_ns, now_ns))
			return true;
	}
}

/* Finer levels first, so that a period is whole when its turn comes; and the small details first. */
static bool find_any_job(struct db *db, enum urgency urgency, uint64_t now_ns, struct job *job)
{
	for (enum period period = 0; period < PERIOD_DAY; period++)
		for (int detail = DETAIL_COUNT - 1; detail >= 0; detail--)
			if (find_job(db, (struct level){ detail, period }, urgency, now_ns, job))
				return true;
	return false;
}

/*
 * Rolls up as much of the job's first host and profile as has room, and sets aside what is damaged. Returns
 * false if none is left.
 */
static bool roll_up_one(struct db *db, const struct job *job)
{
	sqlite3_stmt *rows =
		db_query(db,
			 SELECT_PENDING
			 " WHERE level = ? AND batch_ns = ? ORDER BY host, profile, start_ns, pack, head_at",
			 INTEGER(level_number(job->level)), INTEGER(job->batch_ns));
	VECTOR(struct part) parts = { 0 };
	struct summary summary;
	struct part part;
	size_t taken = 0;

	while (part_next(db, rows, &part) &&
	       (!parts.count || (part.host == parts.items->host && part.profile == parts.items->profile)))
		*VECTOR_PUSH(&parts) = part;
	sqlite3_reset(rows);
	for (size_t i = 0; i < parts.count; i++) {
		if (!part_read(db, &parts.items[i], NULL, &summary)) {
			part_set_aside(db, &parts.items[i]);
			continue;
		}
		if (!taken)
			rollup_start(db->rollup, &summary, job->level.detail == DETAIL_VMS);
		else if (!rollup_has_room(db->rollup, &summary))
			break;
		rollup_add(db->rollup, &summary);
		parts.items[taken++] = parts.items[i];
	}
	if (taken) {
		part_add(db, (struct level){ job->level.detail, job->level.period + 1 }, parts.items->host,
			 parts.items->profile, rollup_finish(db->rollup));
		part_unpend(db, parts.items, taken);
	}
	free(parts.items);
	return parts.count && !db->failure;
}

int db_compact(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err)
{
	struct db *db = db_of(store);
	uint64_t end_ns;
	struct job job;
	bool due;
	int ret;

	db_begin(db, DB_READ);
	due = find_any_job(db, urgency, now_ns, &job);
	ret = db_end(db, err);
	if (ret < 0 || !due)
		return ret;
	db_begin(db, DB_UPKEEP);
	end_ns = clock_ns(CLOCK_MONOTONIC) + DB_STEP_NS;
	while (due && find_any_job(db, urgency, now_ns, &job)) {
		part_touch_batch(db, level_number(job.level) + 1,
				 time_floor(job.batch_ns, period_batch_ns(job.level.period + 1)),
				 job.fresh_ns, now_ns);
		/* A row that one search finds and another does not is out of its place. */
		if (!roll_up_one(db, &job))
			db_damaged(db, "the list of its data");
		while ((due = clock_ns(CLOCK_MONOTONIC) < end_ns) && roll_up_one(db, &job))
			;
		part_flush(db);
	}
	return db_end(db, err) ?: 1;
}
