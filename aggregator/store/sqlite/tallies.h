/*
 * tallies.h: shows that no row has gone from the large tables, which a row's own checksum cannot.
 *
 * For each level, time and bucket of hosts, the table `tallies` has the sum of the checksums of their rows.
 * A scan reads whole buckets and adds up the same, and so knows that it has seen every row once.
 */
#pragma once

#include "aggregator/store/sqlite/db.h"

#define HOSTS_IN_BUCKET 16
#define ALL_BUCKETS (-1)

/*
 * In `tallies`, a level_number stands for its rows in `parts`, by their start. Two more kinds are stored:
 * slow samples, in bucket 0, which have batches under that number too; and a level's rows in `pending`, by
 * batch.
 */
#define SLOW_LEVEL LEVEL_COUNT
#define PENDING_LEVEL(number) (16 + (number))

static inline bool is_pending_level(int level)
{
	return level >= PENDING_LEVEL(0);
}

/* As period_batch_ns, for a level_number or SLOW_LEVEL. */
static inline uint64_t db_batch_ns(int level)
{
	return period_batch_ns(level_of_number(level).period);
}

struct tally_sum {
	struct tally_key {
		uint64_t level, time_ns, bucket;
	} key;
	int64_t sum;
	uint16_t hosts; /* for tallies_compare: a bit for each host of the bucket that has a sound row */
};

/* Sums in memory. It starts zeroed. */
struct tallies {
	struct keymap numbers;
	VECTOR(struct tally_sum) found;
};

void tallies_release(struct tallies *tallies);
/* Adds the checksum of a new row, or less that of one that has gone, to db->tally_changes. */
void tallies_change(struct db *db, int level, uint64_t time_ns, uint64_t host, int64_t sum);
/* Adds those to the table. db_end calls it. */
void tallies_write_changes(struct db *db);

struct tally_range {
	int level;
	uint64_t since_ns, until_ns;
	int64_t bucket; /* or ALL_BUCKETS; with a bucket, only `since_ns` itself is meant */
};

int64_t tallies_sum(struct db *db, const struct tally_range *range);
/* The first time in the range that has a tally; or its end. */
uint64_t tallies_next_time(struct db *db, const struct tally_range *range);
void tallies_delete(struct db *db, const struct tally_range *range);

/* The tally's sum is the table's, less that of the sound rows. */
typedef void tally_visitor(struct db *db, const struct tally_sum *tally, void *context);
/* Visits each time and bucket of the range in which the two differ. */
void tallies_compare(struct db *db, const struct tally_range *range, tally_visitor *visit, void *context);
