/* wait_sums.h: adds up waits that have the same VM, kind and name. It starts zeroed. */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"

struct wait_sums {
	VECTOR(struct wait) list; /* in the order in which they were first added */
	struct keymap numbers;
	VECTOR(char) key;
};

/* Adds the wait as one of the VM with index `vm`, whatever its own is. Copies its name. Returns its index in
 * the list. */
uint32_t wait_sums_add(struct wait_sums *sums, uint32_t vm, const struct wait *wait);
void wait_sums_reset(struct wait_sums *sums);
void wait_sums_release(struct wait_sums *sums);
