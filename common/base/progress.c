/* progress.c: draws the progress bar, ten times a second at most. */
#include "common/base/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "common/base/times.h"

#define ERASE_LINE "\r\033[K"

void progress_start(struct progress *progress, const char *title, uint64_t total_bytes)
{
	*progress = (struct progress){
		.title = title,
		.total_bytes = total_bytes,
		.next_draw_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S,
		.enabled = isatty(STDERR_FILENO),
	};
}

void progress_update(struct progress *progress, uint64_t done_bytes)
{
	static const char bar[] = "##############################";
	const int width = sizeof(bar) - 1;

	if (!progress->enabled || clock_ns(CLOCK_MONOTONIC) < progress->next_draw_ns)
		return;
	progress->next_draw_ns = clock_ns(CLOCK_MONOTONIC) + 100 * NS_PER_MS;
	progress->drawn = true;
	if (progress->total_bytes) {
		double done = MIN((double)done_bytes / progress->total_bytes, 1);

		fprintf(stderr, ERASE_LINE "%s [%-*.*s] %3.0f%%", progress->title, width, (int)(done * width),
			bar, 100 * done);
	} else {
		fprintf(stderr, ERASE_LINE "%s %.0f MiB", progress->title, done_bytes / (1024.0 * 1024));
	}
}

void progress_end(struct progress *progress)
{
	if (progress->drawn)
		fputs(ERASE_LINE, stderr);
	progress->drawn = false;
}
