/*
 * fold.h: bounds a rollup across VMs. Guests choose the keys of accesses, and tenants the names of the VMs
 * that others wait for, so a host or a group would gather them without end. The smallest become "other".
 */
#pragma once

#include "common/model/summary.h"

/* The CODE_OTHER that stands for the reason: one of its kind of event and its class. */
struct reason fold_other_of(const struct reason *reason);
/*
 * For a summary with one VM and a cell for each reason. The reasons with the fewest samples, accesses first,
 * are merged into a CODE_OTHER of their kind of event and class, so the totals of each class stay exact.
 */
void fold_reasons(struct summary *summary, size_t kept_count, struct arena *arena);
/* For a summary with one VM. The shortest waits are merged into its WAIT_OTHER, or the device "other". */
void fold_waits(struct summary *summary, size_t kept_count, struct arena *arena);
