/* files.h: reading and waiting on small files, such as those of /proc, /sys and tracefs. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "common/base/util.h"

/* Reads as much as fits before a closing NUL. Returns its length, or a negative errno and "". */
ssize_t file_read(char *buffer, size_t size_bytes, const char *path_format, ...) PRINTF(3);
/* The same, cut at the first newline. */
ssize_t file_read_line(char *buffer, size_t size_bytes, const char *path);

/* Makes the folder with `mode`, and its parents with 755, unless they exist. Returns 0 or a negative errno.
 */
int file_make_folder(const char *path, mode_t mode);

/* poll() until a time on CLOCK_MONOTONIC, which may have passed. */
int poll_until(struct pollfd *waits, size_t count, uint64_t until_ns);
