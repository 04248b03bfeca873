/* clock.c: true wall time, kept as an offset from the boot clock. */
#include "agent/send/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/proc/files.h"
#include "common/base/times.h"

/* The offset stays until it is shown to be wrong by more than this, so that the grid of quanta is steady. */
#define TOLERANCE_NS ((int64_t)(20 * NS_PER_MS))

int64_t host_clock_offset_ns(void)
{
	return (int64_t)(clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME));
}

void true_clock_init(struct true_clock *clock)
{
	*clock = (struct true_clock){ .offset_ns = host_clock_offset_ns() };
	/* Without the kernel's, each run passes for a boot of its own. */
	if (file_read_line(clock->boot_id, sizeof(clock->boot_id), "/proc/sys/kernel/random/boot_id") <= 0)
		snprintf(clock->boot_id, sizeof(clock->boot_id), "%08x%08x", arc4random(), arc4random());
}

int64_t true_clock_skew_ns(const struct true_clock *clock)
{
	return host_clock_offset_ns() - clock->offset_ns;
}

void true_clock_follow_host(struct true_clock *clock, int64_t host_offset_ns)
{
	if (!clock->learned && llabs(host_offset_ns - clock->offset_ns) > TOLERANCE_NS)
		clock->offset_ns = host_offset_ns;
}

void true_clock_learn(struct true_clock *clock, uint64_t sent_ns, uint64_t wall_ns, uint64_t received_ns)
{
	int64_t least_ns = (int64_t)(wall_ns - received_ns), most_ns = (int64_t)(wall_ns - sent_ns);

	if (sent_ns > received_ns)
		return;
	/* A request may wait in queues and for a commit, but the reply is stamped as it leaves. */
	if (clock->offset_ns < least_ns - TOLERANCE_NS || clock->offset_ns - TOLERANCE_NS > most_ns)
		clock->offset_ns = least_ns + MIN((most_ns - least_ns) / 2, TOLERANCE_NS);
	clock->learned = true;
}

static uint64_t nearest_on_grid(uint64_t wall_ns, uint64_t length_ns)
{
	/* Before 1970 or after 2116, as a clock without a battery may have it. */
	if (wall_ns > INT64_MAX / 2)
		return 0;
	return time_floor(wall_ns + length_ns / 2, length_ns);
}

uint64_t true_clock_start_ns(const struct true_clock *clock, uint64_t boot_start_ns, uint64_t length_ns)
{
	return nearest_on_grid(boot_start_ns + clock->offset_ns, length_ns);
}

uint64_t true_clock_date(struct true_clock *clock, const struct spool_record *record, int64_t skew_ns)
{
	uint64_t length_ns = record->summary.length_ns, start_ns = record->summary.start_ns;
	uint64_t grid_ns = spool_record_grid_ns(record);
	uint64_t next_ns = clock->dated_back_to_ns ?: time_ceil(clock->offset_ns, grid_ns);

	if (!strcmp(record->boot_id, clock->boot_id))
		return true_clock_start_ns(clock, start_ns, grid_ns);
	/*
	 * No aggregator answered in that boot. Take it that the host's clock was then as wrong as it is now,
	 * but place the summary no later than before this boot, and before the one that followed it.
	 */
	start_ns = nearest_on_grid(start_ns + record->host_offset_ns - skew_ns, grid_ns);
	if (!start_ns || start_ns + length_ns > next_ns)
		start_ns = time_floor(next_ns - MIN(next_ns, length_ns), grid_ns);
	clock->dated_back_to_ns = start_ns;
	return start_ns;
}
