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

/* Loads a field of a kernel struct whose type the verifier knows. The loader writes in its offset. */
#define FIELD(width, pointer, field)                                                                 \
	({                                                                                           \
		__u64 value;                                                                         \
		asm volatile("%0 = *(" #width " *)(%1 - %2)"                                         \
			     : "=r"(value)                                                           \
			     : "r"(pointer),                                                         \
			       "i"(FIELD_PLACEHOLDER + __builtin_offsetof(struct settings, field))); \
		value;                                                                               \
	})

static __always_inline __u64 read_by_helper(__u64 address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

/* With the cast this is one guarded load. The helper takes longer than all the rest of a sample. */
static __always_inline __u64 read_kernel_word(__u64 address)
{
	__u64 *(*const cast)(__u64 address, __u32 type_id) = (void *)CAST_PLACEHOLDER;

	if (SETTING(direct.cast_function_id))
		return *cast(address, SETTING(direct.word_type_id));
	return read_by_helper(address);
}

struct control control;

/* The loader sizes the maps that state no size here. */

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
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct slot));
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct pool_cell));
} cells SEC(".maps");

/* Stacks keep the numbers in use low, and with them the part of the arrays that the agent has to map. */
struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(value_size, sizeof(__u32));
} free_slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_STACK);
	__uint(value_size, sizeof(__u32));
} free_cells SEC(".maps");

/* The number of each slot that was taken. There is room for all: a record takes 16 bytes. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} new_slots SEC(".maps");

/* Indexed by CPU. A vCPU that has moved reads the ring of the CPU on which it waited. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* which aligns it to cache lines */
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct holders));
} cpus SEC(".maps");

/* The processes that have had a vCPU. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} vms SEC(".maps");

/* Where vCPUs slept, by a hash of the frames. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, STACK_COUNT);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(struct stack));
} stacks SEC(".maps");
