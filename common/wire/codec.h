/* codec.h: a summary to and from its protobuf form. All that these return lives in the arena passed. */
#pragma once

#include "common/model/summary.h"
#include "proto/summary.pb-c.h"

/* The most that a message on the wire or in the spool may take, and that protobuf-c may make of it. */
#define WIRE_MAX_BYTES (16 * 1024 * 1024)
#define WIRE_MAX_UNPACKED_BYTES (128 * 1024 * 1024)

struct bytes {
	const uint8_t *data;
	size_t size;
};

struct bytes wire_pack(const ProtobufCMessage *message, struct arena *arena);
/* NULL if it is no such message, or is past the limits. */
void *wire_unpack(const ProtobufCMessageDescriptor *type, struct bytes packed, struct arena *arena);

/* Borrows `text`. */
ProtobufCBinaryData wire_from_text(const char *text);
/* A NUL in it becomes a byte that is not UTF-8, so that the check of the text fails. */
const char *wire_to_text(ProtobufCBinaryData data, struct arena *arena);

/* Gives the repeated `field` of `message` room for `count` items. */
#define WIRE_MAKE_ARRAY(message, field, count, arena) \
	((message)->n_##field = (count),              \
	 (message)->field = arena_alloc(arena, (count) * sizeof(*(message)->field)))

/* A cell's share of `bucket_bits`. Its min must not be above its max. */
static inline size_t wire_bucket_bytes(const struct moments *moments)
{
	return (bucket_of(moments->max_ns) - bucket_of(moments->min_ns)) / 8 + 1;
}

/* `summary` must be valid, though its start may be on any clock. The result borrows its text. */
Kvmstat__Summary *summary_encode(const struct summary *summary, struct arena *arena);
/* The same for a reader of version 1: what that could not hold, or would misread, is left out. */
Kvmstat__Summary *summary_encode_version_1(const struct summary *summary, struct arena *arena);
/* The fields that both versions have. */
Kvmstat__Summary *summary_encode_common(const struct summary *summary, struct arena *arena);
/*
 * Reads either version. Fails with -EBADMSG if the arrays do not fit together. The result has yet to pass
 * summary_check.
 */
int summary_decode(const Kvmstat__Summary *message, struct summary *summary, struct arena *arena,
		   struct error *err);
