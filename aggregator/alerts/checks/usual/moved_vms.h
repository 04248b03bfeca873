/* moved_vms.h: lets a VM that has moved, or been restarted, keep what is usual for it. */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

void moved_vms_follow(struct baselines *self);
