/* checks.h: makes the checks that rules ask for. */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct checks {
	VECTOR(struct check *) list;
};

/* Borrows `rules`. */
struct checks checks_new(const struct rules *rules);
/* Replaces one with a check that knows nothing yet. */
void checks_renew(struct checks *checks, size_t at);
void checks_release(struct checks *checks);
