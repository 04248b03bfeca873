/*
 * counters.bpf.c: copies counters out of KVM's structs.
 *
 * It holds no reference to them, so they may have been freed, or be freed meanwhile. Such a read is safe, but
 * gives garbage, so a reading counts only if its vCPU is seen to exist before and after it.
 *
 * Functions that are not static are verified only once.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/engines/bpf/counters_layout.h"

#define KVM_MEM_LOG_DIRTY_PAGES 1

const char program_licence[] SEC("license") = "Dual MIT/GPL";

struct counter_batch batch;

#define OWNER batch.offsets.owner
#define MEMORY batch.offsets.memory

/* It is 0 if the address cannot be read. */
#define READ(type, address)                                                        \
	({                                                                         \
		type value_;                                                       \
		bpf_probe_read_kernel(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                            \
	})

/*
 * KVM frees a vCPU only after the last user of its VM has gone. If the memory of either has been used again,
 * the vCPU is that of another thread, or the VM is in another address space.
 */
__noinline int vcpu_exists(__u64 vcpu, __u64 kvm, __u32 tid)
{
	__u64 pid = READ(__u64, vcpu + OWNER.vcpu_pid);
	__u64 task = READ(__u64, pid + OWNER.pid_tasks) - OWNER.task_links;

	if (READ(__u32, task + OWNER.task_tid) != tid)
		return 0;
	__u64 mm = READ(__u64, task + OWNER.task_mm);

	return mm && READ(__u64, kvm + OWNER.kvm_mm) == mm && READ(int, kvm + OWNER.kvm_users) > 0;
}

static __always_inline void queue_node(__u64 node)
{
	__u64 count = *(volatile __u64 *)&batch.node_count;

	if (node && count < COUNTERS_MEMORY_SLOTS) {
		batch.nodes[count] = node;
		batch.node_count = count + 1;
	}
}

/* `node_offset` is that of the tree's node in the struct kvm_memory_slot. */
__noinline int add_memory_slot(__u64 index, __u64 position, __u64 node_offset)
{
	struct counter_reading *reading = &batch.readings[index % COUNTERS_BATCH];
	__u64 node = batch.nodes[position % COUNTERS_MEMORY_SLOTS], slot = node - node_offset;
	__u64 pages = READ(__u64, slot + MEMORY.pages);

	reading->memory_pages += pages;
	if (READ(__u32, slot + MEMORY.flags) & KVM_MEM_LOG_DIRTY_PAGES)
		reading->logged_pages += pages;
	queue_node(READ(__u64, node + MEMORY.left));
	queue_node(READ(__u64, node + MEMORY.right));
	return 0;
}

/* KVM has two sets of slots, and changes only the one that is not in use. */
__noinline int read_memory_slots(__u64 index, __u64 kvm)
{
	struct counter_reading *reading = &batch.readings[index % COUNTERS_BATCH];
	__u64 slots = READ(__u64, kvm + MEMORY.kvm_slots);
	__u64 generation = READ(__u64, slots + MEMORY.generation);
	__u64 node_offset = MEMORY.nodes + READ(int, slots + MEMORY.node_index) * MEMORY.node_bytes;

	batch.node_count = 0;
	queue_node(READ(__u64, slots + MEMORY.root));
	for (__u64 i = 0; i < COUNTERS_MEMORY_SLOTS && i < batch.node_count; i++)
		add_memory_slot(index, i, node_offset);
	if (READ(__u64, kvm + MEMORY.kvm_slots) != slots ||
	    READ(__u64, slots + MEMORY.generation) != generation)
		reading->memory_pages = reading->logged_pages = 0;
	return 0;
}

static __always_inline __u64 read_counter(__u64 address, int offset)
{
	return offset < 0 ? 0 : READ(__u64, address + offset);
}

__noinline int read_vcpu(__u64 index)
{
	struct counter_reading *reading = &batch.readings[index % COUNTERS_BATCH];
	__u64 vcpu = reading->vcpu, kvm = READ(__u64, vcpu + OWNER.vcpu_kvm);

	if (!vcpu_exists(vcpu, kvm, reading->tid))
		return 0;
	for (int i = 0; i < COUNTERS_OF_VCPU; i++)
		reading->of_vcpu[i] = read_counter(vcpu, batch.offsets.of_vcpu[i]);
	if (kvm != batch.last_kvm) {
		reading->has_vm = 1;
		for (int i = 0; i < COUNTERS_OF_VM; i++)
			reading->of_vm[i] = read_counter(kvm, batch.offsets.of_vm[i]);
		if (batch.offsets.has_memory)
			read_memory_slots(index, kvm);
	}
	if (READ(__u64, vcpu + OWNER.vcpu_kvm) == kvm && vcpu_exists(vcpu, kvm, reading->tid))
		batch.last_kvm = reading->kvm = kvm;
	return 0;
}

SEC("raw_tp")
int kvmstat_counter(void *context)
{
	for (__u64 i = 0; i < COUNTERS_BATCH && i < batch.count; i++)
		read_vcpu(i);
	return 0;
}
