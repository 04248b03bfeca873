/* recall.h: reads the past of a heat map. */
#pragma once

#include "aggregator/queries/heat/comparer.h"

int recall_past(struct comparer *comparer, uint64_t until_ns, struct error *err);
/* Afterwards: the stay that stands for the VM of this one. The context is the comparer. */
uint32_t recall_first_stay(void *context, uint32_t stay);
