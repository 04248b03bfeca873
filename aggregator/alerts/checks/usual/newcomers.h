/*
 * newcomers.h: the drift of a host's series that have no past, taken together.
 *
 * A new VM learns the level that it finds, so where VMs are replaced every few hours none shows a drift or a
 * rollout. The host therefore keeps a trend of how its newcomers compare with their peers, and sums.c lends
 * its drift to each of them.
 */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

/* Learns from the host's slot, before its series are cleared. */
void newcomers_learn(struct baselines *self, struct watched_host *host);
