/* descriptors.h: raises the soft limit of 1,024 descriptors, since each vCPU, CPU or agent may need one. */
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
