/* shed.h: makes a live summary smaller, so that what tenants do cannot cost a host its whole quantum. */
#pragma once

#include "common/model/summary.h"

/* With more VMs than this, it is their number that makes a summary too large. */
#define SHED_CROWD_VMS 4096

/*
 * Leaves out the shorter-lived half of a crowd of VMs. Otherwise no VM keeps more than half of the waits or
 * cells of the largest, `vmexit` cells first. Samples that go are counted as lost events.
 * False if there is nothing to shed.
 */
bool summary_shed(struct summary *summary, struct arena *arena);
