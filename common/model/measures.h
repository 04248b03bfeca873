/*
 * measures.h: the table of the numbers that a VM or a cell carries and that merge by adding.
 *
 * Merging, checking, the wire, both stores, JSON Lines, columns and /metrics all walk this table, so a new
 * measure is the code that reads it and one row here.
 */
#pragma once

#include "common/base/arena.h"

/*
 * An id is stored and sent: it is below 64, never changes, and is never used again. Ids leave no gaps.
 * A gauge does not add, so it is kept as its value times the time: pages_4k_ns / counted_ns is a mean.
 */
/* clang-format off */
#define MEASURE_TABLE(ROW) \
	ROW(0, PRESENT_NS,     "present_ns",     OF_VM,   NANOSECONDS, "the time that the VM was on its host") \
	ROW(1, VCPU_NS,        "vcpu_ns",        OF_VM,   NANOSECONDS, "that time, over all its vCPUs") \
	ROW(2, WATCHED_NS,     "watched_ns",     OF_VM,   NANOSECONDS, "the vCPU time that /proc accounts for") \
	ROW(3, RUNQ_NS,        "runq_ns",        OF_VM,   NANOSECONDS, "of watched_ns, the wait for a host CPU") \
	ROW(4, HOST_CPU_NS,    "host_cpu_ns",    OF_VM,   NANOSECONDS, "of watched_ns, the CPU time outside the guest") \
	ROW(5, KERNEL_TIME,    "kernel_time",    OF_CELL, NANOSECONDS, "time on a CPU, in the host's kernel") \
	ROW(6, VMM_TIME,       "vmm_time",       OF_CELL, NANOSECONDS, "time on a CPU, on a trip to the VMM") \
	ROW(7, WAITING_TIME,   "waiting_time",   OF_CELL, NANOSECONDS, "time runnable, while something else had the CPU") \
	ROW(8, THROTTLED_TIME, "throttled_time", OF_CELL, NANOSECONDS, "time runnable, held back by a CPU quota") \
	ROW(9, ASLEEP_TIME,    "asleep_time",    OF_CELL, NANOSECONDS, "time blocked; for a halt, idle") \
	ROW(10, WORKING_NS,    "working_ns",     OF_VM,   NANOSECONDS, "the vCPU time in which the guest had work") \
	ROW(11, OVERHEAD_NS,   "overhead_ns",    OF_VM,   NANOSECONDS, "of working_ns, the time outside the guest") \
	ROW(12, STOPPED_NS,    "stopped_ns",     OF_VM,   NANOSECONDS, "the vCPU time for which the VM was stopped") \
	ROW(13, SPLIT_NS,      "split_ns",       OF_VM,   NANOSECONDS, "the vCPU time for which parts were measured") \
	ROW(14, FOLLOWED_NS,   "followed_ns",    OF_VM,   NANOSECONDS, "the vCPU time for which exits were followed") \
	ROW(15, TALLIED_NS,    "tallied_ns",     OF_VM,   NANOSECONDS, "the share of vcpu_ns that came with working_ns") \
	ROW(16, COUNTED_NS,          "counted_ns",          OF_VM, NANOSECONDS, "the VM's time that KVM's counters cover") \
	ROW(17, PAGES_4K_NS,         "pages_4k_ns",         OF_VM, NANOSECONDS, "the 4 KiB pages that KVM maps, times counted_ns") \
	ROW(18, PAGES_2M_NS,         "pages_2m_ns",         OF_VM, NANOSECONDS, "the 2 MiB pages that KVM maps, times counted_ns") \
	ROW(19, PAGES_1G_NS,         "pages_1g_ns",         OF_VM, NANOSECONDS, "the 1 GiB pages that KVM maps, times counted_ns") \
	ROW(20, FAULTS_TAKEN,        "faults_taken",        OF_VM, EVENTS,      "the page faults that reached KVM") \
	ROW(21, FAULTS_FIXED,        "faults_fixed",        OF_VM, EVENTS,      "of faults_taken, those that mapped a page") \
	ROW(22, POLL_SUCCESS_NS,     "poll_success_ns",     OF_VM, NANOSECONDS, "the vCPU time of halt polling that ended in a wake-up") \
	ROW(23, POLL_FAIL_NS,        "poll_fail_ns",        OF_VM, NANOSECONDS, "the vCPU time of halt polling that ended in a sleep") \
	ROW(24, NESTED_ENTRIES,      "nested_entries",      OF_VM, EVENTS,      "the times that the guest entered a guest of its own") \
	ROW(25, NESTED_NS,           "nested_ns",           OF_VM, NANOSECONDS, "the vCPU time in such a guest, from one look a quantum") \
	ROW(26, DIRTY_LOGGING_NS,    "dirty_logging_ns",    OF_VM, NANOSECONDS, "of counted_ns, with most memory logged, as in a migration") \
	ROW(27, APICV_OFF_NS,        "apicv_off_ns",        OF_VM, NANOSECONDS, "of counted_ns, without APICv or AVIC") \
	ROW(28, APICV_DISABLED_NS,   "apicv_disabled_ns",   OF_VM, NANOSECONDS, "of apicv_off_ns, as the host lacks or disables it") \
	ROW(29, APICV_HYPERV_NS,     "apicv_hyperv_ns",     OF_VM, NANOSECONDS, "of apicv_off_ns, for Hyper-V's AutoEOI") \
	ROW(30, APICV_PIT_NS,        "apicv_pit_ns",        OF_VM, NANOSECONDS, "of apicv_off_ns, for a PIT that reinjects ticks") \
	ROW(31, APICV_IRQ_WINDOW_NS, "apicv_irq_window_ns", OF_VM, NANOSECONDS, "of apicv_off_ns, for an interrupt from the PIC") \
	ROW(32, APICV_APIC_SETUP_NS, "apicv_apic_setup_ns", OF_VM, NANOSECONDS, "of apicv_off_ns, for the mode, ids or address of the APICs") \
	ROW(33, APICV_ABSENT_NS,     "apicv_absent_ns",     OF_VM, NANOSECONDS, "of apicv_off_ns, as the APIC is not in the kernel") \
	ROW(34, APICV_SEV_NS,        "apicv_sev_ns",        OF_VM, NANOSECONDS, "of apicv_off_ns, for encrypted memory")

