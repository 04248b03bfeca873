/* losses.c: reads and writes the table `losses`. */
#include "aggregator/store/sqlite/losses.h"

#include <stdlib.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/hosts.h"
#include "aggregator/store/sqlite/names.h"
#include "aggregator/store/sqlite/schema.h"
#include "common/base/log.h"

#define ALL_LOSSES "SELECT " LOSS_COLUMNS ", checksum FROM losses"
#define MAX_LOGGED 10

enum { AT_UNTIL, AT_SINCE, AT_HOST, AT_PROFILE, AT_LEVELS, AT_ACCEPTED, AT_CHECKSUM };

unsigned levels_above(struct level level)
{
	unsigned levels = 0;

	while (++level.period < PERIOD_COUNT)
		levels |= 1u << level_number(level);
	return levels;
}

static struct loss loss_of_row(sqlite3_stmt *row)
{
	return (struct loss){ db_integer(row, AT_SINCE), db_integer(row, AT_UNTIL),
			      sqlite3_column_int64(row, AT_HOST), db_integer(row, AT_PROFILE),
			      db_integer(row, AT_LEVELS) };
}

static struct damage damage_of(struct db *db, const struct loss *loss)
{
	return (struct damage){ loss->host == UNKNOWN_HOST ? NULL : db_host_name(db, loss->host),
				loss->profile ? db_profile(db, loss->profile) : NULL, loss->since_ns,
				loss->until_ns };
}

void loss_note(struct db *db, const struct loss *loss)
{
	const struct damage damage = damage_of(db, loss);

	store_note_damage(&db->store, &damage);
}

void loss_note_unknown(struct db *db)
{
	if (db->failure)
		return;
	loss_note(db, &(struct loss){ 0, END_OF_TIME_NS, UNKNOWN_HOST });
	store_monitor_request_repair(db->store.monitor);
}

void losses_note_listed(struct db *db, int level, uint64_t since_ns, uint64_t until_ns)
{
	int64_t sum = 0;

	for (sqlite3_stmt *rows = db_query(db, ALL_LOSSES); db_row(db, rows);) {
		const struct loss loss = loss_of_row(rows);
		struct damage damage;

		if (!db_is_sound(db, rows, AT_CHECKSUM))
			continue;
		sum += sqlite3_column_int64(rows, AT_CHECKSUM);
		if (!(loss.levels >> level & 1) || loss.since_ns >= until_ns || loss.until_ns <= since_ns)
			continue;
		damage = damage_of(db, &loss);
		damage.is_listed = true;
		damage.is_accepted = db_integer(rows, AT_ACCEPTED);
		store_note_damage(&db->store, &damage);
	}
	if (!db_is_total(db, "losses", sum))
		loss_note_unknown(db);
}

static void insert_loss(struct db *db, const struct loss *loss, bool accepted)
{
	db_run(db, "INSERT OR IGNORE INTO losses VALUES (?, ?, ?, ?, ?, ?, ?)", INTEGER(loss->until_ns),
	       INTEGER(loss->since_ns), INTEGER(loss->host), INTEGER(loss->profile), INTEGER(loss->levels),
	       INTEGER(accepted), CHECKSUM);
}

void loss_list(struct db *db, const struct loss *loss)
{
	const struct damage damage = damage_of(db, loss);
	struct arena arena = { 0 };

	insert_loss(db, loss, false);
	if (!db->failure && sqlite3_changes(db->sqlite) && db->logged_losses++ < MAX_LOGGED)
		log_error("%s is damaged: setting aside %s, which reports show as a gap; check the disk, and "
			  "run `kvmstat-agg verify`",
			  db->path, damage_text(&damage, &arena));
	arena_release(&arena);
}

void loss_list_past(struct db *db, int64_t host)
{
	loss_list(db,
		  &(struct loss){ 0, time_ceil(clock_ns(CLOCK_REALTIME), NS_PER_S), host, 0, ALL_LEVELS });
}

