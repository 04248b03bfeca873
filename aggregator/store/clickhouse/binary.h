/* binary.h: ClickHouse's RowBinary: little-endian numbers, and a LEB128 length before text and arrays. */
#pragma once

#include <endian.h>
#include <string.h>

#include "common/base/util.h"

/* A VECTOR of bytes. */
struct buffer {
	char *items;
	size_t count, capacity;
};

/* Appends so many bytes, for the caller to fill. */
static inline void *put_room(struct buffer *out, size_t size_bytes)
{
	VECTOR_RESERVE(out, out->count + size_bytes);
	out->count += size_bytes;
	return out->items + out->count - size_bytes;
}

static inline void put_bytes(struct buffer *out, const void *data, size_t size_bytes)
{
	memcpy(put_room(out, size_bytes), data, size_bytes);
}

/* The lowest `size_bytes` of the value. */
static inline void put_number(struct buffer *out, uint64_t value, size_t size_bytes)
{
	value = htole64(value);
	put_bytes(out, &value, size_bytes);
}

static inline void put_u8(struct buffer *out, uint8_t value)
{
	put_number(out, value, 1);
}

static inline void put_u32(struct buffer *out, uint32_t value)
{
	put_number(out, value, 4);
}

static inline void put_u64(struct buffer *out, uint64_t value)
{
	put_number(out, value, 8);
}

/* Decimal(38, 0), the only 128-bit integer that every release has. */
static inline void put_u128(struct buffer *out, u128 value)
{
	put_u64(out, (uint64_t)value);
	put_u64(out, (uint64_t)(value >> 64));
}

static inline void put_double(struct buffer *out, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	put_u64(out, bits);
}

static inline void put_length(struct buffer *out, size_t length)
{
	for (; length >= 0x80; length >>= 7)
		put_u8(out, length | 0x80);
	put_u8(out, length);
}

static inline void put_blob(struct buffer *out, const void *data, size_t size_bytes)
{
	put_length(out, size_bytes);
	put_bytes(out, data, size_bytes);
}

/* NULL is stored as "". */
static inline void put_text(struct buffer *out, const char *text)
{
	put_blob(out, text ?: "", text ? strlen(text) : 0);
}

/* What is left of an answer. Reading past its end yields zeros, and sets `cut_short`. */
struct reader {
	char *at, *end;
	bool cut_short;
};

static inline bool reader_has(struct reader *in, size_t size_bytes)
{
	in->cut_short |= size_bytes > (size_t)(in->end - in->at);
	return !in->cut_short;
}

static inline uint64_t get_number(struct reader *in, size_t size_bytes)
{
	uint64_t value = 0;

	if (!reader_has(in, size_bytes))
		return 0;
	memcpy(&value, in->at, size_bytes);
	in->at += size_bytes;
	return le64toh(value);
}

static inline uint8_t get_u8(struct reader *in)
{
	return get_number(in, 1);
}

static inline uint32_t get_u32(struct reader *in)
{
	return get_number(in, 4);
}

static inline uint64_t get_u64(struct reader *in)
{
	return get_number(in, 8);
}

static inline u128 get_u128(struct reader *in)
{
	uint64_t low = get_u64(in);

	return (u128)get_u64(in) << 64 | low;
}

static inline double get_double(struct reader *in)
{
	uint64_t bits = get_u64(in);
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* The result is never more than the bytes that are left, so it is safe to allocate that many items. */
static inline size_t get_length(struct reader *in)
{
	uint64_t length = 0, byte = 0x80;

	for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = get_u8(in);
		length |= (byte & 0x7f) << shift;
	}
	return reader_has(in, length) ? length : 0;
}

/* The result stays in the answer. It is moved back one byte, over its length, to make room for a NUL. */
static inline const char *get_blob(struct reader *in, size_t *size_bytes)
{
	char *text;

	*size_bytes = get_length(in);
	if (!*size_bytes)
		return "";
	text = memmove(in->at - 1, in->at, *size_bytes);
	text[*size_bytes] = '\0';
	in->at += *size_bytes;
	return text;
}

static inline const char *get_text(struct reader *in)
{
	size_t size_bytes;

	return get_blob(in, &size_bytes);
}
