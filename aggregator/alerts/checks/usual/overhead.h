/* overhead.h: what a VM loses, outside the guest and waiting for a CPU, against its usual at that load. */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

/* Learns from the VM's slot, and clears it. */
void overhead_learn(struct watched_host *host, struct watched_vm *vm);
/* Counts the step for the VM, and sets whether its cost is high (halfway to bad) and ripe. */
void overhead_count(struct baselines *self, enum trouble trouble, const struct watched_host *host,
		    struct watched_vm *vm);
/* The reason whose exits make up most of the rise in the VM's overhead, or ALL_REASONS. */
uint16_t overhead_blame(const struct baselines *self, const struct watched_host *host,
			const struct watched_vm *vm);
/* Whether its exits are more frequent than they have been, and by `overhead-ratio` for the guest's work. */
bool overhead_is_flood(const struct baselines *self, const struct watched_vm *vm,
		       const struct series *series);
/* Covers the VM, and adds it to a finding, whose state is its worst VM's. False if it is not this check's. */
bool overhead_review(struct baselines *self, enum trouble trouble, const struct watched_host *host,
		     struct watched_vm *vm, enum finding_state *state, struct figures *figures);
