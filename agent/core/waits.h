/* waits.h: what the VMs of a window waited for, and the few largest of that. It starts zeroed. */
#pragma once

#include "agent/core/window.h"
#include "common/model/wait_sums.h"

/* Devices have places of their own, so that they push out no holder of a CPU. */
#define WAITS_PER_VM 6
#define WAITS_DEVICES_PER_VM 3
/* A wait may bear the name of a VM, which must not be cut. */
#define WAITS_NAME_BYTES VM_NAME_MAX_BYTES

struct waits {
	struct keymap tasks; /* the ids of the processes and threads that are known to be a VM's */
	VECTOR(uint32_t) task_vms;
	struct keymap holder_keys;
	VECTOR(uint64_t) held_ns;
	struct wait_sums sums;
};

/* VMs are given by their index in the summary. */
void waits_know_task(struct waits *waits, uint32_t id, uint32_t vm);
void waits_add_holder(struct waits *waits, uint32_t vm, const struct window_holder *holder,
		      uint64_t duration_ns);
/* `name` is any bytes. */
void waits_add(struct waits *waits, uint32_t vm, enum wait_kind kind, const char *name, uint64_t duration_ns);

/* The VM that a holder works for, or KEYMAP_NONE. */
uint32_t waits_vm_of_holder(const struct waits *waits, const struct window_holder *holder);
/* The name for any other holder, as UTF-8. */
const char *waits_process_name(const struct window_holder *holder, struct arena *arena);

/* Gives the summary, which has its VMs, its waits. Only a reset may follow. */
void waits_list(struct waits *waits, struct summary *summary, struct arena *arena);
void waits_reset(struct waits *waits);
void waits_release(struct waits *waits);
