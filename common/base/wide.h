/* wide.h: quick work on numbers of 128 bits. */
#pragma once

#include "common/base/util.h"

/* The cast itself is a call, and slow even for small numbers. */
static inline double u128_to_double(u128 number)
{
	return __builtin_expect(!!(number >> 63), 0) ? (double)number : (double)(int64_t)number;
}
