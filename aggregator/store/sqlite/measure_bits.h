/* measure_bits.h: the measures of a block's VMs or cells, as bits. */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "common/model/summary.h"

/* The most bytes that one VM or cell takes. */
static inline size_t measure_bits_room(uint64_t set)
{
	return (1 + __builtin_popcountll(set)) * (NUMBER_MAX_BYTES + 1);
}

/* Only those of `set`, which is MEASURES_OF_TOTALS or has none of them. */
void measure_bits_put_vms(struct bit_writer *bits, const struct summary *summary, uint64_t set);
void measure_bits_put_cells(struct bit_writer *bits, const struct summary *summary);

/*
 * Both leave out the measures that this release does not know. `counters` has those beyond
 * MEASURES_OF_TOTALS, and may be NULL. The cells must have their moments.
 */
void measure_bits_get_vms(struct bit_reader *bits, struct bit_reader *counters, struct vm *vms,
			  const struct summary *summary, struct arena *arena);
void measure_bits_get_cells(struct bit_reader *bits, struct cell *cells, size_t count, struct arena *arena);
/* The five times of each VM in a block of version 1. */
void measure_bits_get_vm_times(struct bit_reader *bits, struct vm *vms, const struct summary *summary,
			       struct arena *arena);
