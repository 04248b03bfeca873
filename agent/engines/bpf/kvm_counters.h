/*
 * kvm_counters.h: KVM's own counters, as measures of each VM. debugfs is closed to the agent, so a BPF
 * program that is attached to nothing copies them out of the kernel's structs. Guests pay nothing for it.
 */
#pragma once

#include "agent/engines/bpf/kernel_types.h"
#include "common/base/error.h"
#include "common/model/measures.h"

struct kvm_counters;

/* It fails where the kernel does not reveal KVM's structs. The other functions accept NULL and do nothing. */
int kvm_counters_new(struct kvm_counters **out, const struct kernel_types *types, struct error *err);
void kvm_counters_free(struct kvm_counters *counters);

/*
 * Tells of a vCPU thread, whose counters count from the first such call on. Repeating it is cheap.
 * `vcpu_address` is that of its struct kvm_vcpu. One that is stale or 0 is harmless, and a vCPU whose thread
 * or VM has ended is forgotten without being told.
 */
void kvm_counters_watch(struct kvm_counters *counters, uint32_t pid, uint32_t tid, uint64_t vcpu_address);

typedef void kvm_counters_visitor(void *context, uint32_t pid, const struct measure_sums *measures);

/* At the end of each quantum: visits each VM, with what its counters have come to since the last call. */
void kvm_counters_collect(struct kvm_counters *counters, kvm_counters_visitor *visit, void *context);
