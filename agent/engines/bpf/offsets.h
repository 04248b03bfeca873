/* offsets.h: the fields of the running kernel that the BPF programs read. */
#pragma once

#include "agent/engines/bpf/kernel_types.h"
#include "agent/engines/bpf/settings.h"
#include "common/base/error.h"

/*
 * Fills in the offsets that `types` reveal. Fails if kvm_intel or kvm_amd is there and its exit reason is not
 * among them, which matters only to a kernel that does not pass the reason.
 */
int offsets_find(struct settings *settings, const struct kernel_types *types, struct error *err);

/* Whether it found all that the scheduler's programs cannot do without. */
bool offsets_allow_scheduler(const struct settings *settings);
