/* files.h: reading and waiting on the files of /proc, /sys and tracefs. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "common/base/util.h"

/* Reads as much as fits before a closing NUL. Returns its length, or a negative errno and "". */
ssize_t file_read(char *buffer, size_t size_bytes, const char *path_format, ...) PRINTF(3);
/* The same, cut at the first newline. */
ssize_t file_read_line(char *buffer, size_t size_bytes, const char *path);

/* poll() until a time on CLOCK_MONOTONIC, which may have passed. */
int poll_until(struct pollfd *waits, size_t count, uint64_t until_ns);
