/* text.h: keeps text that tenants and peers chose from acting as anything but text. */
#pragma once

#include <stdio.h>

#include "common/base/arena.h"

/* Well-formed UTF-8 with no NUL in it. */
bool text_is_utf8(const char *text, size_t length);

/*
 * A name from /proc or a recording as UTF-8 of at most `limit_bytes`: stray bytes become \xNN, and it
 * is cut between characters.
 */
char *text_to_utf8(struct arena *arena, const char *bytes, size_t length, size_t limit_bytes);

/*
 * For a terminal or a log: controls, direction overrides, invisible characters and stray bytes are
 * spelled out (\x1b, \u202e). Returns `text` itself if it needs no change.
 */
const char *text_printable(struct arena *arena, const char *text);

/* The columns that printable text takes on a terminal. */
int text_width(const char *text);

/* A JSON string, with its quotes. What text_printable spells out is escaped here too. */
void text_put_json(FILE *out, const char *text);
void text_put_json_list(FILE *out, const struct strings *list);
/* A CSV field. One that a spreadsheet would run as a formula gets a leading apostrophe. */
void text_put_csv(FILE *out, const char *text);
/* One word for a POSIX shell, quoted if it needs it. */
const char *text_shell_word(struct arena *arena, const char *text);

/* "a, b, c" */
char *text_join(struct arena *arena, const struct strings *list, const char *separator);

#define TEXT_U128_BYTES 40
/* Decimal digits, somewhere in `buffer`. */
const char *text_from_u128(char buffer[TEXT_U128_BYTES], u128 number);
/* Only decimal digits; false for anything else and on overflow. */
bool text_to_u128(const char *text, size_t length, u128 *number);

/* Whether it has a UUID's length and dashes. */
static inline bool text_is_shaped_as_uuid(const char *text, size_t length)
{
	return length == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-';
}
