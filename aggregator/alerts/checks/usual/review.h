/* review.h: makes findings, and gives each its state in every step. */
#pragma once

#include "aggregator/alerts/checks/usual/sums.h"

/* Covers what the finding is about, and sets its state and figures. */
void review_finding(struct baselines *self, struct finding *finding);
/* Makes a finding of a part of a host, and covers it. `shared` is as in struct finding. */
struct finding *review_raise(struct baselines *self, enum trouble trouble, struct watched_host *host,
			     struct host_part part, bool shared);
