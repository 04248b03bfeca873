/*
 * waits.bpf.h: books what a vCPU waited for. Each function takes its input from the slot, and is not static,
 * to be verified only once.
 */
#pragma once

#include "agent/engines/bpf/slots.bpf.h"

/* Waits and sleeps are looked into from these lengths on, which keeps the cost to a few percent of them. */
#define LONG_WAIT_NS 20000
#define LONG_SLEEP_NS 50000
/* Shorter ones gather until they reach this. The one that fills the measure then stands for them all. */
#define SHORT_BATCH_NS 500000

/* Returns the time to book for this wait or sleep, which is 0 for most short ones. */
static __always_inline __u64 amount_to_book(__u64 time_ns, __u64 long_ns, unsigned long long *gathered_ns)
{
	if (time_ns >= long_ns)
		return time_ns;
	time_ns += *gathered_ns;
	*gathered_ns = time_ns < SHORT_BATCH_NS ? time_ns : 0;
	return time_ns < SHORT_BATCH_NS ? 0 : time_ns;
}

static __always_inline void book_unnamed(struct bank *bank, __u64 kind, __u64 time_ns)
{
	bank->has_waits = 1;
	bank->unnamed_ns[bounded(kind, WAITED_KIND_COUNT)] += time_ns;
}

/* Adds `slot->waited`. If all places are taken, the smallest loses its name. */
__noinline int book_named(__u32 slot_number, __u64 bank_number)
{
	struct slot *slot = slot_at(slot_number);

	if (!slot)
		return 0;
	struct bank *bank = &slot->banks[bounded(bank_number, 2)];
	const struct waited *new = &slot->waited;
	__u64 least = ~0ull; /* its time, and below that its index */

	for (__u64 i = 0; i < WAITED_PLACES; i++) {
		struct waited *place = &bank->waited[i];

		if (place->time_ns && place->name.words[0] == new->name.words[0] &&
		    place->name.words[1] == new->name.words[1] && place->kind == new->kind &&
		    (new->kind != WAITED_VM || place->pid == new->pid)) {
			place->time_ns += new->time_ns;
			return 0;
		}
		least = parts_least(least, place->time_ns * WAITED_PLACES + i);
	}
	barrier_var(least);
	struct waited *place = &bank->waited[least % WAITED_PLACES];

	book_unnamed(bank, place->kind, place->time_ns);
	*place = *new;
	return 0;
}

/* Takes one step of `slot->blame`. Returns whether there is more. */
__noinline int blame_one(__u32 slot_number, __u64 bank, __u32 cpu)
{
	const struct holders *holders = bpf_map_lookup_elem(&cpus, &cpu);
	struct slot *slot = slot_at(slot_number);
	__u64 share_ns;

	if (!slot || !holders)
		return 0;
	const struct holder *holder = blame_next(&slot->blame, holders, &share_ns);
	__u32 pid = holder->pid;

	chief_holder_vote(&slot->suspects.holder, holder, share_ns);
	if (!pid || pid == slot->pid) {
		book_unnamed(&slot->banks[bounded(bank, 2)], pid ? WAITED_OWN_THREADS : WAITED_IDLE_CPU,
			     share_ns);
	} else if (share_ns) {
		slot->waited = (struct waited){ share_ns, WAITED_PROCESS, pid, holder->name };
		if (bpf_map_lookup_elem(&vms, &pid))
			slot->waited.kind = WAITED_VM;
		book_named(slot_number, bank);
	}
	return slot->blame.left_ns != 0;
}

/* Walks all of `slot->blame`. */
__noinline int blame_all(__u32 slot_number, __u64 bank, __u32 cpu)
{
	for (int i = 0; i < HOLDER_COUNT; i++)
		if (!blame_one(slot_number, bank, cpu))
			break;
	return 0;
}

/* Books `amount_ns` to `slot->stack`, where the thread slept for `sleep_ns`. */
__noinline int book_sleep(__u32 slot_number, __u64 bank, __u32 kind, __u64 sleep_ns, __u64 amount_ns)
{
	struct slot *slot = slot_at(slot_number);
	__u64 key = 0;

	if (!slot)
		return 0;
	for (int i = 0; i < STACK_FRAMES; i++)
		key = (key ^ key >> 29 ^ slot->stack.frames[i]) * 0x9e3779b97f4a7c15;
	if (!bpf_map_lookup_elem(&stacks, &key))
		bpf_map_update_elem(&stacks, &key, &slot->stack, BPF_NOEXIST);
	if (sleep_ns > slot->suspects.sleep_ns) {
		slot->suspects.sleep_ns = sleep_ns;
		slot->suspects.stack = key;
	}
	if (kind == WAITED_PAGE) {
		book_unnamed(&slot->banks[bounded(bank, 2)], kind, amount_ns);
		return 0;
	}
	slot->waited = (struct waited){ amount_ns, kind, 0, { .words = { key } } };
	return book_named(slot_number, bank);
}
