/* codec.c: protobuf messages to and from bytes, within a budget of memory. */
#include "common/wire/codec.h"

#include <string.h>

/* What an allocation costs beyond its size. A message of empty fields is made of little else. */
#define ALLOCATION_BYTES 16

struct budget {
	struct arena *arena;
	size_t left_bytes;
};

static void *budget_alloc(void *context, size_t size_bytes)
{
	struct budget *budget = context;

	if (size_bytes + ALLOCATION_BYTES > budget->left_bytes)
		return NULL;
	budget->left_bytes -= size_bytes + ALLOCATION_BYTES;
	return arena_alloc(budget->arena, size_bytes);
}

static void budget_free(void *context, void *memory)
{
}

struct bytes wire_pack(const ProtobufCMessage *message, struct arena *arena)
{
	uint8_t *data = arena_alloc(arena, protobuf_c_message_get_packed_size(message));

	return (struct bytes){ data, protobuf_c_message_pack(message, data) };
}

void *wire_unpack(const ProtobufCMessageDescriptor *type, struct bytes packed, struct arena *arena)
{
	struct budget budget = { arena, WIRE_MAX_UNPACKED_BYTES };
	ProtobufCAllocator allocator = { budget_alloc, budget_free, &budget };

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
