/* poll_until.h: waits for descriptors with a deadline, as engines and their caller do. */
#pragma once

#include <poll.h>

#include "common/base/times.h"

/* poll() until a time on CLOCK_MONOTONIC, which may have passed. */
static inline int poll_until(struct pollfd *waits, size_t count, uint64_t until_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), left_ns = until_ns > now_ns ? until_ns - now_ns : 0;

	return ppoll(waits, count, &(struct timespec){ left_ns / NS_PER_S, left_ns % NS_PER_S }, NULL);
}
