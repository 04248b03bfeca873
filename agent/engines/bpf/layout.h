/*
 * layout.h: the memory that the BPF programs share with the agent.
 *
 * Every vCPU thread has a slot, and draws cells from a pool of the whole host. Only that thread writes to
 * them, so counting a sample takes no lock and no atomic instruction. A slot has two banks of cells: one
 * fills while the agent empties the other.
 */
#pragma once

#include "agent/core/pairing.h"
#include "agent/core/tally.h"
#include "common/model/bucket.h"

#define CACHE_ALIGNED __attribute__((aligned(64)))

/* Slots and cells are numbered from 1 in 16 bits; number 0 means none, and stays zeroed. */
#define SLOT_COUNT 4096
#define CELL_COUNT 65536

/* The slot of every possible thread id, in pieces, because old kernels limit the size of a map's value. */
#define TID_LIMIT (4 * 1024 * 1024)
#define TIDS_PER_PIECE 4096

/* A cache in front of that table, indexed by thread id modulo its size. The first thread keeps an entry. */
#define SHORTCUT_COUNT 16384
#define SHORTCUT(pid, tid, number) \
	((unsigned long long)(pid) << 38 | (unsigned long long)(tid) << 16 | (number))

/*
 * A cell holds the samples of one thread and reason within one range of 16 powers of two. One range, from
 * 64 ns to 4 ms, has nearly all of them, so a cell is a quarter of the size that all buckets would take.
 */
#define RANGE_BUCKETS 128
#define RANGE_SHIFT 96

/* The buckets of short samples, all in one range and none narrower than a step, are read from a table. */
#define SHORT_RANGE 1
#define SHORT_FROM_NS 64
#define SHORT_STEP_NS 8
#define SHORT_STEPS 8192

struct pool_cell {
	unsigned long long key;
	struct tally tally;
	unsigned short next; /* in its chain */
	unsigned buckets[RANGE_BUCKETS] CACHE_ALIGNED;
};

/* A key is never 0. No guest address needs more bits than a key has room for. */
#define KEY_CODE_OTHER ((1ull << 58) - 1)
#define KEY(kind, code, range) ((unsigned long long)(code) << 6 | ((kind) + 1) << 3 | (range))
#define KEY_CODE(key) ((key) >> 6)
#define KEY_KIND(key) (((key) >> 3 & 7) - 1)
#define KEY_RANGE(key) ((key)&7)

/*
 * Guests choose ports, addresses and MSR numbers. Those keys have a share of the pool and chains of their
 * own, so that no number of them takes room or speed from exit reasons and the `other` cells.
 */
enum share { SHARE_REASONS, SHARE_ACCESSES, SHARE_COUNT };

/*
 * In each bank, a share has a reserve for the first cells of every thread, which no other can take, and
 * cells that VMs compete for. The rest of the pool is slack, as CPUs check these limits without a lock.
 */
#define ASSURED_THREADS 1024
#define ASSURED_CELLS(share) ((share) == SHARE_REASONS ? 12 : 4)
#define CONTESTED_CELLS(share) ((share) == SHARE_REASONS ? 8192 : 7680)

#define REASON_CHAINS 128
#define ACCESS_CHAINS 256
#define CHAIN_COUNT (REASON_CHAINS + ACCESS_CHAINS)
#define CHAIN_MAX_CELLS 32

/* It starts zeroed, and the agent zeroes it again. */
struct bank {
	unsigned short chains[CHAIN_COUNT] CACHE_ALIGNED; /* the first cell of each */
	unsigned cells[SHARE_COUNT];
	unsigned unpaired, lost;
};

/* For a vCPU whose number the kernel does not reveal. */
#define VCPU_UNKNOWN 0x7fffffffu

struct slot {
	/* All that an exit touches is in the first cache line. */
	struct pairing pairing;
	unsigned pid;
	unsigned vcpu_plus_one; /* KVM's id for the vCPU; 0 until its first exit */
	unsigned tid;
	unsigned short index_plus_one; /* as in struct thread_id */
	unsigned short ended; /* the thread will not write again, and the slot is the agent's to free */
	unsigned long long taken_ns, ended_ns;
	struct bank banks[2];
};

/* VMs are told apart by their process id modulo this. Two that collide share one VM's allowance. */
#define VM_COUNTERS 4096

/* The cells taken from one share in one bank. */
struct usage {
	unsigned assured CACHE_ALIGNED;
	unsigned contested, contested_by_vm[VM_COUNTERS];
};

struct control {
	/* Samples that end before this time go to the bank in its lowest bit, and later ones to the other. */
	unsigned long long bank_switch;
	unsigned isa;
	unsigned slots_taken CACHE_ALIGNED;
	unsigned long long lost; /* exits with no slot or no reason; it only grows */
	struct usage usage[2][SHARE_COUNT];
	unsigned char short_buckets[SHORT_STEPS]; /* indexes into a cell's */
	unsigned long long shortcuts[SHORTCUT_COUNT];
};

#define BANK_SWITCH(time_ns, bank) (((unsigned long long)(time_ns) & ~1ull) | (bank))
#define BANK_SWITCH_NEVER ((1ull << 63) - 1)

/* What lets programs read kernel memory with no call, from Linux 6.2 on. Otherwise it is all 0. */
struct direct_reads {
	unsigned cast_function_id,
		word_type_id;		 /* in BTF: bpf_rdonly_cast, and a struct of one 64-bit word */
	unsigned tid_offset, pid_offset; /* in struct task_struct */
};

/* Fixed before loading, so that the verifier removes the code that this host does not need. */
struct settings {
	unsigned events;	       /* a bit for each kind */
	unsigned entry_ends_userspace; /* where there is no kvm_fpu to come first */
	/* In bytes from the start of struct kvm_vcpu, or from the VMCB; 0 if unknown. */
	unsigned vcpu_id_offset, vcpu_index_offset, vmx_reason_offset, vmcb_offset, svm_code_offset;
	struct direct_reads direct;
};

/* Programs move this plus a field's offset into a register, and the loader puts the field in its place. */
#define SETTING_PLACEHOLDER 0x6b760000

/*
 * Programs call the cast as a helper of this number, and the loader puts the kernel function in its place.
 * libbpf could link it, but where it is missing would look through all modules, which needs CAP_SYS_ADMIN.
 */
#define CAST_PLACEHOLDER 0x6b766d
