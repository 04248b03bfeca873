/* capacity.c: works out the pool's size from the number of vCPUs. */
#include "agent/engines/bpf/capacity.h"

/* Slots are cheap beside their cells. These serve nearly idle vCPUs, and threads that have just ended. */
#define SPARE_SLOTS 1536
/* Enough for some guests to boot at once, however small the host is. */
#define SPARE_CELLS 4096
#define SLACK_CELLS 1024

unsigned capacity_usual_vcpus(unsigned cpus)
{
	return MIN(MAX(cpus * CAPACITY_VCPUS_PER_CPU, CAPACITY_LEAST_VCPUS), CAPACITY_USUAL_MOST_VCPUS);
}

struct capacity capacity_for(unsigned vcpus, bool counts_accesses)
{
	static const unsigned contested_per_vcpu[SHARE_COUNT] = {
		[SHARE_REASONS] = 4, [SHARE_ACCESSES] = 4, [SHARE_EXIT_ACCESSES] = 2
	};
	struct capacity capacity = { .slots = vcpus + SPARE_SLOTS, .cells = SLACK_CELLS };

	for (enum share share = 0; share < SHARE_COUNT; share++) {
		if (share == SHARE_ACCESSES && !counts_accesses)
			continue;
		capacity.assured[share] = vcpus * ASSURED_CELLS(share);
		capacity.contested[share] = vcpus * contested_per_vcpu[share] + SPARE_CELLS;
		capacity.cells += 2 * (capacity.assured[share] + capacity.contested[share]);
	}
	return capacity;
}

uint64_t capacity_bytes(const struct capacity *capacity)
{
	return capacity->slots * sizeof(struct slot) + capacity->cells * sizeof(struct pool_cell) +
	       TID_LIMIT * sizeof(uint16_t);
}
