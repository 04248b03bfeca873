/* capacity.h: the size of the pool for a host, and the kernel memory that it takes. */
#pragma once

#include "agent/engines/bpf/layout.h"
#include "common/base/util.h"

#define CAPACITY_VCPUS_PER_CPU 16
#define CAPACITY_LEAST_VCPUS 512
#define CAPACITY_USUAL_MOST_VCPUS 8192

/* The vCPUs to make room for on a host with so many CPUs, unless the user says otherwise. */
unsigned capacity_usual_vcpus(unsigned cpus);
/* A pool in which so many vCPUs have their reserve. `vcpus` is at most ENGINE_MOST_VCPUS. */
struct capacity capacity_for(unsigned vcpus, bool counts_accesses);
/* Of all maps that grow with it, and of the table of thread ids. */
uint64_t capacity_bytes(const struct capacity *capacity);
