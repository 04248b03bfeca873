/* bits.h: streams of bits, least significant first. Buffers need BITS_SLACK_BYTES beyond what they hold. */
#pragma once

#include <endian.h>
#include <string.h>

#include "common/base/util.h"

#define BITS_SLACK_BYTES 64
#define BITS_AT_ONCE 56

/* For the inner loops: their shifts by variable amounts take a third of the time with BMI2. */
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
	!defined(__clang__)
#define BITS_HOT __attribute__((target_clones("arch=x86-64-v3", "default"), flatten))
#else
#define BITS_HOT
#endif

struct bit_writer {
	uint8_t *at;
	uint64_t pending;
	unsigned pending_bits; /* below 8 */
};

struct bit_reader {
	const uint8_t *data;
	size_t position, size_bits;
};

static inline unsigned bits_width(uint64_t number)
{
	return number ? 64 - __builtin_clzll(number) : 0;
}

static inline uint64_t bits_mask(unsigned width)
{
	return (UINT64_C(1) << width) - 1;
}

/* `bits` must fit `width`, which is at most BITS_AT_ONCE. */
static inline void bits_put(struct bit_writer *writer, uint64_t bits, unsigned width)
{
	uint64_t word = writer->pending | bits << writer->pending_bits, stored = htole64(word);
	unsigned total = writer->pending_bits + width;

	memcpy(writer->at, &stored, sizeof(stored));
	writer->at += total / 8;
	writer->pending = word >> (total & ~7u);
	writer->pending_bits = total % 8;
}

static inline void bits_put_64(struct bit_writer *writer, uint64_t bits)
{
	bits_put(writer, (uint32_t)bits, 32);
	bits_put(writer, bits >> 32, 32);
}

/* Pads to a whole byte, and returns the end. */
static inline uint8_t *bits_finish(struct bit_writer *writer)
{
	bits_put(writer, 0, -writer->pending_bits % 8);
	return writer->at;
}

/* At least BITS_AT_ONCE good bits. Past the end they are arbitrary, and bits_overran tells. */
static inline uint64_t bits_peek(const struct bit_reader *reader)
{
	uint64_t word;

	/* Each position waits for the bits before it, and a branch, unlike MIN, adds nothing to that wait. */
	if (__builtin_expect(reader->position > reader->size_bits, 0))
		return 0;
	memcpy(&word, reader->data + reader->position / 8, sizeof(word));
	return le64toh(word) >> reader->position % 8;
}

static inline uint64_t bits_get(struct bit_reader *reader, unsigned width)
{
	uint64_t bits = bits_peek(reader) & bits_mask(width);

	reader->position += width;
	return bits;
}

static inline uint64_t bits_get_64(struct bit_reader *reader)
{
	uint64_t low = bits_get(reader, 32);

	return low | bits_get(reader, 32) << 32;
}

static inline bool bits_overran(const struct bit_reader *reader)
{
	return reader->position > reader->size_bits;
}

/*
 * A number is its width in six bits, and then all its bits but the top one. A long one is NUMBER_64 or
 * NUMBER_128 in place of the width, and then that many bits.
 */
enum { NUMBER_SHORT_BITS = BITS_AT_ONCE - 5, NUMBER_64 = 62, NUMBER_128 = 63, NUMBER_MAX_BYTES = 17 };

static inline void bits_put_number(struct bit_writer *writer, u128 number)
{
	if (__builtin_expect(!(number >> NUMBER_SHORT_BITS), 1)) {
		unsigned width = bits_width(number), kept = width - !!width;

		bits_put(writer, ((uint64_t)number & bits_mask(kept)) << 6 | width, 6 + kept);
		return;
	}
	bits_put(writer, number >> 64 ? NUMBER_128 : NUMBER_64, 6);
	bits_put_64(writer, number);
	if (number >> 64)
		bits_put_64(writer, number >> 64);
}

static inline u128 bits_get_number(struct bit_reader *reader)
{
	uint64_t word = bits_peek(reader), low;
	size_t width = word & 63;

	/* The next number waits for this one's width, so 0 gets a branch and adds nothing to that wait. */
	if (__builtin_expect(width && width <= NUMBER_SHORT_BITS, 1)) {
		reader->position += 6 + width - 1;
		return (word >> 6 & bits_mask(width - 1)) | UINT64_C(1) << (width - 1);
	}
	reader->position += 6;
	if (!width)
		return 0;
	low = bits_get_64(reader);
	return width == NUMBER_128 ? (u128)bits_get_64(reader) << 64 | low : low;
}

/* A number that both sides can guess takes one bit if the guess is right. */
static inline void bits_put_likely(struct bit_writer *writer, u128 number, u128 likely)
{
	bits_put(writer, number == likely, 1);
	if (number != likely)
		bits_put_number(writer, number);
}

static inline u128 bits_get_likely(struct bit_reader *reader, u128 likely)
{
	return bits_get(reader, 1) ? likely : bits_get_number(reader);
}

/* Outside a stream, a word is four bytes, the lowest first. */
#define WORD_BYTES 4

static inline void word_put(uint8_t *at, uint32_t word)
{
	word = htole32(word);
	memcpy(at, &word, sizeof(word));
}

static inline uint32_t word_get(const uint8_t *at)
{
	uint32_t word;

	memcpy(&word, at, sizeof(word));
	return le32toh(word);
}

/* Yields the text at `*at` and moves past it; or NULL if it does not end before `end`. */
static inline const char *bytes_take_text(const uint8_t **at, const uint8_t *end)
{
	const uint8_t *text = *at, *last = memchr(text, '\0', end - text);

	*at = last ? last + 1 : end;
	return last ? (const char *)text : NULL;
}
