/* counters_layout.h: the memory that counters.bpf.c shares with the agent. */
#pragma once

#define COUNTERS_BATCH 32
#define COUNTERS_OF_VCPU 6
#define COUNTERS_OF_VM 4
/* A VM has about ten memory slots. Of one with more than this, only so many are looked at. */
#define COUNTERS_MEMORY_SLOTS 64

/* In bytes, and negative where the kernel lacks the field. */
struct counter_offsets {
	/* What shows that a vCPU and its VM still exist. All of these are there. */
	struct {
		int vcpu_kvm, vcpu_pid, pid_tasks, task_links, task_tid, task_mm, kvm_mm, kvm_users;
	} owner;
	/* The tree of memory slots. It is read only if `has_memory`, and then all of these are there. */
	struct {
		int kvm_slots, generation, root, node_index, left, right, node_bytes, nodes, pages, flags;
	} memory;
	int has_memory;
	int of_vcpu[COUNTERS_OF_VCPU], of_vm[COUNTERS_OF_VM]; /* 64-bit fields of struct kvm_vcpu and kvm */
};

struct counter_reading {
	unsigned long long vcpu;
	unsigned tid;

	/* The results. */
	unsigned has_vm;	/* whether the VM's are there, as they are once for a run of its vCPUs */
	unsigned long long kvm; /* the address of its VM; 0 if that thread has no such vCPU any more */
	unsigned long long of_vcpu[COUNTERS_OF_VCPU], of_vm[COUNTERS_OF_VM];
	unsigned long long memory_pages, logged_pages; /* both 0 if the slots could not be read */
};

struct counter_batch {
	struct counter_offsets offsets;
	unsigned count;
	unsigned long long last_kvm; /* the VM whose values were read last */
	struct counter_reading readings[COUNTERS_BATCH];

	/* The program's queue for its walk over the tree. */
	unsigned long long nodes[COUNTERS_MEMORY_SLOTS], node_count;
};