#define MEASURE_ID(id, symbol, ...) MEASURE_##symbol = (id),
enum measure { MEASURE_TABLE(MEASURE_ID) MEASURE_COUNT };
/* clang-format on */

enum measure_scope { MEASURE_OF_VM, MEASURE_OF_CELL };
enum measure_unit { MEASURE_NANOSECONDS, MEASURE_EVENTS };

struct measure_def {
	const char *name; /* in JSON Lines, and as a column */
	enum measure_scope scope;
	enum measure_unit unit;
	const char *help;
};

/* Indexed by id. */
extern const struct measure_def measure_table[MEASURE_COUNT];

/* A set of measures has a bit for each id. */
#define MEASURE_BIT(id) (UINT64_C(1) << (id))
#define MEASURE_BIT_IF_OF_VM(id, symbol, name, scope, ...) \
	| (uint64_t)(MEASURE_##scope == MEASURE_OF_VM) << (id)
#define MEASURES_KNOWN (UINT64_MAX >> (64 - MEASURE_COUNT))
#define MEASURES_OF_VM (0 MEASURE_TABLE(MEASURE_BIT_IF_OF_VM))
#define MEASURES_OF_CELL (MEASURES_KNOWN & ~MEASURES_OF_VM)
/* The five parts into which the time of an exit is split. They add up to no more than their cell's total. */
#define MEASURES_OF_PARTS (MEASURE_BIT(MEASURE_ASLEEP_TIME + 1) - MEASURE_BIT(MEASURE_KERNEL_TIME))

/* Runs its body with `id` set to each member of a set, in ascending order. */
#define FOR_EACH_MEASURE(id, set)                                                                            \
	for (uint64_t id##_left = (set), id; id##_left && (id = __builtin_ctzll(id##_left), (void)id, true); \
	     id##_left &= id##_left - 1)

/* The values of those that were measured, which is not the same as their being 0. Zeroed, it has none. */
struct measures {
	uint64_t measured;
	const u128 *values; /* one for each member of `measured`, by ascending id */
};

static inline size_t measures_count(const struct measures *measures)
{
	return __builtin_popcountll(measures->measured);
}

static inline bool measures_have(const struct measures *measures, enum measure id)
{
	return measures->measured >> id & 1;
}

/* It is 0 if it was not measured. */
static inline u128 measures_get(const struct measures *measures, enum measure id)
{
	const uint64_t lower = MEASURE_BIT(id) - 1, before = measures->measured & lower;
	const uint64_t usual = lower & (MEASURES_OF_VM >> id & 1 ? MEASURES_OF_VM : MEASURES_OF_CELL);

	if (!measures_have(measures, id))
		return 0;
	/* Plain x86-64 has no popcount instruction, but the compiler can count `usual` for a constant id. */
	if (__builtin_constant_p(id) && before == usual)
		return measures->values[__builtin_popcountll(usual)];
	return measures->values[__builtin_popcountll(before)];
}

/* The sum of the members of a set. */
static inline u128 measures_total(const struct measures *measures, uint64_t set)
{
	u128 total = 0;

	FOR_EACH_MEASURE(id, measures->measured & set)
		total += measures_get(measures, id);
	return total;
}

/*
 * Adds `from` to `into`, which then has what either had. `into` must be zeroed, or have its values from this
 * function or from measures_copy, since they are changed in place.
 */
void measures_merge(struct measures *into, const struct measures *from, struct arena *arena);
struct measures measures_copy(const struct measures *measures, struct arena *arena);

/* The same with a place for every measure, for code that adds them one by one. It starts zeroed. */
struct measure_sums {
	uint64_t measured;
	u128 values[MEASURE_COUNT];
};

static inline void measure_sums_add(struct measure_sums *sums, enum measure id, u128 value)
{
	sums->measured |= MEASURE_BIT(id);
	sums->values[id] += value;
}

void measure_sums_merge(struct measure_sums *sums, const struct measures *from);
struct measures measures_of_sums(const struct measure_sums *sums, struct arena *arena);

/*
 * Version 1 of every format has just the first five measures, the "VM times", and no word for "not measured".
 * It writes 0 instead: vcpu_ns is 0 if the number of vCPUs is unknown, and watched_ns if /proc was not read.
 */
#define VM_TIME_COUNT 5
#define MEASURES_OF_VM_TIMES (MEASURE_BIT(VM_TIME_COUNT) - 1)
/* The set of those among the five that were measured. */
uint64_t vm_times_measured(const u128 times_ns[VM_TIME_COUNT]);
struct measures measures_of_vm_times(const u128 times_ns[VM_TIME_COUNT], struct arena *arena);
