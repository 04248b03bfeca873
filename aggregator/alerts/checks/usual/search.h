/* search.h: counts a step for every scope, and raises findings in what none covers yet. */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

/* A group is in trouble only if this share of its hosts, or of its VMs, are. */
#define SLOW_SHARE 0.25

void search_latency(struct baselines *self);
/* For TROUBLE_WAITING or TROUBLE_OVERHEAD. */
void search_overhead(struct baselines *self, enum trouble trouble);
