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
	/*
	 * From `time_ns` to `lost_until_ns`, events of some CPU are missing. It comes at the start of that
	 * gap, for a thread may have visited that CPU between any two of its events on the others.
	 */
	TRACE_LOST,
	/* A damaged file lacks all later events of some CPU. The pairer leaves that to its judge. */
	TRACE_CUT,
};

struct event {
	uint64_t time_ns;
	union {
		uint64_t code; /* as in codes.h */
		uint64_t lost_until_ns;
	};
	union {
		struct {
			uint32_t tid;
			uint32_t pid; /* 0 if the source does not say */
		};
		uint64_t lost_count;
	};
	int32_t vcpu; /* or VCPU_NONE */
	uint8_t type; /* enum event_type */
	uint8_t isa;  /* of an exit */
};
