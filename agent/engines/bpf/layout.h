/*
 * layout.h: the memory that the BPF programs share with the agent.
 *
 * Every vCPU thread has a slot, and draws cells from a pool of the whole host. Only that thread writes to
 * them, so counting a sample takes no lock and no atomic instruction. A slot has two banks of cells: one
 * fills while the agent empties the other.
 */
#pragma once

#include "agent/core/holders.h"
#include "agent/core/tally.h"
#include "agent/engines/bpf/settings.h"
#include "common/model/bucket.h"
#include "common/model/exit_class.h"

#define CACHE_ALIGNED __attribute__((aligned(64)))

/* Slots and cells are numbered from 1; number 0 means none, and stays zeroed. A slot's has 16 bits. */
#define SLOT_LIMIT 65536

/* The slot of every possible thread id, in pieces, because old kernels limit the size of a map's value. */
#define TID_LIMIT (4 * 1024 * 1024)
#define TIDS_PER_PIECE 4096

/*
 * A cache in front of that table, indexed by the low 16 bits of a thread's id. The first thread keeps an
 * entry. An exclusive or with the thread's ids leaves its slot's number, and for any other thread more.
 */
#define SHORTCUT_COUNT SLOT_LIMIT
#define SHORTCUT(pid, tid, number) (((unsigned long long)(pid) << 32 | (unsigned)(tid)) ^ (number))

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
	unsigned exit_code; /* for KIND_EXIT_BY_ACCESS */
	unsigned next;	    /* in its chain */
	/* An ordinary exit does not touch these. For `userspace`, the rest of the time is the VMM's. */
	struct parts parts;
	unsigned buckets[RANGE_BUCKETS] CACHE_ALIGNED;
};

/* A key is never 0. No guest address needs more bits than a key has room for. */
#define KEY_CODE_OTHER ((1ull << 58) - 1)
#define KEY_CODE_STOPPED (KEY_CODE_OTHER - 1)
#define KEY(kind, code, range) ((unsigned long long)(code) << 6 | ((kind) + 1) << 3 | (range))
#define KEY_CODE(key) ((key) >> 6)
#define KEY_KIND(key) (((key) >> 3 & 7) - 1)

/* The code in the key of a `vmexit` may state a class. */
#define CODE_WITH_CLASS(code, class) ((unsigned long long)(class) << 32 | (code))

/* The code in the key of an exit, given the `outcome` of its split_result. */
PAIRING_INLINE unsigned long long code_by_outcome(enum isa isa, unsigned code, unsigned outcome)
{
	if (outcome == SPLIT_STOPPED)
		return KEY_CODE_STOPPED;
	if (outcome == SPLIT_PAGE_WAIT)
		return CODE_WITH_CLASS(code, CLASS_MEMORY);
	return outcome == SPLIT_HALTED && !exit_is_halt(isa, code) ? CODE_WITH_CLASS(code, CLASS_IDLE) : code;
}

/*
 * An exit with a known access is counted under that access, so that the agent can tell its class and name its
 * device. The code in such a key is an ACCESS, which is never 0.
 */
#define KIND_EXIT_BY_ACCESS EVENT_KIND_COUNT
#define ACCESS(kind, code) ((unsigned long long)(code) << 2 | (kind))
#define ACCESS_KIND(access) ((access)&3)
#define ACCESS_CODE(access) ((access) >> 2)
#define ACCESS_CODE_OTHER (1ull << 55)
/* A thread gets so many of those cells in a bank. Its further exits are counted by class. */
#define EXIT_ACCESS_CELLS 64

/*
 * Guests choose ports, addresses and MSR numbers. Those keys have shares of the pool and chains of their
 * own, so that no number of them takes room or speed from exit reasons and the `other` cells.
 */
enum share { SHARE_REASONS, SHARE_ACCESSES, SHARE_EXIT_ACCESSES, SHARE_COUNT };

/* The size of the pool. capacity.h derives it from the host's CPUs. */
struct capacity {
	unsigned slots, cells;
	/*
	 * In each bank, a share has a reserve for the first cells of every thread, which no other can take,
	 * and cells that VMs compete for. The rest is slack, as CPUs check these limits without a lock.
	 */
	unsigned assured[SHARE_COUNT], contested[SHARE_COUNT];
};

#define ASSURED_CELLS(share) ((share) == SHARE_REASONS ? 12 : 4)

