/* codec.c: protobuf messages to and from bytes, within a limit on memory. */
#include "common/wire/codec.h"

#include <string.h>

/* What an allocation costs beyond its size. A message of empty fields is made of little else. */
#define ALLOCATION_BYTES 16

struct limited_arena {
	struct arena *arena;
	size_t left_bytes;
};

static void *limited_alloc(void *context, size_t size_bytes)
{
	struct limited_arena *limited = context;

	if (size_bytes + ALLOCATION_BYTES > limited->left_bytes)
		return NULL;
	limited->left_bytes -= size_bytes + ALLOCATION_BYTES;
	return arena_alloc(limited->arena, size_bytes);
}

/* The arena frees all at once. */
static void free_nothing(void *context, void *memory)
{
}

struct bytes wire_pack(const ProtobufCMessage *message, struct arena *arena)
{
	uint8_t *data = arena_alloc(arena, protobuf_c_message_get_packed_size(message));

	return (struct bytes){ data, protobuf_c_message_pack(message, data) };
}

void *wire_unpack(const ProtobufCMessageDescriptor *type, struct bytes packed, struct arena *arena)
{
	struct limited_arena limited = { arena, WIRE_MAX_UNPACKED_BYTES };
	ProtobufCAllocator allocator = { limited_alloc, free_nothing, &limited };

	if (packed.size > WIRE_MAX_BYTES)
		return NULL;
	return protobuf_c_message_unpack(type, &allocator, packed.size, packed.data);
}

ProtobufCBinaryData wire_from_text(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}

const char *wire_to_text(ProtobufCBinaryData data, struct arena *arena)
{
	if (!data.len)
		return "";
	if (memchr(data.data, 0, data.len))
		return "\xff";
	return arena_strndup(arena, (const char *)data.data, data.len);
}
