/* catalog.h: numbers the distinct reasons and VMs of a summary that is being put together. It starts zeroed.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"

struct catalog {
	VECTOR(struct reason) reasons;
	VECTOR(struct vm) vms;
	struct keymap reason_numbers, vm_numbers;
	VECTOR(char) key;
};

/* Both copy the text of what is new. `guess` spares the hash if it is the answer. A new VM's times are 0. */
uint32_t catalog_reason(struct catalog *catalog, const struct reason *reason, size_t guess);
uint32_t catalog_vm(struct catalog *catalog, const struct vm *vm);
/* Sets the summary's reasons and VMs to copies. */
void catalog_copy_to(const struct catalog *catalog, struct summary *summary, struct arena *arena);

void catalog_reset(struct catalog *catalog);
void catalog_release(struct catalog *catalog);
