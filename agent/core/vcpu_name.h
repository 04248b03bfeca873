/* vcpu_name.h: the number of a vCPU from its thread's name, as the events of arm64 carry none. */
#pragma once

#include "common/model/summary.h"

/* As QEMU, Firecracker, Cloud Hypervisor, crosvm and kvmtool name them; or VCPU_NONE. */
int32_t vcpu_from_thread_name(const char *name);
