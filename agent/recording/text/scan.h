/* scan.h: steps over the words and numbers of a line. A step that fails leaves `*at` in place. */
#pragma once

#include <string.h>

#include "common/base/util.h"

static inline bool scan_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline const char *scan_spaces(const char *at)
{
	while (*at == ' ')
		at++;
	return at;
}

/* Any spaces, and then exactly `text`. */
static inline bool scan_text(const char **at, const char *text)
{
	const char *next = scan_spaces(*at);

	for (; *text; text++, next++) {
		if (*next != *text)
			return false;
	}
	*at = next;
	return true;
}

/* Any spaces, and then a number in `base`, or in base 16 after "0x". It wraps at 2^64. */
static inline bool scan_number(const char **at, unsigned base, uint64_t *number)
{
	const char *first = scan_spaces(*at), *next;
	uint64_t sum = 0;

	if (scan_text(&first, "0x"))
		base = 16;
	for (next = first;; next++) {
		unsigned letter = (*next | 0x20) - 'a';

		if (scan_is_digit(*next))
			sum = sum * base + (*next - '0');
		else if (base == 16 && letter < 6)
			sum = sum * base + letter + 10;
		else
			break;
	}
	if (next == first)
		return false;
	*number = sum;
	*at = next;
	return true;
}

/* Past the spaces and marks with which a mail or a tracker quotes a line. */
static inline const char *scan_quotes(const char *at)
{
	for (;;) {
		at = scan_spaces(at);
		if (*at == '>' || *at == '|')
			at++;
		else if (*at != '&' || !scan_text(&at, "&gt;"))
			return at;
	}
}
