/* moved_vms.h: lets a VM that has moved, or been restarted, keep its baselines. */
#pragma once

#include "aggregator/alerts/checks/latency/baselines.h"

/* After baselines_begin_step: gives the VMs that have arrived the baselines that they had before. */
void moved_vms_follow(struct baselines *baselines, uint64_t end_ns);
