/* event.h: a KVM trace record, reduced to what pairing needs. */
#pragma once

#include "common/model/summary.h"

enum event_type {
	TRACE_EXIT,
	TRACE_ENTRY,
	TRACE_IOPORT,
	TRACE_MMIO,
	TRACE_MSR,
	TRACE_USERSPACE_EXIT,
	TRACE_FPU_LOAD,
	TRACE_THREAD_END, /* the thread's id may be used again after this */
	TRACE_LOST,	  /* `code` events were lost here; nothing pending survives it */
};

struct event {
	uint64_t time_ns;
	uint64_t code; /* as in codes.h */
	uint32_t tid;
	uint32_t pid; /* 0 if the source does not say */
	int32_t vcpu; /* or VCPU_NONE */
	uint8_t type; /* enum event_type */
	uint8_t isa;  /* of an exit */
};
