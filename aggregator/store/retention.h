/* retention.h: how long each level is kept, and what goes first when the disk cap is reached. */
#pragma once

#include "aggregator/store/store.h"
#include "aggregator/store/trusted_time.h"

/* Levels that are kept equally long. */
enum retention_tier { KEEP_DETAIL, KEEP_MINUTES, KEEP_HOURS, KEEP_GROUPS, KEEP_TIER_COUNT };

/* It starts zeroed but for its limits. */
struct retention {
	uint64_t detail_ns, minutes_ns, hours_ns, groups_ns;
	uint64_t cap_bytes; /* 0 for none */
	uint64_t slow_ns;   /* of slow samples, which never outlive the hours; 0 for as long as those */

	uint64_t cap_told_ns, slow_told_ns; /* when the log last told of the cap, and of slow samples */
	struct dropped {
		struct range untold; /* the time of what has expired since the log last said so */
		bool was_told;
	} dropped[KEEP_TIER_COUNT];
	uint64_t lapse_due_ns; /* on the monotonic clock */
};

/* Fails with -EUSAGE if a level would go before a finer one. */
int retention_check(const struct retention *retention, struct error *err);
/* One short step of dropping what is too old or too much. Returns 1 if it did anything, and else 0. */
int retention_step(struct retention *retention, struct store *store, const struct trusted_time *time,
		   struct error *err);
/* Logs what has expired and is not in the log yet. Steps gather up to an hour of data for each line. */
void retention_finish(struct retention *retention);
