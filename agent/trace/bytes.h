/* bytes.h: integers at any alignment, in our byte order or, if `swap`, in the other. */
#pragma once

#include <string.h>

#include "common/base/util.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

#define DEFINE_LOAD(bits)                                                                \
	static inline uint##bits##_t load##bits(const void *at, bool swap)               \
	{                                                                                \
		uint##bits##_t value;                                                    \
                                                                                         \
		memcpy(&value, at, sizeof(value));                                       \
		return __builtin_expect(swap, 0) ? __builtin_bswap##bits(value) : value; \
	}

DEFINE_LOAD(16)
DEFINE_LOAD(32)
DEFINE_LOAD(64)
