/* input.c: reads the parts of a binary file, a pipe or a block of memory, and never past its end. */
#include "agent/recording/input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_STRING_BYTES 4096

struct input input_from_fd(int fd, size_t read_bytes)
{
	struct stat status;
	/* The files of tracefs claim a size of 0, and are read as a pipe is. */
	bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
		       lseek(fd, 0, SEEK_CUR) == 0;

	return (struct input){ .fd = fd,
			       .size_bytes = is_file ? (uint64_t)status.st_size : UINT64_MAX,
			       .read_bytes = read_bytes };
}

struct input input_from_memory(const void *data, size_t size_bytes, bool swap)
{
	const uint8_t *start = data ?: "";

	return (struct input){ start, start + size_bytes, size_bytes, size_bytes, swap, .fd = -1 };
}

void input_release(struct input *in)
{
	free(in->buffer);
	in->at = in->end = in->buffer = NULL;
	in->capacity = 0;
}

static size_t buffered_bytes(const struct input *in)
{
	return in->end_offset - input_offset(in);
}

static int fill(struct input *in, uint64_t wanted_bytes)
{
	size_t held = buffered_bytes(in);

	if (in->fd < 0 || in->end_offset > in->size_bytes ||
	    wanted_bytes - held > in->size_bytes - in->end_offset)
		return -ENODATA;
	if (wanted_bytes > INPUT_MAX_PIECE)
		return -EFBIG;
	if (held)
		memmove(in->buffer, in->at, held);
	if (in->capacity < MAX(wanted_bytes, in->read_bytes)) {
		in->capacity = MAX(wanted_bytes, in->read_bytes);
		in->buffer = xreallocarray(in->buffer, in->capacity, 1);
	}
	in->at = in->buffer;
	in->end = in->buffer + held;
	while (held < wanted_bytes) {
		size_t room = MAX(wanted_bytes, in->read_bytes) - held;
		ssize_t got = input_can_seek(in)
				      ? pread(in->fd, in->buffer + held, room, (off_t)in->end_offset)
				      : read(in->fd, in->buffer + held, room);

		if (got <= 0)
			return got ? -errno : -ENODATA;
		held += got;
		in->end += got;
		in->end_offset += got;
	}
	return 0;
}

const uint8_t *input_peek(struct input *in, uint64_t size_bytes)
{
	if (!in->failure && buffered_bytes(in) < size_bytes)
		in->failure = fill(in, size_bytes);
	return in->failure ? NULL : in->at;
}

const uint8_t *input_take(struct input *in, uint64_t size_bytes)
{
	const uint8_t *data = input_peek(in, size_bytes);

	if (data)
		in->at += size_bytes;
	return data;
}

#define DEFINE_READ(bits)                                         \
	uint##bits##_t input_u##bits(struct input *in)            \
	{                                                         \
		const uint8_t *data = input_take(in, (bits) / 8); \
                                                                  \
		return data ? load##bits(data, in->swap) : 0;     \
	}

DEFINE_READ(16)
DEFINE_READ(32)
DEFINE_READ(64)

const char *input_string(struct input *in)
{
	for (size_t size_bytes = 1; size_bytes <= MAX_STRING_BYTES; size_bytes++) {
		const uint8_t *data = input_peek(in, size_bytes);

		if (!data)
			return "";
		if (!data[size_bytes - 1])
			return (const char *)input_take(in, size_bytes);
	}
	in->failure = -EFBIG;
	return "";
}

void input_skip(struct input *in, uint64_t size_bytes)
{
	if (in->failure || !size_bytes)
		return;
	if (size_bytes <= buffered_bytes(in)) {
		in->at += size_bytes;
	} else if (!input_can_seek(in)) {
		while (size_bytes && input_take(in, MIN(size_bytes, in->read_bytes)))
			size_bytes -= MIN(size_bytes, in->read_bytes);
	} else if (in->fd >= 0 && size_bytes <= in->size_bytes - MIN(in->size_bytes, input_offset(in))) {
		input_seek(in, input_offset(in) + size_bytes);
	} else {
		in->failure = -ENODATA;
	}
}

void input_seek(struct input *in, uint64_t offset)
{
	in->at = in->end;
	in->end_offset = offset;
	in->failure = 0;
}

int input_explain(const struct input *in, const char *part, struct error *err)
{
	uint64_t offset = input_offset(in);

	if (in->fd < 0)
		return error_set(err, -EBADMSG, "damaged in %s", part);
	if (in->failure == -ENODATA)
		return error_set(err, -EBADMSG, "cut short at byte %" PRIu64 ", in %s",
				 input_can_seek(in) ? in->size_bytes : in->end_offset, part);
	if (!in->failure || in->failure == -EFBIG)
		return error_set(err, -EBADMSG, "damaged at byte %" PRIu64 ", in %s", offset, part);
	return error_set(err, -EBADMSG, "cannot read byte %" PRIu64 ": %s", offset, strerror(-in->failure));
}
