/*
 * catalog.h: numbers the distinct reasons and VMs of a summary that is being put together. It starts zeroed.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"

struct catalog {
	VECTOR(struct reason) reasons;
	VECTOR(struct vm) vms;
	struct keymap reason_numbers, vm_numbers;
	VECTOR(char) key;
	struct arena arena;
};

/*
 * Both return the index of the entry, and copy the text of a new one. `guess` is an index that is tried
 * before the hash table. A new VM has no measures.
 */
uint32_t catalog_reason(struct catalog *catalog, const struct reason *reason, size_t guess);
uint32_t catalog_vm(struct catalog *catalog, const struct vm *vm);
bool catalog_has_reason(struct catalog *catalog, const struct reason *reason);
/* As catalog_vm, and adds the VM's measures to those of its entry. */
uint32_t catalog_merge_vm(struct catalog *catalog, const struct vm *vm);
/* Sets the summary's reasons and VMs to copies. */
void catalog_copy_to(const struct catalog *catalog, struct summary *summary, struct arena *arena);

void catalog_reset(struct catalog *catalog);
void catalog_release(struct catalog *catalog);