#define REASON_CHAINS 128
#define ACCESS_CHAINS 128
#define CHAIN_COUNT (REASON_CHAINS + ACCESS_CHAINS)
#define CHAIN_MAX_CELLS 32

enum waited_kind {
	WAITED_PROCESS, /* all of one name together */
	WAITED_VM,
	WAITED_OWN_THREADS,
	WAITED_IDLE_CPU, /* which takes a while to wake */
	WAITED_QUOTA,
	WAITED_PAGE, /* in a halt */
	WAITED_IN_KVM,
	WAITED_IN_VMM,
	WAITED_KIND_COUNT
};

struct waited {
	unsigned long long time_ns; /* 0 in a free place */
	unsigned kind, pid;
	union holder_name name; /* of a sleep, the first word is the key of its stack */
};

/* Every thread has its own places for waits and slow samples, so no guest can take those of another. */
#define WAITED_PLACES 8
#define SLOW_PLACES 2
#define SLOW_FROM_NS 1000000

#define STACK_FRAMES 16
#define STACK_COUNT 2048

/* Return addresses from the innermost on, and then zeroes. */
struct stack {
	unsigned long long frames[STACK_FRAMES];
};

/* What is known of the cause of the present exit's length. */
struct suspects {
	struct chief_holder holder;
	unsigned long long stack, sleep_ns; /* of its longest sleep */
};

struct slow_record {
	unsigned long long end_ns, duration_ns; /* 0 in a free place */
	unsigned long long key, access;		/* the access may be 0 */
	struct parts parts;
	struct suspects suspects;
};

/* It starts zeroed, and the agent zeroes it again. */
struct bank {
	unsigned chains[CHAIN_COUNT] CACHE_ALIGNED; /* the first cell of each */
	unsigned cells[SHARE_COUNT];
	unsigned unpaired, lost, has_waits;
	unsigned long long unnamed_ns[WAITED_KIND_COUNT];
	struct waited waited[WAITED_PLACES];
	struct slow_record slow[SLOW_PLACES];
};

/* An exit that was open when a bank ended, as far as it had come at some time from then on. */
struct exit_so_far {
	unsigned long long bank_end_ns;
	unsigned long long exit_ns, seen_ns;
	unsigned long long wakeup_ns, stopped_ns;
	unsigned code, outcome;
};

/* For a vCPU whose number the kernel does not reveal. */
#define VCPU_UNKNOWN 0x7fffffffu

struct slot {
	/* All that an ordinary exit touches is in the first cache line, which ends with `split.flags`. */
	struct pairing pairing;
	struct split split;
	struct suspects suspects;
	/* The scheduler's queue that it was last in, and for how long that had been throttled by then. */
	unsigned long long queue, queue_throttled_ns;
	unsigned out_cpu, was_throttled;
	/* Short waits and sleeps gather here, until one of them is looked into on behalf of all. */
	unsigned long long short_waits_ns, short_sleeps_ns;
	unsigned long long vcpu_address; /* of its struct kvm_vcpu, or 0 */
	unsigned pid;
	unsigned vcpu_plus_one; /* KVM's id for the vCPU; 0 until its first exit */
	unsigned tid;
	unsigned short index_plus_one; /* as in struct thread_id */
	unsigned short ended; /* the thread will not write again, and the slot is the agent's to free */
	unsigned long long taken_ns, first_exit_ns, ended_ns;
	struct exit_so_far straddler; /* the last exit that ended after the bank in which it began */
	/* Old verifiers let no pointer into a function that they verify only once, so these pass here. */
	struct blame blame;
	struct waited waited;
	struct stack stack;
	struct slow_record slow;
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
	unsigned long long last_bank_switch;
	unsigned isa;
	struct capacity capacity;
	struct settings settings; /* for functions that are not inlined */
	unsigned slots_taken CACHE_ALIGNED;
	unsigned long long lost; /* exits with no slot or no reason; it only grows */
	/* These start within the 32 KB that an instruction's offset reaches. */
	unsigned char short_buckets[SHORT_STEPS] CACHE_ALIGNED; /* indexes into a cell's */
	unsigned long long shortcuts[SHORTCUT_COUNT];
	struct usage usage[2][SHARE_COUNT];
};

#define BANK_SWITCH(time_ns, bank) (((unsigned long long)(time_ns) & ~1ull) | (bank))
#define BANK_SWITCH_NEVER ((1ull << 63) - 1)
