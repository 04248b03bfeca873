/* checks.h: makes the checks that rules ask for. */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct checks {
	VECTOR(struct check *) list;
};

/* Borrows `rules`. */
struct checks checks_new(const struct rules *rules);
void checks_release(struct checks *checks);
