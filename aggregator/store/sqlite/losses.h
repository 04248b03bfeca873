/* losses.h: the list of what damage has taken, so that reports show a gap once the piece has gone. */
#pragma once

#include "aggregator/store/sqlite/tallies.h"

#define UNKNOWN_HOST (-1)
#define ALL_LEVELS ((1u << LEVEL_COUNT) - 1)

struct loss {
	uint64_t since_ns, until_ns;
	int64_t host;	  /* or NO_HOST, or UNKNOWN_HOST */
	uint32_t profile; /* or 0 */
	unsigned levels;  /* a bit for each level_number that lacks it */
};

/* The levels that would be made from this one. */
unsigned levels_above(struct level level);

/* Notes the loss as damage that the current read has met. */
void loss_note(struct db *db, const struct loss *loss);
/* The same for the listed losses that a scan of the level meets. */
void losses_note_listed(struct db *db, int level, uint64_t since_ns, uint64_t until_ns);
/* A read has found that a table lacks rows, and cannot tell what was in them. */
void loss_note_unknown(struct db *db);

/* Lists it, within a write, and logs that. */
void loss_list(struct db *db, const struct loss *loss);
/* The same for something of a host, or of UNKNOWN_HOST, that may have been of any time until now. */
void loss_list_past(struct db *db, int64_t host);
/* Two tally_visitors, for the hosts that a bucket lacks. The second also corrects the tally. */
tally_visitor losses_note_tally, losses_list_tally;
/* `sum` is of the checksums that a read found in the range. If rows are lacking, it notes them. */
void losses_check_sum(struct db *db, const struct tally_range *range, int64_t sum);
/* From now on the listed losses are gaps in reports, and no longer faults of the store. */
void losses_accept(struct db *db);
/* The level has expired over this time, so it lacks nothing there. */
void losses_expire(struct db *db, int level, uint64_t since_ns, uint64_t until_ns);
/* Tells the store's monitor how many are listed. */
void losses_count(struct db *db);
