/* offsets.h: where the running x86 kernel keeps the number of a vCPU and the reason for its exit. */
#pragma once

#include <bpf/btf.h>

#include "agent/bpf/layout.h"
#include "common/base/error.h"

/*
 * Fills in the offsets that the BTF files in `sysfs_dir` reveal. Fails if kvm_intel or kvm_amd is there and
 * its exit reason is not among them, which matters only to a kernel that does not pass the reason.
 *
 * CO-RE would do the same, but libbpf needs CAP_SYS_ADMIN to apply it to the types of a module.
 */
int offsets_find(struct settings *settings, const char *sysfs_dir, struct error *err);
/* The part of that which finds the cast for fast reads, if the kernel has it. */
void offsets_find_cast(struct settings *settings, const struct btf *kernel);
