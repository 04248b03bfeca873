/* folder_watch.c: inotify, and an interval. */
#include "agent/labels/folder_watch.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

/* For a folder that has yet to be made. */
#define RETRY_MS 1000
/* Changes come in bursts, each of which should cost one reading. */
#define SETTLE_MS 20

static void add_folders(struct folder_watch *watch)
{
	/* QEMU keeps its pid file open, so all that tells of a new Proxmox VM is that the file is made. */
	const uint32_t events = IN_CREATE | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE | IN_ONLYDIR;

	watch->lacks_all = true;
	for (size_t i = 0; i < watch->paths.count; i++)
		watch->lacks_all &= inotify_add_watch(watch->inotify_fd, watch->paths.items[i], events) < 0;
}

void folder_watch_open(struct folder_watch *watch, struct strings paths)
{
	*watch = (struct folder_watch){ paths, inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
	add_folders(watch);
}

void folder_watch_close(struct folder_watch *watch)
{
	if (watch->inotify_fd >= 0)
		close(watch->inotify_fd);
}

bool folder_watch_wait(struct folder_watch *watch, int stop_fd)
{
	struct pollfd waits[] = { { stop_fd, POLLIN }, { watch->inotify_fd, POLLIN } };
	char events[4096];

	poll(waits, ARRAY_SIZE(waits), watch->lacks_all ? RETRY_MS : FOLDER_WATCH_INTERVAL_MS);
	if (poll(waits, 1, waits[1].revents ? SETTLE_MS : 0) > 0)
		return false;
	while (read(watch->inotify_fd, events, sizeof(events)) > 0)
		continue;
	add_folders(watch);
	return true;
}
