/*
 * totals.h: a summary for readers that tell VMs apart, but no reasons: each VM has about two cells.
 *
 * The exits that count towards latency become one cell, under the first of their reasons. Idle exits become
 * another, without a histogram. Other samples stay only as far as working time or the share of unpaired exits
 * follows from them. There are no waits and no vCPUs.
 */
#pragma once

#include "common/model/summary.h"

/*
 * Stored totals carry this number, and are ignored if it differs. Raise it whenever a reason changes between
 * idle and busy, or between work and none, and whenever another label of VMs tells their owner.
 */
#define TOTALS_RULE 1
/* The measures that a reader of totals can count on: all but KVM's counters. */
#define MEASURES_OF_TOTALS (MEASURE_BIT(MEASURE_COUNTED_NS) - 1)

/* It has the reasons and VMs of `summary`, which it borrows. */
struct summary summary_totals(const struct summary *summary, struct arena *arena);
