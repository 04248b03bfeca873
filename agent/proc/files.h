/*
 * files.h: small files that are read or written whole, such as those of /proc, /sys, tracefs and the spool.
 */
#pragma once

#include <sys/types.h>

#include "common/base/util.h"

/* Reads as much as fits before a closing NUL. Returns its length, or a negative errno and "". */
ssize_t file_read(char *buffer, size_t size_bytes, const char *path_format, ...) PRINTF(3);
/* The same, cut at the first newline. */
ssize_t file_read_line(char *buffer, size_t size_bytes, const char *path);

/*
 * Makes the folder with `mode`, and its parents with 755, unless they exist. Returns 0 or a negative errno.
 */
int file_make_folder(const char *path, mode_t mode);

/* Writes a whole file, or removes it and returns -errno. */
int file_write_at(int dir_fd, const char *name, const void *data, size_t size_bytes);
/* Waits until the file is on disk. */
void file_sync_at(int dir_fd, const char *name);
