/* histograms.h: the histograms of a block's cells, as bits. Both sides know the cells' moments. */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "common/model/summary.h"

#define HISTOGRAM_MAX_BUCKET_BYTES 12

/* By the index of each. The histogram of a cell is skipped unless both its reason and its VM are wanted. */
struct wanted {
	bool *reasons, *vms;
};

/* Returns the end of what it wrote. */
uint8_t *histograms_put(uint8_t *at, const struct summary *summary);
/* `total` is the number of buckets in all. Returns false if the bits are damaged. */
bool histograms_get(struct bit_reader bits, struct cell *cells, size_t cell_count, size_t total,
		    const struct wanted *wanted, struct arena *arena);
