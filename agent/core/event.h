/* event.h: a trace record of KVM or of the scheduler, reduced to what pairing needs. */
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
	/* The rest tell why a thread was off its CPU. */
	TRACE_SWITCH,	/* from `tid`, which is 0 for an idle CPU, to `other_tid` */
	TRACE_WAKING,	/* of `other_tid` */
	TRACE_WAKEUP,	/* the same, but later; it stands in where there is no TRACE_WAKING */
	TRACE_HALT_END, /* KVM says that the thread's last sleep was a halt */
};

#define EVENT_NO_CPU UINT32_MAX
/* In `off`, beside the OFF_ bits of parts.h: the thread has ended. */
#define EVENT_THREAD_ENDED (1u << 7)

struct event {
	uint64_t time_ns;
	union {
		uint64_t code; /* as in codes.h */
		uint64_t lost_until_ns;
		struct {
			uint32_t other_tid;
			uint32_t task_name; /* of `tid`, as a number in the source's table of names */
		};
	};
	union {
		struct {
			uint32_t tid;
			uint32_t pid; /* 0 if the source does not say */
		};
		uint64_t lost_count;
	};
	union {
		int32_t vcpu; /* or VCPU_NONE */
		uint32_t cpu; /* of a switch; or EVENT_NO_CPU */
	};
	uint8_t type; /* enum event_type */
	union {
		uint8_t isa; /* of an exit */
		uint8_t off; /* of a switch: the state of the thread that leaves */
	};
};
