/*
 * upkeep.h: all that a store needs done while it runs: rolling up, expiry and giving space back.
 *
 * The time is passed in, so a test can take a store through months, and through faults of its clock.
 */
#pragma once

#include "aggregator/store/retention.h"

struct upkeep {
	struct store *store; /* borrowed, and open for writing */
	struct retention retention;

	struct trusted_time time;
	bool has_time;
	uint64_t save_due_ns, warning_due_ns; /* on the monotonic clock */
};

/* Replaces a cap of 0 by the store's default. Fails with -EUSAGE if one is given that it cannot keep to. */
int upkeep_choose_cap(const struct store *store, uint64_t *cap_bytes, struct error *err);
/* Only reads. It comes before the first arrival, which a wrong clock would date as it does itself. */
void upkeep_init(struct upkeep *upkeep, struct store *store, const struct retention *retention,
		 struct clock_reading now);
/*
 * Does one short step, and sets `*more` to whether another may find work at once. A job that fails does not
 * stop the others, which may mend it.
 */
int upkeep_step(struct upkeep *upkeep, struct clock_reading now, bool *more, struct error *err);
/* Before the store is closed. */
void upkeep_finish(struct upkeep *upkeep);
