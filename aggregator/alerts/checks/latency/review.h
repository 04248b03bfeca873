/* review.h: makes latency findings, and gives each its state in every step. */
#pragma once

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/checks/latency/sums.h"

/* Covers the series of a finding that exists, and sets its state and figures. */
void latency_review(struct check *check, struct baselines *baselines, struct finding *finding,
		    const struct step *step);
/* Makes a finding of a part of a host, and covers it. `shared` is as in struct finding. */
void latency_raise(struct check *check, struct baselines *baselines, struct watched_host *host,
		   struct host_part part, bool shared, const struct step *step);
