/* usage.c: what the agent itself costs its host. */
#include "agent/send/usage.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/proc/files.h"
#include "common/base/times.h"

/* Over less, as in the part quantum at a stop, one wake-up would pass for a high load. */
#define LEAST_INTERVAL_NS (50 * NS_PER_MS)

static uint64_t resident_bytes(void)
{
	char line[128];

	file_read_line(line, sizeof(line), "/proc/self/statm");
	return strtoull(strchrnul(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

void usage_read(struct usage_meter *meter, struct self_report *status)
{
	uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID), now_ns = clock_ns(CLOCK_BOOTTIME);

	if (now_ns - meter->at_ns >= LEAST_INTERVAL_NS) {
		if (meter->at_ns)
			meter->cpu_percent =
				100.0 * (double)(cpu_ns - meter->cpu_ns) / (double)(now_ns - meter->at_ns);
		meter->cpu_ns = cpu_ns;
		meter->at_ns = now_ns;
	}
	status->cpu_percent = meter->cpu_percent;
	status->resident_bytes = resident_bytes();
}
