/* files.c: reads and writes small files whole. */
#include "agent/proc/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t file_read(char *buffer, size_t size_bytes, const char *path_format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	ssize_t length;
	int fd;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	buffer[0] = '\0';
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	/* The kernel hands these over in one piece. */
	length = read(fd, buffer, size_bytes - 1);
	if (length < 0)
		length = -errno;
	else
		buffer[length] = '\0';
	close(fd);
	return length;
}

ssize_t file_read_line(char *buffer, size_t size_bytes, const char *path)
{
	ssize_t length = file_read(buffer, size_bytes, "%s", path);

	if (length > 0) {
		length = strcspn(buffer, "\n");
		buffer[length] = '\0';
	}
	return length;
}

int file_make_folder(const char *path, mode_t mode)
{
	char *partial = xstrdup(path);
	int ret = 0;

	for (char *slash = strchr(partial + 1, '/'); slash && ret == 0; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		ret = mkdir(partial, 0755) < 0 && errno != EEXIST ? -errno : 0;
		*slash = '/';
	}
	free(partial);
	return ret ?: mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}

int file_write_at(int dir_fd, const char *name, const void *data, size_t size_bytes)
{
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
	int ret = 0;

	if (fd < 0)
		return -errno;
	for (size_t done = 0; done < size_bytes && !ret;) {
		ssize_t written = write(fd, (const char *)data + done, size_bytes - done);

		if (written < 0)
			ret = -errno;
		else
			done += written;
	}
	close(fd);
	if (ret < 0)
		unlinkat(dir_fd, name, 0);
	return ret;
}

void file_sync_at(int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

	if (fd >= 0) {
		fdatasync(fd);
		close(fd);
	}
}
