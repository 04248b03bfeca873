/* lines.c: the lines of a text as plain ASCII, whatever an editor, a terminal or a mailer made of them. */
#include "agent/recording/text/lines.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define ENCODING_HEADER "Content-Transfer-Encoding:"
#define NO_BREAK_SPACE 0xa0
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Copies at most `room` bytes of the next line. Returns their number, or -1 at the end. */
static int read_raw(struct text_lines *lines, char *out, size_t room)
{
	struct input *in = lines->in;
	const uint8_t *end =
		in->at == in->end ? NULL : memchr(in->at, '\n', MIN(room, (size_t)(in->end - in->at)));
	size_t held;

	lines->number += !lines->is_mid_line;
	lines->is_mid_line = false;
	while (!end) {
		held = MIN(room, (uintptr_t)in->end - (uintptr_t)in->at);
		if (held < room && input_peek(in, held + 1)) {
			end = memchr(in->at, '\n', MIN(room, (size_t)(in->end - in->at)));
			continue;
		}
		if (!held)
			return -1;
		end = memchr(in->at, '\r', held);
		lines->is_mid_line = !end && held == room;
		if (lines->is_mid_line)
			end = memrchr(in->at, ' ', held);
		if (!end) {
			memcpy(out, in->at, held);
			in->at += held;
			return (int)held;
		}
	}
	held = end - in->at;
	memcpy(out, in->at, held);
	in->at = end + 1;
	return (int)(held - (held && out[held - 1] == '\r'));
}

/* In a mail of this encoding, "=" at the end joins a line to the next, and "=3D" is the byte 0x3d. */
static int read_quoted_printable(struct text_lines *lines, char *line, int length)
{
	int kept = 0, more;

	while (length && length < TEXT_LINE_BYTES / 2 && line[length - 1] == '=' &&
	       (more = read_raw(lines, line + length - 1, TEXT_LINE_BYTES - length)) >= 0)
		length += more - 1;
	for (int i = 0; i < length; i++) {
		if (line[i] == '=' && i + 2 < length && isxdigit((uint8_t)line[i + 1]) &&
		    isxdigit((uint8_t)line[i + 2])) {
			line[kept++] = (char)strtol((char[]){ line[i + 1], line[i + 2], '\0' }, NULL, 16);
			i += 2;
		} else {
			line[kept++] = line[i];
		}
	}
	return kept;
}

static bool is_plain(const char *line, int length)
{
	uint64_t odd = 0;

	if (length < 8)
		return false;
	for (int i = 0; i < length; i += 8) {
		uint64_t word = load64(line + MIN(i, length - 8), false);

		odd |= word | (word - EACH_BYTE(' '));
	}
	return !(odd & EACH_BYTE(0x80));
}

/* What stands for U+2000 to U+203F, by the last byte of their UTF-8. None is longer than that. */
static const char *plain_punctuation(uint8_t last)
{
	switch (last) {
	case 0x80 ... 0x8a:
	case 0xaf:
		return " ";
	case 0x8b ... 0x8f: /* of no width */
		return "";
	case 0x90 ... 0x95:
		return "-";
	case 0xa6:
		return "...";
	default:
		return "?";
	}
}

/* Traces are ASCII, so the encoding need not be known: other bytes are spaces, or part of prose. */
static int make_plain(char *line, int length)
{
	/* Half of UTF-16, the first byte of a no-break space in UTF-8, and the bytes of byte-order marks. */
	static const uint8_t ignored[] = { 0, 0xc2, 0xef, 0xbb, 0xbf, 0xff, 0xfe };
	char *out = line;

	for (int i = 0; i < length; i++) {
		uint8_t byte = line[i];

		if (byte == '\033' && i + 1 < length && line[i + 1] == '[') { /* a terminal's colour */
			while (i < length && !isalpha((uint8_t)line[i]))
				i++;
		} else if (byte == 0xe2 && i + 2 < length && (uint8_t)line[i + 1] == 0x80) {
			const char *plain = plain_punctuation(line[i += 2]);

			out = mempcpy(out, plain, strlen(plain));
		} else if (byte == '\t' || byte == '\r' || byte == NO_BREAK_SPACE) {
			*out++ = ' ';
		} else if (!memchr(ignored, byte, sizeof(ignored))) {
			*out++ = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
		}
	}
	return (int)(out - line);
}

/* A tenth of random bytes are such controls. UTF-16 has NULs, but never four in a row. */
bool text_looks_binary(const struct input *in)
{
	size_t held = MIN((uintptr_t)in->end - (uintptr_t)in->at, TEXT_LINE_BYTES * 2), controls = 0;

	for (size_t i = 0; i < held; i++)
		controls += in->at[i] && in->at[i] < ' ' && !isspace(in->at[i]) && in->at[i] != '\033';
	return controls > 64 + held / 32 || (held && memmem(in->at, held, "\0\0\0\0", 4));
}

char *text_lines_next(struct text_lines *lines)
{
	char *line = lines->buffers[lines->turn ^= 1];
	int length = read_raw(lines, line, TEXT_LINE_BYTES);

	lines->previous = lines->buffers[!lines->turn];
	if (length < 0)
		return NULL;
	if (lines->is_quoted_printable)
		length = read_quoted_printable(lines, line, length);
	if (!is_plain(line, length))
		length = make_plain(line, length);
	while (length && line[length - 1] == ' ')
		length--;
	line[length] = '\0';
	if (*line == 'C' && !strncasecmp(line, ENCODING_HEADER, strlen(ENCODING_HEADER)))
		lines->is_quoted_printable = strcasestr(line, "quoted-printable");
	return line;
}
