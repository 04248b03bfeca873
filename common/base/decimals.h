/* decimals.h: real numbers as text. printf would take most of the time of a large table. */
#pragma once

#include "common/base/util.h"

#define DECIMALS_MAX 3
/* Enough for any number, with a short suffix. */
#define DECIMALS_BYTES 400

/* Exactly what snprintf makes of "%.*f%s", for up to DECIMALS_MAX decimals. Returns the length. */
int decimals_print(char *text, size_t size_bytes, double number, unsigned decimals, const char *suffix);
