/* handover.h: a summary as one tenant may see it. */
#pragma once

#include "common/model/summary.h"

/* Stands for the holder of a slow sample whose name is left out. */
#define HANDOVER_WITHHELD "(withheld)"

/*
 * Keeps the VMs that are marked, with all their numbers. Any text that could name another tenant goes: the
 * names of other VMs, of host processes and of cgroups, and the host's labels but for those of the agent.
 * The result borrows from the summary, and from `arena`.
 */
struct summary summary_for_handover(const struct summary *summary, const bool *keep_vms, struct arena *arena);
