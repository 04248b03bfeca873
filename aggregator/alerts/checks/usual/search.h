/* search.h: looks for new trouble in what no finding covers yet. */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

/* Counts the step for every scope, and raises findings. */
void search_step(struct baselines *self);
