/*
 * slots.bpf.h: gives each vCPU thread its slot, and takes it back.
 *
 * A table indexed by thread id is faster than task storage or a hash map, and needs no recent kernel.
 */
#pragma once

#include "agent/engines/bpf/maps.bpf.h"

struct thread {
	struct slot *slot;
	__u32 number; /* of the slot */
};

static __always_inline __u32 bank_at(__u64 now_ns)
{
	__u64 bank_switch = *(volatile __u64 *)&control.bank_switch;
	__u64 bank = bank_switch ^ (bank_switch - now_ns) >> 63;

	/* The mask must stay last: the verifier of Linux 5.10 loses track of bounds in an exclusive or. */
	barrier_var(bank);
	return bank & 1;
}

static __always_inline __u16 *slot_number_of(__u32 tid)
{
	__u32 index = tid / TIDS_PER_PIECE;
	__u16 *piece = bpf_map_lookup_elem(&slot_numbers, &index);

	return piece ? &piece[tid % TIDS_PER_PIECE] : NULL;
}

static __always_inline struct slot *slot_at(__u32 number)
{
	return bpf_map_lookup_elem(&slots, &number);
}

static __always_inline volatile __u64 *shortcut_of(__u32 tid)
{
	return &control.shortcuts[tid % SHORTCUT_COUNT];
}

/* Only the thread itself may call this. */
static __always_inline void slot_end(__u32 tid)
{
	__u16 *number = slot_number_of(tid);

	if (!number || !*number)
		return;
	struct slot *slot = slot_at(*number);

	if ((__u16)(*shortcut_of(tid) ^ tid) == *number)
		*shortcut_of(tid) = 0;
	*number = 0;
	if (!slot)
		return;
	slot->ended_ns = bpf_ktime_get_ns();
	if (pairing_is_pending(&slot->pairing))
		slot->banks[bank_at(slot->ended_ns)].unpaired++;
	slot->ended = 1;
}

/* Returns the number of a fresh slot for this thread, or 0. */
static __always_inline __u32 slot_take(__u32 pid, __u32 tid)
{
	__u16 *own = slot_number_of(tid);
	__u32 number = 0;

	/* A slot under this id belongs to an earlier thread, whose end was missed. */
	slot_end(tid);
	/* Without the test of slots_taken, a host with no free slot would lock the stack at every exit. */
	if (!own || control.slots_taken >= control.capacity.slots - 1 ||
	    bpf_map_pop_elem(&free_slots, &number))
		return 0;
	struct slot *slot = slot_at(number);

	if (!slot)
		return 0;
	slot->pid = pid;
	slot->tid = tid;
	slot->pairing.exit_ns = PAIRING_STRAY; /* which sends its first exit to learn the vCPU */
	slot->taken_ns = bpf_ktime_get_ns();
	if (bpf_ringbuf_output(&new_slots, &number, sizeof(number), 0)) {
		bpf_map_push_elem(&free_slots, &number, 0);
		return 0;
	}
	ATOMIC_ADD32(&control.slots_taken, 1);
	*own = number;
	bpf_map_update_elem(&vms, &pid, &pid, BPF_NOEXIST);
	return number;
}

/* Returns the number of the thread's slot, or SLOT_LIMIT. Not static, to be verified only once. */
__noinline int slot_find(__u32 pid, __u32 tid, int take)
{
	const __u16 *own = slot_number_of(tid);
	__u32 number = own ? *own : 0;
	const struct slot *slot = slot_at(number);

	if (!number || !slot || slot->pid != pid)
		number = take ? slot_take(pid, tid) : 0;
	if (!number)
		return SLOT_LIMIT;
	/* A shortcut in use stays, or two threads would fight over its cache line at every exit. */
	if (!*shortcut_of(tid))
		*shortcut_of(tid) = SHORTCUT(pid, tid, number);
	return number;
}

/* The process id and, below it, the thread id. Recent kernels compile the first way to three loads. */
static __always_inline __u64 current_ids(void)
{
	if (!SETTING(direct.tid_offset))
		return bpf_get_current_pid_tgid();
	__u64 task = (__u64)bpf_get_current_task_btf();

	return FIELD(u32, task, direct.pid_offset) << 32 | FIELD(u32, task, direct.tid_offset);
}

/* For any task. Most are no vCPU, which the shortcuts could not tell. */
static __always_inline int thread_of_task(struct thread *thread, __u32 tid)
{
	const __u16 *number = slot_number_of(tid);

	if (!number || LIKELY(!*number))
		return 0;
	thread->number = *number;
	thread->slot = slot_at(thread->number);
	return thread->slot != NULL;
}

static __always_inline void slot_forget_split(struct slot *slot)
{
	split_forget(&slot->split);
	slot->suspects.holder.lead_ns = slot->suspects.holder.pid = 0;
	slot->suspects.stack = slot->suspects.sleep_ns = 0;
}

/* Returns whether the running thread has a slot. With `take`, it gets one if any is left. */
static __always_inline int thread_find(struct thread *thread, int take)
{
	__u64 ids = current_ids(), number = *shortcut_of(ids) ^ ids;

	if (UNLIKELY(number >= SLOT_LIMIT))
		number = slot_find(ids >> 32, ids, take);
	thread->number = number;
	thread->slot = slot_at(number);
	return thread->slot != NULL;
}
