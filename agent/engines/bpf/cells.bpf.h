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
	int assured = *of_thread < ASSURED_CELLS(share) && usage->assured < control.capacity.assured[share];
	__u32 number = 0;

	if ((!assured && usage->contested + *of_vm >= control.capacity.contested[share]) ||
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
__noinline int cell_find(__u32 slot_number, __u64 bank, __u64 chain, __u64 key, __u32 exit_code)
{
	struct slot *slot = slot_at(slot_number);
	struct pool_cell *cell;

	if (!slot)
		return 0;
	bank = bounded(bank, 2);
	chain = bounded(chain, CHAIN_COUNT);
	__u32 *first = &slot->banks[bank].chains[chain], number = *first;

	for (int length = 1; number; length++, number = cell->next) {
		cell = cell_at(number);
		if (cell && cell->key == key && cell->exit_code == exit_code)
			return number;
		if (!cell || length == CHAIN_MAX_CELLS)
			return 0;
	}
	if (chain < REASON_CHAINS)
		number = cell_take(slot, bank, SHARE_REASONS);
	else if (KEY_KIND(key) != KIND_EXIT_BY_ACCESS)
		number = cell_take(slot, bank, SHARE_ACCESSES);
	else if (slot->banks[bank].cells[SHARE_EXIT_ACCESSES] < EXIT_ACCESS_CELLS)
		number = cell_take(slot, bank, SHARE_EXIT_ACCESSES);
	cell = cell_at(number);
	if (!number || !cell)
		return 0;
	cell->key = key;
	cell->exit_code = exit_code;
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
	return REASON_CHAINS + (key * 0x9e3779b97f4a7c15 >> 57) % ACCESS_CHAINS;
}

static __always_inline __u32 range_of(__u64 duration_ns)
{
	return (bucket_of(duration_ns) + RANGE_SHIFT) / RANGE_BUCKETS;
}

/* Returns the cell's number. Without a cell the sample is lost. Not static, to be verified only once. */
__noinline int count_in(__u32 number, __u32 slot_number, __u64 bank, __u64 duration_ns)
{
	struct pool_cell *cell = cell_at(number);

	if (number && cell) {
		tally_add(&cell->tally, duration_ns);
		cell->buckets[(bucket_of(duration_ns) + RANGE_SHIFT) % RANGE_BUCKETS]++;
		return number;
	}
	struct slot *slot = slot_at(slot_number);

	if (slot)
		slot->banks[bounded(bank, 2)].lost++;
	return 0;
}

/* Counts any sample, and returns the number of its cell or 0. Not static, to be verified only once. */
__noinline int count_slowly(__u32 slot_number, __u64 bank, __u32 kind, __u64 code, __u64 duration_ns)
{
	__u32 range = range_of(duration_ns), number = 0;

	if (event_is_access(kind) && code != KEY_CODE_STOPPED) {
		__u64 key = KEY(kind, code, range);

		if (code < KEY_CODE_STOPPED)
			number = cell_find(slot_number, bank, access_chain(key), key, 0);
		code = KEY_CODE_OTHER;
	}
	if (!number)
		number = cell_find(slot_number, bank, reason_chain(kind, code, range), KEY(kind, code, range),
				   0);
	return count_in(number, slot_number, bank, duration_ns);
}

/* The same for an exit whose `access` is known. Where its VM has made up too many, it keeps its class. */
__noinline int count_exit_slowly(__u32 slot_number, __u64 bank, __u32 code, __u64 access, __u64 duration_ns)
{
	__u64 key = KEY(KIND_EXIT_BY_ACCESS, access, range_of(duration_ns));
	__u32 number = cell_find(slot_number, bank, access_chain(key), key, code);

	if (number)
		return count_in(number, slot_number, bank, duration_ns);
	__u32 class = class_of_access(control.isa, code, ACCESS_KIND(access), ACCESS_CODE(access));

	return count_slowly(slot_number, bank, EVENT_VMEXIT, CODE_WITH_CLASS(code, class), duration_ns);
}

static __always_inline int is_short(__u64 duration_ns)
{
	return duration_ns - SHORT_FROM_NS < SHORT_STEPS * SHORT_STEP_NS - SHORT_FROM_NS;
}

/*
 * Counts a sample that is_short, and adds `*vmm_ns` to its parts if `has_vmm`. Usually its cell is first in
 * its chain. `exit_code` matters only for KIND_EXIT_BY_ACCESS.
 */
static __always_inline void count_short(const struct thread *thread, __u32 bank, __u32 kind, __u64 code,
					__u32 exit_code, __u64 duration_ns, int has_vmm)
{
	/* Without this, clang hoists work for all kinds of event above the tests that the verifier prunes. */
	barrier_var(duration_ns);
	const int by_access = kind == KIND_EXIT_BY_ACCESS;
	__u64 key = KEY(kind, code, SHORT_RANGE);
	__u32 chain = by_access || event_is_access(kind) ? access_chain(key)
							 : reason_chain(kind, code, SHORT_RANGE);
	struct pool_cell *cell = cell_at(thread->slot->banks[bank].chains[chain]);

	if (LIKELY(cell && cell->key == key && (!by_access || cell->exit_code == exit_code) &&
		   (!event_is_access(kind) || code < KEY_CODE_STOPPED))) {
		cell->buckets[control.short_buckets[duration_ns / SHORT_STEP_NS % SHORT_STEPS] %
			      RANGE_BUCKETS]++;
		tally_add(&cell->tally, duration_ns);
	} else {
		__u32 number = by_access
				       ? count_exit_slowly(thread->number, bank, exit_code, code, duration_ns)
				       : count_slowly(thread->number, bank, kind, code, duration_ns);

		cell = cell_at(number);
		if (!number || !cell)
			return;
	}
	if (has_vmm)
		cell->parts.vmm_ns += thread->slot->split.exit.vmm_ns;
}

static __always_inline void cell_add_parts(__u32 number, const struct parts *parts)
{
	struct pool_cell *cell = cell_at(number);

	if (number && cell)
		parts_add(&cell->parts, parts);
}
