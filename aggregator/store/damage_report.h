/* damage_report.h: shows the damage that a report's scans have met as a gap in it. */
#pragma once

#include "aggregator/store/plan.h"

/* Adds to the report's missing quanta, and to its notes. */
void damage_report(struct report *report, const struct store *store, const struct fleet *fleet,
		   struct range window);
