/* part_shares.h: the shares of the five parts of some exits' time. */
#pragma once

#include "common/model/measures.h"

#define PART_COUNT (MEASURE_ASLEEP_TIME + 1 - MEASURE_KERNEL_TIME)

/* "kernel", "vmm", "waiting", "throttled" or "asleep". */
const char *part_name(enum measure part);
/* In percent of the time that was split into parts; NAN if this part was not measured. */
double part_percent(const struct measures *measures, enum measure part);
/* The name of the largest part; NULL if there is none. */
const char *part_largest(const struct measures *measures);
