/* grid.h: lays the quanta of a live agent on multiples of their length, by a wall clock that can jump. */
#pragma once

#include "common/base/times.h"

/* A moment this near to the boundary of a quantum counts as on it. */
static inline uint64_t grid_slack_ns(uint64_t quantum_ns)
{
	return quantum_ns / 20;
}

/*
 * How long before `wall_ns`, the moment at which measuring goes on, its quantum started. Negative if the
 * clock was just corrected backwards a little, which must not send the ended quantum a second time.
 */
static inline int64_t grid_elapsed_ns(uint64_t wall_ns, uint64_t quantum_ns, bool is_first)
{
	uint64_t slack_ns = is_first ? 0 : grid_slack_ns(quantum_ns);

	return (int64_t)(wall_ns - time_floor(wall_ns + slack_ns, quantum_ns));
}

/* The length of the quanta that have ended after `span_ns` from the start of one. */
static inline uint64_t grid_passed_ns(uint64_t span_ns, uint64_t quantum_ns)
{
	return time_floor(span_ns + grid_slack_ns(quantum_ns), quantum_ns);
}

/* The length of the quanta that have begun by then, and at least of one. `span_ns` may be negative. */
static inline uint64_t grid_covering_ns(int64_t span_ns, uint64_t quantum_ns)
{
	return span_ns > (int64_t)quantum_ns ? time_ceil(span_ns - grid_slack_ns(quantum_ns), quantum_ns)
					     : quantum_ns;
}
