/* vm_name.h: the name and id of a VM, from the command line of its VMM. */
#pragma once

#include "common/base/arena.h"

#define VM_NAME_MAX_BYTES 255

/* UTF-8, and "" for what the command line does not give. */
struct vm_name {
	const char *name, *id;
	const char *proxmox_id; /* its number in its cluster, which is also the id if it has no UUID */
};

/* `words` is as in /proc/PID/cmdline, and has a NUL at `length`. */
struct vm_name vm_name_parse(const char *words, size_t length, struct arena *arena);
