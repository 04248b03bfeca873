/* recording_fuzz.h: reads some bytes as a recording, all the way to its summaries. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/recording/recording.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

static int check_summary(void *context, const struct summary *summary, struct error *err)
{
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		uint64_t count = 0;

		for (uint32_t bucket = 0; bucket < cell->histogram.length; bucket++)
			count += cell->histogram.counts[bucket];
		if (count != cell->moments.count || !*summary->reasons[cell->reason].name ||
		    !*summary->vms[cell->vm].name)
			abort();
	}
	return 0;
}

static void check_slow_exit(struct slow_watch *watch, const struct slow_exit *slow)
{
	if (slow->duration_ns <= watch->threshold_ns || !*slow->reason.name)
		abort();
}

/* The length chooses how it is read, so that every seed is a valid file too. */
static void read_as_recording(const uint8_t *data, size_t size_bytes)
{
	struct slow_watch watch = { 100, check_slow_exit };
	struct recording_plan plan = { EVENTS_ALL, true, size_bytes & 1 ? 1000 : 0,
				       .slow = size_bytes & 2 ? &watch : NULL };
	int fd = memfd_create("recording", 0);
	struct error err;
	char path[32];

	if (fd < 0 || write(fd, data, size_bytes) != (ssize_t)size_bytes)
		abort();
	if ((size_bytes & 12) == 12)
		plan.since = (struct instant){ INSTANT_AGO, NS_PER_S };
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	recording_read(path, &plan, check_summary, NULL, &(bool){ false }, &err);
	close(fd);
}
