/* input.h: reads the parts of a binary file, a pipe or a block of memory, and never past its end. */
#pragma once

#include "agent/trace/bytes.h"
#include "common/base/error.h"

/* The largest part that is read in one piece. Real format files and lists of threads are far smaller. */
#define INPUT_MAX_PIECE (16 << 20)

/*
 * A failure sticks until the next seek, and reads then give zero or NULL, so a parser checks `failure`
 * once for each part.
 */
struct input {
	const uint8_t *at, *end; /* what is buffered */
	uint64_t end_offset;	 /* in the file, of `end` */
	uint64_t size_bytes;	 /* UINT64_MAX for a pipe */
	bool swap;
	int failure; /* -ENODATA past the end, -EFBIG for too large a piece, or the system's error */
	int fd;	     /* borrowed; -1 for memory */
	uint8_t *buffer;
	size_t capacity, read_bytes;
};

/* Reads `read_bytes` at a time. */
struct input input_from_fd(int fd, size_t read_bytes);
struct input input_from_memory(const void *data, size_t size_bytes, bool swap);
void input_release(struct input *in);

static inline bool input_can_seek(const struct input *in)
{
	return in->size_bytes != UINT64_MAX;
}

static inline uint64_t input_offset(const struct input *in)
{
	return in->end_offset - ((uintptr_t)in->end - (uintptr_t)in->at);
}

/* The next bytes, which last until the next call. Only `take` moves on. */
const uint8_t *input_peek(struct input *in, uint64_t size_bytes);
const uint8_t *input_take(struct input *in, uint64_t size_bytes);
uint16_t input_u16(struct input *in);
uint32_t input_u32(struct input *in);
uint64_t input_u64(struct input *in);
/* Up to and with a NUL. "" on a failure. */
const char *input_string(struct input *in);
void input_skip(struct input *in, uint64_t size_bytes);
/* Only in a file. */
void input_seek(struct input *in, uint64_t offset);

/* Explains the failure, as one in reading `part`; or, with none, that `part` makes no sense. */
int input_explain(const struct input *in, const char *part, struct error *err);
