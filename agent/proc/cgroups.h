/* cgroups.h: finds the cgroup whose limit a thread has run into, in either version of cgroups. */
#pragma once

#include "agent/core/window.h"

/*
 * `memberships` is the text of a thread's /proc/PID/task/TID/cgroup, `of_root` is that of a thread in the
 * root cgroup, and `root` is the host's /sys/fs/cgroup. Returns the path on the host of the thread's cgroup
 * or an ancestor, or "" if no limit can be seen. Of several with a limit, it is the one that was throttled
 * longest, or whose memory is fullest. The caller frees it.
 */
char *cgroups_find_limit(const char *root, const char *memberships, const char *of_root,
			 enum cgroup_limit limit);
