/* grid.h: lays the quanta of a live agent on multiples of their length, by a wall clock that can jump. */
#pragma once

#include "common/base/times.h"

/*
 * How long before `wall_ns`, the moment at which measuring goes on, its quantum started. Negative if the
 * clock was just corrected backwards a little: that must not make a sliver of the quantum that has ended.
 */
static inline int64_t grid_elapsed_ns(uint64_t wall_ns, uint64_t quantum_ns, bool is_first)
{
	uint64_t slack_ns = is_first ? 0 : quantum_ns / 20;

	return (int64_t)(wall_ns - time_floor(wall_ns + slack_ns, quantum_ns));
}
