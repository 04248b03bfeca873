/* usage.h: what the agent itself costs its host. */
#pragma once

#include "common/wire/message.h"

/* It starts zeroed. */
struct usage_meter {
	uint64_t cpu_ns, at_ns;
	double cpu_percent;
};

/* Sets the share of one core used since the last call, and the resident memory. */
void usage_read(struct usage_meter *meter, struct self_report *status);
