/* vcpu_name.h: the number that a VMM gives a vCPU, from its thread's name. */
#pragma once

#include "common/model/summary.h"

/* Knows the names of QEMU, Firecracker, Cloud Hypervisor, crosvm and kvmtool. Else returns VCPU_NONE. */
int32_t vcpu_from_thread_name(const char *name);
