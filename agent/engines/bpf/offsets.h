/* offsets.h: where the running kernel keeps the reason for an exit, and the ids of vCPUs and threads. */
#pragma once

#include "agent/engines/bpf/layout.h"
#include "common/base/error.h"

/*
 * Fills in the offsets that the BTF files in `sysfs_dir` reveal. Fails if kvm_intel or kvm_amd is there and
 * its exit reason is not among them, which matters only to a kernel that does not pass the reason.
 *
 * CO-RE would do the same, but libbpf needs CAP_SYS_ADMIN to apply it to the types of a module.
 */
int offsets_find(struct settings *settings, const char *sysfs_dir, struct error *err);
