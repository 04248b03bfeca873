/*
 * worse.h: what "worse" means to `diff`, to the heat map and to alerts.
 *
 * Three things are compared, each with what the same VM had before, or else with VMs on like hosts:
 *
 *   latency    the time that exits took, over what the same exits would have taken
 *   overhead   the share of working time that was spent outside the guest; working_time.h has the rule, and
 *              only figures of one overhead_basis can be compared
 *   waiting    the share of vCPU time that was spent waiting for a host CPU: runq_ns over watched_ns
 */
#pragma once

#include <math.h>

#include "common/report/selection.h"

/* Overhead and waiting are of whole VMs, so they are compared only where all exits are selected. */
static inline bool worse_judges_whole_vms(const struct selection *selection)
{
	return selection->event == EVENT_VMEXIT &&
	       !selection_narrows(selection, SELECT_REASONS | SELECT_VCPUS);
}

/* Idle exits last for as long as the guest likes, so they are compared only if the selection names them. */
static inline bool worse_compares_reason(const struct selection *selection, const struct reason *reason)
{
	return selection_has_reason(selection, reason) &&
	       (!reason_is_idle(reason) || selection_names(selection, SELECT_REASONS));
}

/*
 * A share can double and still be too small for a guest to feel. So a rise counts only if it is also above
 * these floors. They are differences of shares: 0.01 takes an overhead of 4% to 5%.
 */
#define WORSE_OVERHEAD_FLOOR 0.01
#define WORSE_WAITING_FLOOR 0.01
/* A share that was lower counts as this, since one of 0 would make every ratio infinite. */
#define WORSE_LEAST_LEVEL 1e-4

/* A host is judged VM by VM if VMs with a past take this share of its exits. The rest have just moved in. */
#define WORSE_LEAST_PAIRED_SHARE 0.25

/* Cold caches are taken to multiply latency by at most load^-0.4: a tenth of the load, 2.5 times as slow. */
#define WORSE_STEEPEST_COOLING 0.4

/*
 * The exits of a guest that goes quiet find cold caches. This is the most by which that alone may raise its
 * latency and overhead, where `load` is its work now over its work before. It is 1 down to half the load.
 */
static inline double worse_cold_allowance(double load)
{
	return load > 0 && load < 0.5 ? pow(2 * load, -WORSE_STEEPEST_COOLING) : 1;
}

/* A vCPU that runs more often also waits more often. `load` is its time in the guest, now over before. */
static inline double worse_busy_allowance(double load)
{
	return fmax(1, load);
}
