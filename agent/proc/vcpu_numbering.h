/*
 * vcpu_numbering.h: the number that a VMM gives a vCPU whose thread has no name.
 *
 * On x86, KVM knows a vCPU by its APIC id. That has a bit field for each level of the topology, so the ids
 * of two sockets of three cores are 0, 1, 2, 4, 5 and 6, where the VMM counts from 0 to 5.
 */
#pragma once

#include "agent/core/window.h"
#include "agent/proc/command_line.h"

/* Threads in a core, cores in a module, modules in a die, and dies in a socket. */
#define TOPOLOGY_LEVELS 4

/* Of one VM. It takes the first source that it has and keeps to it, so that no two vCPUs get one number. */
struct vcpu_numbering {
	enum {
		NUMBERING_UNDECIDED,
		NUMBERING_TOPOLOGY,	  /* QEMU's -smp, which is exact even after hot-plugging */
		NUMBERING_DESCRIPTORS,	  /* the rank among the vCPUs in /proc/PID/fd, which takes root */
		NUMBERING_CREATION_ORDER, /* KVM's own index, which only the BPF engine reads */
		NUMBERING_APIC_ID,
	} source;
	uint32_t pid;
	bool is_qemu;
	uint32_t topology[TOPOLOGY_LEVELS];
	VECTOR(int32_t) ids; /* from the descriptors, by number */
};

void vcpu_numbering_init(struct vcpu_numbering *numbering, uint32_t pid, const struct command_line *line);
void vcpu_numbering_release(struct vcpu_numbering *numbering);
/* Returns VCPU_NONE if the thread's APIC id is unknown, or does not fit the VM's source. */
int32_t vcpu_numbering_find(struct vcpu_numbering *numbering, const struct thread_id *thread);
