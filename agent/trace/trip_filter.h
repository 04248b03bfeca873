/*
 * trip_filter.h: drops the trips to the VMM that cannot be stops, from the events of one CPU. They are half
 * of a usual recording, and a reader that wants neither their samples nor parts needs them for nothing else.
 */
#pragma once

#include "agent/core/event.h"

/* A kvm_fpu that follows a dropped trip within this time is taken to belong to it. */
#define TRIP_FILTER_NS 1000000

/* It starts zeroed. */
struct trip_filter {
	uint64_t until_ns;
	uint32_t tid;
};

static inline bool trip_filter_drops_exit(struct trip_filter *filter, uint32_t tid, uint64_t time_ns,
					  uint64_t code)
{
	*filter = (struct trip_filter){ code == CODE_USERSPACE_INTR ? 0 : time_ns + TRIP_FILTER_NS, tid };
	return code != CODE_USERSPACE_INTR;
}

static inline bool trip_filter_drops_fpu(const struct trip_filter *filter, uint32_t tid, uint64_t time_ns)
{
	return tid == filter->tid && time_ns < filter->until_ns;
}
