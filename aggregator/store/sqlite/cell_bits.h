/* cell_bits.h: the keys and moments of a block's cells, as bits. Both sides know the summary's counts. */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "common/model/summary.h"

#define CELL_MAX_BYTES (6 * (NUMBER_MAX_BYTES + 1))

/* Ends the stream, and returns its end. */
uint8_t *cell_bits_put(struct bit_writer bits, const struct summary *summary);
/* Returns false if the bits are damaged. */
bool cell_bits_get(struct bit_reader bits, struct cell *cells, const struct summary *summary);
