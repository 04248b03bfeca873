/* progress.h: a progress bar on standard error, if that is a terminal and the job takes over a second. */
#pragma once

#include "common/base/util.h"

struct progress {
	const char *title;
	uint64_t total_bytes; /* 0 if unknown, as for a pipe */
	uint64_t next_draw_ns;
	bool enabled, drawn;
};

void progress_start(struct progress *progress, const char *title, uint64_t total_bytes);
/* Reads the clock: call it for each block or line, not for each event. */
void progress_update(struct progress *progress, uint64_t done_bytes);
/* Erases the bar. */
void progress_end(struct progress *progress);
