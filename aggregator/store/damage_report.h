/* damage_report.h: shows the damage that a report's scans have met as a gap in it. */
#pragma once

#include "aggregator/store/plan.h"

/* Adds to its missing quanta and its notes. It fails if new damage has left the report with no rows. */
int damage_report(struct report *report, const struct store *store, const struct fleet *fleet,
		  struct range window, struct error *err);
