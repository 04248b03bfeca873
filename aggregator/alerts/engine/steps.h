/* steps.h: takes a check through one step, live or in a backtest. */
#pragma once

#include <stdatomic.h>

#include "aggregator/alerts/checks/check.h"

/*
 * Adds the step's summaries to the check. Returns how many there were, or fails with -ECANCELED once
 * `*stop`, which may be NULL, is true.
 */
int step_read(struct store *store, struct check *check, const struct step *step, const atomic_bool *stop,
	      struct error *err);

/*
 * Judges the step that was read. What fires and what has ended is then in the check's tracker.
 * After a failure of either call the check holds a part of the step, and is of no more use.
 */
int step_finish(struct check *check, const struct step *step, struct error *err);
