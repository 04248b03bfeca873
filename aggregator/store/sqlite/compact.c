/*
 * compact.c: rolls pending parts up into the next level once their period has closed.
 *
 * A rollup is added, and its parts leave `pending`, in one transaction. So at any instant, and after any
 * crash, a level and what is pending below it hold each summary exactly once.
 */
#include "aggregator/store/sqlite/db.h"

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

	for (int64_t batch_ns = 0;; batch_ns++) {
		sqlite3_stmt *row;
		uint64_t touched_ns;

		batch_ns = db_number(
			db, -1, "SELECT batch_ns FROM pending WHERE level = ? AND batch_ns >= ? ORDER BY 1",
			INTEGER(number), INTEGER(batch_ns));
		row = db_query(db,
			       "SELECT fresh_ns, touched_ns FROM batches WHERE level = ? AND batch_ns = ?",
			       INTEGER(number), INTEGER(batch_ns));
		if (batch_ns < 0 || !db_row(db, row))
			return false;
		*job = (struct job){ level, batch_ns, db_integer(row, 0) };
		touched_ns = db_integer(row, 1);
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

/* Rolls up the job's first host and profile. Returns false if none is left. */
static bool roll_up_one(struct db *db, const struct job *job)
{
	sqlite3_stmt *rows = db_query(db,
				      "SELECT " PART_COLUMNS
				      " FROM pending WHERE level = ? AND batch_ns = ? ORDER BY host, profile",
				      INTEGER(level_number(job->level)), INTEGER(job->batch_ns));
	struct part first = { 0 };
	struct summary summary;

	while (db_row(db, rows)) {
		struct part part = part_of_row(rows);

		if (first.pack && (part.host != first.host || part.profile != first.profile))
			break;
		if (!part_read(db, &part, NULL, &summary))
			break;
		if (!first.pack) {
			first = part;
			rollup_start(db->rollup, &summary, job->level.detail == DETAIL_VMS);
		}
		rollup_add(db->rollup, &summary);
	}
	sqlite3_reset(rows);
	if (!first.pack || db->failure)
		return false;
	part_add(db, (struct level){ job->level.detail, job->level.period + 1 }, first.host, first.profile,
		 rollup_finish(db->rollup));
	db_run(db, "DELETE FROM pending WHERE level = ? AND batch_ns = ? AND host = ? AND profile = ?",
	       INTEGER(level_number(job->level)), INTEGER(job->batch_ns), INTEGER(first.host),
	       INTEGER(first.profile));
	return true;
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
		part_touch_batch(db, (struct level){ job.level.detail, job.level.period + 1 }, job.batch_ns,
				 job.fresh_ns, now_ns);
		while (due && roll_up_one(db, &job))
			due = clock_ns(CLOCK_MONOTONIC) < end_ns;
		part_flush(db);
	}
	return db_end(db, err) ?: 1;
}
