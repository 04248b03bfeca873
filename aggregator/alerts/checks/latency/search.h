/* search.h: looks for new regressions in the series that no finding covers yet. */
#pragma once

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/checks/latency/baselines.h"

struct search;

/* Borrows both. */
struct search *search_new(struct check *check, struct baselines *baselines);
void search_free(struct search *self);
/* Counts the step for every scope, and raises findings where enough steps in a row were bad. */
void search_step(struct search *self, const struct step *step);
