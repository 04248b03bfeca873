/* poll_until.h: waits for descriptors with a deadline, as engines and their caller do. */
#pragma once

#include <poll.h>

#include "common/base/times.h"

/* poll() until a time on CLOCK_MONOTONIC, which may have passed. */
static inline int poll_until(struct pollfd *waits, size_t count, uint64_t until_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	const struct timespec left = time_as_timespec(MAX(until_ns, now_ns) - now_ns);

	return ppoll(waits, count, &left, NULL);
}
