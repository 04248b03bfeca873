/* folder_watch.h: waits until it is time to read some folders again. */
#pragma once

#include "common/base/arena.h"

/* Looks this often even without news, since FUSE and network file systems give none. */
#define FOLDER_WATCH_INTERVAL_MS 5000

struct folder_watch {
	struct strings paths; /* borrowed; they need not exist */
	int inotify_fd;	      /* negative if there was none to be had, and then only the interval counts */
	bool lacks_all;	      /* none of the folders is watched */
};

/* Changes count from here on. */
void folder_watch_open(struct folder_watch *watch, struct strings paths);
void folder_watch_close(struct folder_watch *watch);
/* Returns once a file may have changed, the interval is over or `stop_fd` is readable; false for the last. */
bool folder_watch_wait(struct folder_watch *watch, int stop_fd);
