/* wait_sums.h: adds up waits that have the same VM, kind and name. It starts zeroed. */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"

#define WAIT_SUMS_KEPT_FIRST 12

/* The first few waits of one VM. Later summaries mostly repeat them, so they are tried before the map. */
struct first_waits {
	uint8_t count, kinds[WAIT_SUMS_KEPT_FIRST];
	uint32_t numbers[WAIT_SUMS_KEPT_FIRST];
};

struct wait_sums {
	VECTOR(struct wait) list; /* in the order in which they were first added */
	struct keymap numbers;
	VECTOR(struct first_waits) firsts; /* by VM */
	VECTOR(char) key;
};

/* Counts the wait for `vm`, whatever VM it names itself. Copies its name. Returns its index in the list. */
uint32_t wait_sums_add(struct wait_sums *sums, uint32_t vm, const struct wait *wait);
void wait_sums_reset(struct wait_sums *sums);
void wait_sums_release(struct wait_sums *sums);
