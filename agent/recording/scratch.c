/* scratch.c: makes and writes temporary files. */
#include "agent/recording/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const char *scratch_folder(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

static int scratch_explain(struct error *err)
{
	return error_set(err, -errno,
			 "cannot write a temporary file in %s: %m; set TMPDIR to a folder with room",
			 scratch_folder());
}

int scratch_open(struct error *err)
{
	char *path = xasprintf("%s/kvmstat-XXXXXX", scratch_folder());
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0)
		fd = scratch_explain(err);
	else
		unlink(path);
	free(path);
	return fd;
}

int scratch_write(int fd, const void *data, size_t size_bytes, uint64_t offset, struct error *err)
{
	for (size_t done = 0; done < size_bytes;) {
		ssize_t wrote =
			pwrite(fd, (const char *)data + done, size_bytes - done, (off_t)(offset + done));

		if (wrote < 0)
			return scratch_explain(err);
		done += wrote;
	}
	return 0;
}
