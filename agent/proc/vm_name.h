/* vm_name.h: the name, id and labels of a VM, from the command line of its VMM. */
#pragma once

#include "agent/core/window.h"

/* UTF-8, and "" for what the command line does not give. */
struct vm_name {
	const char *name, *id;
	/*
	 * A Proxmox VM's number, which is also its id if it has no UUID; a KubeVirt VM's namespace and name.
	 */
	struct labels labels;
};

/* `words` is as in /proc/PID/cmdline, and has a NUL at `length`. `cgroups` is as in /proc/PID/cgroup. */
struct vm_name vm_name_parse(const char *words, size_t length, const char *cgroups, struct arena *arena);
