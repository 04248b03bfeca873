/* learning.h: takes the baselines from step to step, and learns from each slot as it closes. */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

/* Once a step's summaries are in: notes which hosts and VMs are there. */
void learning_begin_step(struct baselines *self);
/* Adds the step to its slot, and clears it. */
void learning_end_step(struct baselines *self);

/* Replaces the series' hour with `count` slots that are all alike. */
void series_fill(const struct baselines *self, struct series *series, small_float mean_ns,
		 small_float load_ns, unsigned count);
/* Takes what it has done lately as usual. */
void series_accept(const struct baselines *self, const struct watched_vm *vm, struct series *series,
		   enum trouble trouble);
