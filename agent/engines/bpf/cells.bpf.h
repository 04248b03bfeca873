/* cells.bpf.h: counts a sample in its cell, and decides who gets a cell from the pool. */
#pragma once

#include "agent/engines/bpf/slots.bpf.h"

static __always_inline struct pool_cell *cell_at(__u32 number)
{
	return bpf_map_lookup_elem(&cells, &number);
}

/* A VM may take a contested cell while it has fewer than are left, so it never gets more than half. */
static __always_inline __u32 cell_take(struct slot *slot, __u32 bank, enum share share)
{
	struct usage *usage = &control.usage[bank][share];
	__u32 *of_thread = &slot->banks[bank].cells[share];
	__u32 *of_vm = &usage->contested_by_vm[slot->pid % VM_COUNTERS];
	int assured =
		*of_thread < ASSURED_CELLS(share) && usage->assured < ASSURED_THREADS * ASSURED_CELLS(share);
	__u32 number = 0;

	if ((!assured && usage->contested + *of_vm >= CONTESTED_CELLS(share)) ||
	    bpf_map_pop_elem(&free_cells, &number))
		return 0;
	if (assured) {
		ATOMIC_ADD32(&usage->assured, 1);
	} else {
		ATOMIC_ADD32(&usage->contested, 1);
		ATOMIC_ADD32(of_vm, 1);
	}
	++*of_thread;
	return number;
}

/* Returns the number of the cell for `key`, which may be new, or 0. Not static, to be verified only once. */
__noinline int cell_find(__u32 slot_number, __u64 bank, __u64 chain, __u64 key)
{
	struct slot *slot = slot_at(slot_number);
	struct pool_cell *cell;

	if (!slot)
		return 0;
	bank = bounded(bank, 2);
	chain = bounded(chain, CHAIN_COUNT);
	__u16 *first = &slot->banks[bank].chains[chain];
	__u32 number = *first;

	for (int length = 1; number; length++, number = cell->next) {
		cell = cell_at(number);
		if (cell && cell->key == key)
			return number;
		if (!cell || length == CHAIN_MAX_CELLS)
			return 0;
	}
	number = cell_take(slot, bank, chain < REASON_CHAINS ? SHARE_REASONS : SHARE_ACCESSES);
	cell = cell_at(number);
	if (!number || !cell)
		return 0;
	cell->key = key;
	cell->next = *first;
	*first = number;
	return number;
}

/* For codes that a guest cannot make up. The frequent ones of any one ISA each get a chain to themselves. */
static __always_inline __u32 reason_chain(__u32 kind, __u32 code, __u32 range)
{
	return (code + kind * 5 + range * (REASON_CHAINS / 2)) % REASON_CHAINS;
}

static __always_inline __u32 access_chain(__u64 key)
{
	return REASON_CHAINS + (key * 0x9e3779b97f4a7c15 >> 56) % ACCESS_CHAINS;
}

/* Counts any sample. Not static, to be verified only once. */
__noinline int count_slowly(__u32 slot_number, __u64 bank, __u32 kind, __u64 code, __u64 duration_ns)
{
	__u32 bucket = bucket_of(duration_ns) + RANGE_SHIFT, range = bucket / RANGE_BUCKETS, number = 0;

	if (event_is_access(kind)) {
		__u64 key = KEY(kind, code, range);

		if (code < KEY_CODE_OTHER)
			number = cell_find(slot_number, bank, access_chain(key), key);
		code = KEY_CODE_OTHER;
	}
	if (!number)
		number =
			cell_find(slot_number, bank, reason_chain(kind, code, range), KEY(kind, code, range));
	struct pool_cell *cell = cell_at(number);

	if (number && cell) {
		tally_add(&cell->tally, duration_ns);
		cell->buckets[bucket % RANGE_BUCKETS]++;
		return 0;
	}
	struct slot *slot = slot_at(slot_number);

	if (slot)
		slot->banks[bounded(bank, 2)].lost++;
	return 0;
}

/* Counts the usual sample, a short one whose cell is first in its chain. Returns whether this is one. */
static __always_inline int count_quickly(const struct bank *bank, enum event_kind kind, __u64 code,
					 __u64 duration_ns)
{
	__u64 key = KEY(kind, code, SHORT_RANGE), step = duration_ns / SHORT_STEP_NS;

	if (step >= SHORT_STEPS || duration_ns < SHORT_FROM_NS || code >= KEY_CODE_OTHER)
		return 0;
	struct pool_cell *cell =
		cell_at(bank->chains[event_is_access(kind) ? access_chain(key)
							   : reason_chain(kind, code, SHORT_RANGE)]);

	if (!cell || cell->key != key)
		return 0;
	barrier_var(step);
	cell->buckets[control.short_buckets[step % SHORT_STEPS] % RANGE_BUCKETS]++;
	tally_add(&cell->tally, duration_ns);
	return 1;
}

static __always_inline void count(const struct thread *thread, __u32 bank, enum event_kind kind, __u64 code,
				  __u64 duration_ns)
{
	/* Without this, clang hoists work for all kinds of event above the tests that the verifier prunes. */
	barrier_var(duration_ns);
	if (UNLIKELY(!count_quickly(&thread->slot->banks[bank], kind, code, duration_ns)))
		count_slowly(thread->number, bank, kind, code, duration_ns);
}
