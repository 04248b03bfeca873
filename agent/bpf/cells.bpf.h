/* cells.bpf.h: counts a sample in its cell, and decides who gets a cell from the pool. */
#pragma once

#include "agent/bpf/slots.bpf.h"

struct sample {
	__u64 duration_ns;
	__u32 bank;
	__u32 bucket; /* plus RANGE_SHIFT */
};

static __always_inline struct sample sample_of(__u64 now_ns, __u64 duration_ns)
{
	return (struct sample){ duration_ns, bank_at(now_ns), bucket_of(duration_ns) + RANGE_SHIFT };
}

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

/* Returns whether there was a cell for it. */
static __always_inline int cell_add(const struct thread *thread, const struct sample *sample, __u32 chain,
				    __u64 key)
{
	struct pool_cell *cell = cell_at(thread->slot->banks[sample->bank].chains[chain]);

	if (UNLIKELY(!cell || cell->key != key)) {
		__u32 number = cell_find(thread->number, sample->bank, chain, key);

		cell = cell_at(number);
		if (!number || !cell)
			return 0;
	}
	tally_add(&cell->tally, sample->duration_ns);
	cell->buckets[sample->bucket % RANGE_BUCKETS]++;
	return 1;
}

/* For codes that a guest cannot make up. The frequent ones of any one ISA each get a chain to themselves. */
static __always_inline void count_reason(const struct thread *thread, const struct sample *sample,
					 enum event_kind kind, __u64 code)
{
	__u32 range = sample->bucket / RANGE_BUCKETS;
	__u32 chain = ((__u32)code + kind * 5 + range * (REASON_CHAINS / 2)) % REASON_CHAINS;

	if (UNLIKELY(!cell_add(thread, sample, chain, KEY(kind, code, range))))
		thread->slot->banks[sample->bank].lost++;
}

static __always_inline void count_access(const struct thread *thread, const struct sample *sample,
					 enum event_kind kind, __u64 code)
{
	__u64 key = KEY(kind, code, sample->bucket / RANGE_BUCKETS);
	__u32 chain = REASON_CHAINS + (key * 0x9e3779b97f4a7c15 >> 56) % ACCESS_CHAINS;

	if (UNLIKELY(code >= KEY_CODE_OTHER || !cell_add(thread, sample, chain, key)))
		count_reason(thread, sample, kind, KEY_CODE_OTHER);
}
