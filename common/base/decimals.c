/* decimals.c: rounds in integers, wherever that cannot differ from rounding the exact value. */
#include "common/base/decimals.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Below this, the error of scaling is less than a thousandth of the last digit. */
#define MAX_SCALED 1e12
#define MAX_LENGTH 14

int decimals_print(char *text, size_t size_bytes, double number, unsigned decimals, const char *suffix)
{
	static const double scales[DECIMALS_MAX + 1] = { 1, 10, 100, 1000 };
	const double scaled = number * scales[decimals];
	const bool fits = !signbit(number) && scaled < MAX_SCALED && MAX_LENGTH + strlen(suffix) < size_bytes;
	uint64_t rounded = fits ? (uint64_t)(scaled + 0.5) : 0;
	char digits[MAX_LENGTH], *end = digits + MAX_LENGTH, *at = end;

	if (!fits || fabs((double)rounded - scaled) > 0.499)
		return snprintf(text, size_bytes, "%.*f%s", (int)decimals, number, suffix);
	for (unsigned place = 0; rounded || place <= decimals; place++, rounded /= 10) {
		if (decimals && place == decimals)
			*--at = '.';
		*--at = (char)('0' + rounded % 10);
	}
	return (int)(stpcpy(mempcpy(text, at, end - at), suffix) - text);
}
