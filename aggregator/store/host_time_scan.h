/* host_time_scan.h: the scan for a report that counts the hosts of some VMs. */
#pragma once

#include "aggregator/store/plan.h"

/*
 * As plan_scan. A rollup says how long each VM was on its host, but not whether they were there together. So
 * wherever the report's `hosts` depends on that, this visits finer summaries in its place, or notes that none
 * are left.
 */
int host_time_scan(const struct plan *plan, struct store *store, struct scan scan, struct range window,
		   struct report *report, struct error *err);