/* The rows that are lacking were of the bucket's hosts that have none left, or of one that had several. */
static void each_loss_of_tally(struct db *db, const struct tally_sum *tally,
			       void (*take)(struct db *db, const struct loss *loss))
{
	int number = (int)tally->key.level % PENDING_LEVEL(0);
	const struct level level = level_of_number(number);
	bool is_pending = is_pending_level(tally->key.level), named = false;
	struct loss loss = { tally->key.time_ns,
			     tally->key.time_ns +
				     (is_pending ? db_batch_ns(number) : period_ns(level.period)),
			     .levels = is_pending ? levels_above(level) : 1u << number };

	if (loss.since_ns >= END_OF_TIME_NS)
		return;
	for (unsigned i = 0; i < HOSTS_IN_BUCKET && level.detail < DETAIL_GROUPS; i++) {
		loss.host = (uint32_t)(tally->key.bucket * HOSTS_IN_BUCKET + i);
		if (!(tally->hosts >> i & 1) && !is_pending &&
		    db_host_reported(db, loss.host, loss.since_ns, loss.until_ns)) {
			take(db, &loss);
			named = true;
		}
	}
	loss.host = UNKNOWN_HOST;
	if (!named)
		take(db, &loss);
}

void losses_note_tally(struct db *db, const struct tally_sum *tally, void *context)
{
	each_loss_of_tally(db, tally, loss_note);
}

void losses_list_tally(struct db *db, const struct tally_sum *tally, void *context)
{
	each_loss_of_tally(db, tally, loss_list);
	tallies_change(db, tally->key.level, tally->key.time_ns, tally->key.bucket * HOSTS_IN_BUCKET,
		       (int64_t) - (uint64_t)tally->sum);
}

void losses_check_sum(struct db *db, const struct tally_range *range, int64_t sum)
{
	size_t noted = db->store.damage.notes;

	if (tallies_sum(db, range) == sum || db->failure)
		return;
	store_monitor_request_repair(db->store.monitor);
	tallies_compare(db, range, losses_note_tally, NULL);
	/* A damaged key can mislead one search and not another. */
	if (db->store.damage.notes == noted)
		loss_note(db, &(struct loss){ range->since_ns, range->until_ns, UNKNOWN_HOST });
}

void losses_accept(struct db *db)
{
	db_script(db,
		  "UPDATE losses SET accepted = 1; UPDATE losses SET checksum = checksum(" LOSS_COLUMNS ");"
		  "UPDATE totals SET sum = (SELECT coalesce(sum(checksum), 0) FROM losses)"
		  " WHERE name = 'losses';"
		  "UPDATE store SET repairs = repairs + 1");
}

void losses_expire(struct db *db, int level, uint64_t since_ns, uint64_t until_ns)
{
	/* One of a host's whole past goes with the batch in which it ends. */
	sqlite3_stmt *rows =
		db_query(db,
			 "DELETE FROM losses WHERE until_ns > ?1 AND until_ns <= ?2 AND levels >> ?3 & 1"
			 " RETURNING " LOSS_COLUMNS ", checksum",
			 INTEGER(since_ns), INTEGER(until_ns), INTEGER(level));

	/* SQLite has deleted them all before it yields the first. */
	while (db_sound_row(db, rows, "the list of what is damaged")) {
		struct loss loss = loss_of_row(rows);

		loss.levels &= ~(1u << level);
		if (loss.levels)
			insert_loss(db, &loss, db_integer(rows, AT_ACCEPTED));
	}
}

void losses_count(struct db *db)
{
	uint64_t pieces = db_number(db, 0, "SELECT count(*) FROM losses WHERE NOT accepted");
	uint64_t repairs = db_number(db, 0, "SELECT repairs FROM store");

	if (!db->failure)
		store_monitor_note_listed_damage(db->store.monitor, pieces, repairs);
}
