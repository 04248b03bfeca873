/* lines.h: the lines of a text as plain ASCII, whatever an editor, a terminal or a mailer made of them. */
#pragma once

#include "agent/recording/input.h"

/* A longer line comes in parts, broken at spaces as a mailer would wrap it. */
#define TEXT_LINE_BYTES 2048

/* It starts zeroed, but for `in`. */
struct text_lines {
	struct input *in;
	uint64_t number; /* of the last line, from 1 */
	const char *previous;
	bool is_quoted_printable, is_mid_line;
	unsigned turn;
	char buffers[2][TEXT_LINE_BYTES + 1];
};

/* By what `in` has buffered, so that a large file of another kind is refused at once. */
bool text_looks_binary(const struct input *in);

/*
 * The next line, without spaces at its end. It lasts through the next call, as `previous`. Returns NULL at
 * the end, and after a failure of `in`.
 */
char *text_lines_next(struct text_lines *lines);
