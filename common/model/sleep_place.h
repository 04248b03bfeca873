/* sleep_place.h: the fixed vocabulary for where a vCPU thread slept, and the word that a stack maps to. */
#pragma once

#include "common/base/util.h"

/* The names are stored, as those of WAIT_SLEEP. A stack that shows several places has the first of them. */
enum sleep_place {
	PLACE_STOPPED,	      /* by a signal or a frozen cgroup */
	PLACE_MEMORY_LIMIT,   /* its cgroup is at memory.high or memory.max */
	PLACE_USERFAULTFD,    /* another process supplies the page, as after a post-copy migration */
	PLACE_RECLAIM,	      /* the host is short of free or contiguous memory */
	PLACE_PAGE_MIGRATION, /* the page is being moved, by NUMA balancing or compaction */
	PLACE_SWAP,	      /* also the word for a halt that waits for a page */
	PLACE_SPLIT_LOCK,
	PLACE_PAGE_FAULT, /* any other wait for a page */
	PLACE_HALT,	  /* which is idle, and no wait */
	PLACE_VMM_LOCK,
	PLACE_VMM_IO,
	PLACE_VMM,    /* elsewhere on a trip to the VMM */
	PLACE_KERNEL, /* elsewhere inside KVM_RUN */
	PLACE_COUNT
};

extern const char *const sleep_place_names[PLACE_COUNT];

/*
 * `stack` has function names from the innermost on, with ";" between, and may be "". What follows a name, as
 * in "name.isra.0+0x1f [kvm]", is ignored. `in_vmm` says that the thread was outside KVM_RUN.
 */
enum sleep_place sleep_place_of(const char *stack, bool in_vmm);
