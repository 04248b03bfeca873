/* wait_bits.h: the waits of a block, as bits. Both sides know how many VMs the summary has. */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "common/model/summary.h"

size_t wait_bits_room(const struct summary *summary);
/* Returns the end of what it wrote. */
uint8_t *wait_bits_put(uint8_t *at, const struct summary *summary, struct arena *arena);
/* The names borrow from `bits`. Returns false if they are damaged. */
bool wait_bits_get(struct bit_reader bits, struct summary *summary, struct arena *arena);
