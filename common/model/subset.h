/* subset.h: a summary with only some of its VMs and cells. The results borrow from it, and from `arena`. */
#pragma once

#include "common/model/summary.h"

/*
 * Keeps the VMs and cells that are marked; NULL marks all. A VM takes its cells, waits and slow samples with
 * it, and the reasons that no cell is left of go too.
 */
struct summary summary_subset(const struct summary *summary, const bool *keep_vms, const bool *keep_cells,
			      struct arena *arena);
/*
 * Just the slow samples and their VMs, under the summary's identity. It counts nothing, and measures no time.
 */
struct summary summary_of_slow_samples(const struct summary *summary, struct arena *arena);
