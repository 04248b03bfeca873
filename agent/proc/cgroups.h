/* cgroups.h: finds the cgroup whose limit a thread has run into, in either version of cgroups. */
#pragma once

#include "agent/core/window.h"

/*
 * `memberships` is the text of a thread's /proc/PID/task/TID/cgroup, and `root` is /sys/fs/cgroup. Returns
 * the path of the thread's cgroup or an ancestor, as that text has it; or "" if no limit can be seen. Of
 * several with a limit, it is the one that was throttled longest, or whose memory is fullest. The caller
 * frees it.
 */
char *cgroups_find_limit(const char *root, const char *memberships, enum cgroup_limit limit);
