/*
 * views_fleet.c: fills a store with the last hour of a large fleet, for tests/bench/views.
 *
 *	views_fleet DIR HOSTS
 *
 * Each host runs 20 VMs with 12 reasons. The last six minutes come in quanta of 10 s. The rest comes in
 * minutes, which is all that a view reads of it once it is rolled up, and takes a sixth of the time to make.
 */
#include <stdlib.h>

#include "aggregator/store/store.h"

#define VMS 20
#define BUCKETS 27
#define BATCH 200
#define SLOW_HOST 417

static const struct reason reasons[] = {
	{ 1, "EXTERNAL_INTERRUPT", EVENT_VMEXIT, ISA_VMX },
	{ 7, "INTERRUPT_WINDOW", EVENT_VMEXIT, ISA_VMX },
	{ 10, "CPUID", EVENT_VMEXIT, ISA_VMX },
	{ 12, "HLT", EVENT_VMEXIT, ISA_VMX },
	{ 18, "VMCALL", EVENT_VMEXIT, ISA_VMX },
	{ 30, "IO_INSTRUCTION", EVENT_VMEXIT, ISA_VMX },
	{ 31, "MSR_READ", EVENT_VMEXIT, ISA_VMX },
	{ 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX },
	{ 44, "APIC_ACCESS", EVENT_VMEXIT, ISA_VMX },
	{ 48, "EPT_VIOLATION", EVENT_VMEXIT, ISA_VMX },
	{ 49, "EPT_MISCONFIG", EVENT_VMEXIT, ISA_VMX },
	{ 52, "PREEMPTION_TIMER", EVENT_VMEXIT, ISA_VMX },
};

static void fill_cell(struct cell *cell, unsigned first_bucket, struct arena *arena)
{
	uint16_t *buckets = ARENA_NEW(arena, uint16_t, BUCKETS);
	uint64_t *counts = ARENA_NEW(arena, uint64_t, BUCKETS), count = 0, noise = lrand48();
	u128 total_ns = 0, squares = 0;

	for (unsigned i = 0; i < BUCKETS; i++) {
		uint64_t value_ns = bucket_lowest_ns(first_bucket + i);

		buckets[i] = first_bucket + i;
		counts[i] = (1 + MIN(i, BUCKETS - i) * 8) * (8 + (noise >> i & 15));
		count += counts[i];
		total_ns += counts[i] * value_ns;
		squares += counts[i] * value_ns * value_ns;
	}
	cell->moments = moments_from_sums(count, total_ns, squares, bucket_lowest_ns(buckets[0]),
					  bucket_lowest_ns(buckets[BUCKETS - 1]));
	cell->histogram = (struct histogram){ buckets, counts, BUCKETS };
}

static struct summary *make_summary(unsigned host, uint64_t start_ns, uint64_t length_ns, bool is_slow,
				    struct arena *arena)
{
	struct cell *cells = ARENA_NEW(arena, struct cell, VMS * ARRAY_SIZE(reasons)), *cell = cells;
	struct vm *vms = ARENA_NEW(arena, struct vm, VMS);
	struct summary summary = {
		.host = arena_printf(arena, "hv%04u", host),
		.host_group = "prod",
		.start_ns = start_ns,
		.length_ns = length_ns,
		.measured_ns = length_ns,
		.events = 1 << EVENT_VMEXIT,
		.reasons = reasons,
		.vms = vms,
		.cells = cells,
		.reason_count = ARRAY_SIZE(reasons),
		.vm_count = VMS,
		.cell_count = VMS * ARRAY_SIZE(reasons),
	};

	labels_set(&summary.labels, "cpu", arena_printf(arena, "gen%u", host % 3), arena);
	for (unsigned vm = 0; vm < VMS; vm++) {
		const u128 times_ns[VM_TIME_COUNT] = { length_ns, 4 * length_ns, 4 * length_ns,
						       lrand48() % (length_ns / 50) };

		vms[vm] = (struct vm){ arena_printf(arena, "vm-%u-%u", host, vm), "",
				       .measures = measures_of_vm_times(times_ns, arena) };
		for (unsigned reason = 0; reason < ARRAY_SIZE(reasons); reason++, cell++) {
			*cell = (struct cell){ .reason = reason, .vm = vm, .vcpu = VCPU_NONE };
			fill_cell(cell, 44 + 2 * reason + 2 * (host % 3) + lrand48() % 4 + 8 * is_slow,
				  arena);
		}
	}
	return arena_copy(arena, &summary, sizeof(summary));
}

static int fill(struct store *store, unsigned hosts, uint64_t now_ns, struct error *err)
{
	uint64_t end_ns = time_floor(now_ns, NS_PER_MINUTE), length_ns;
	struct arrival batch[BATCH];
	struct arena arena = { 0 };
	int ret = 0;

	for (uint64_t start_ns = end_ns - NS_PER_HOUR; start_ns < end_ns && ret >= 0; start_ns += length_ns) {
		length_ns = start_ns + 6 * NS_PER_MINUTE < end_ns ? NS_PER_MINUTE : 10 * NS_PER_S;
		for (unsigned host = 0; host < hosts && ret >= 0; host++) {
			bool is_slow = host == SLOW_HOST % hosts && start_ns + 20 * NS_PER_MINUTE > end_ns;

			batch[host % BATCH] =
				(struct arrival){ make_summary(host, start_ns, length_ns, is_slow, &arena),
						  ARRIVAL_HISTORY };
			if (host % BATCH == BATCH - 1 || host == hosts - 1) {
				ret = store_put(store, batch, host % BATCH + 1, now_ns, err);
				arena_reset(&arena);
			}
		}
	}
	arena_release(&arena);
	return ret < 0 ? ret : store_compact(store, clock_ns(CLOCK_REALTIME), err);
}

int main(int argc, char **argv)
{
	struct store *store = NULL;
	struct error err = { "usage: views_fleet DIR HOSTS" };
	int ret = -EUSAGE;

	if (argc == 3)
		ret = store_open(&store, &(struct store_config){ .data_dir = argv[1] }, STORE_CREATE, &err);
	if (ret >= 0)
		ret = fill(store, strtoul(argv[2], NULL, 10), clock_ns(CLOCK_REALTIME), &err);
	if (ret < 0)
		fprintf(stderr, "%s\n", err.message);
	store_close(store);
	return ret < 0;
}
