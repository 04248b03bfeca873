/* descriptors.h: room for a descriptor for each vCPU, CPU or agent, where the usual soft limit is 1,024. */
#pragma once

#include <sys/resource.h>

static inline void descriptors_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
