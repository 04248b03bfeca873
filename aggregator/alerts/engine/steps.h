/* steps.h: gives checks the summaries in a store, a step at a time. */
#pragma once

#include <stdatomic.h>

#include "aggregator/alerts/engine/check.h"

/*
 * Adds the step's summaries to the check. Returns how many there were, or fails with -ECANCELED once
 * `*stop`, which may be NULL, is true.
 */
int step_read(struct store *store, struct check *check, const struct step *step, const atomic_bool *stop,
	      struct error *err);

/* Appends the alerts that the rules would have raised in the window. It writes nothing. */
int backtest(struct store *store, const struct rules *rules, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct alerts *list, struct error *err);
