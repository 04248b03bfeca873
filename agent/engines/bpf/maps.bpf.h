/* maps.bpf.h: the maps and globals of the BPF programs. layout.h describes what is in them. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/engines/bpf/layout.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Spelled out, because new compilers turn the builtins into an instruction that came with Linux 5.12. */
#define ATOMIC_ADD32(counter, amount) \
	asm volatile("lock *(u32 *)(%0 + 0) += %1" : : "r"(counter), "r"((unsigned)(amount)) : "memory")
#define ATOMIC_ADD64(counter, amount) \
	asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(counter), "r"((__u64)(amount)) : "memory")

/*
 * For an index that is known to be below `limit`, but not to the verifier. In C the compiler may check one
 * copy of it and use another, which old verifiers cannot follow.
 */
static __always_inline __u64 bounded(__u64 index, const int limit)
{
	asm volatile("if %0 < %1 goto +1\n%0 = 0" : "+r"(index) : "i"(limit));
	return index;
}

/*
 * A field of `struct settings`, which the loader writes into the instruction. Read-only data would cost a
 * load from a page of its own at each use. It works only in code that is inlined into a program.
 */
#define SETTING(field)                                                                                 \
	({                                                                                             \
		__u64 value;                                                                           \
		asm volatile("%0 = %1"                                                                 \
			     : "=r"(value)                                                             \
			     : "i"(SETTING_PLACEHOLDER + __builtin_offsetof(struct settings, field))); \
		value;                                                                                 \
	})

struct control control;

/* The verifier turns a look-up in an array into a few instructions; any other kind of map costs a call. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, TID_LIMIT / TIDS_PER_PIECE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, TIDS_PER_PIECE * sizeof(__u16));
} slot_numbers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, SLOT_COUNT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct slot));
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CELL_COUNT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct pool_cell));
} cells SEC(".maps");

/* Stacks keep the numbers in use low, and with them the part of the arrays that the agent has to map. */
struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(max_entries, SLOT_COUNT);
	__uint(value_size, sizeof(__u32));
} free_slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(max_entries, CELL_COUNT);
	__uint(value_size, sizeof(__u32));
} free_cells SEC(".maps");

/* The number of each slot that was taken. There is room for all: a record takes 16 bytes. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SLOT_COUNT * 16);
} new_slots SEC(".maps");
