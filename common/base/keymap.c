/* keymap.c: open addressing over XXH3. */
#include "common/base/keymap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct keymap_slot {
	uint32_t hash;
	uint32_t number_plus_1; /* 0 for a free slot */
};

struct keymap_key {
	const void *data;
	size_t size_bytes;
};

/*
 * Tenants choose many of the keys, and could make them collide if they knew the seed. It comes from the
 * random bytes that the kernel gives each process.
 */
static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
	seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
}

/* The slot that holds the key, or the free one where it belongs. */
static inline struct keymap_slot *probe(const struct keymap *map, const void *key, size_t size_bytes,
					uint32_t hash)
{
	for (size_t i = hash;; i++) {
		struct keymap_slot *slot = &map->slots[i & (map->slot_count - 1)];
		const struct keymap_key *held;

		if (!slot->number_plus_1)
			return slot;
		if (slot->hash != hash)
			continue;
		held = &map->keys.items[slot->number_plus_1 - 1];
		if (held->size_bytes == size_bytes && (!size_bytes || !memcmp(held->data, key, size_bytes)))
			return slot;
	}
}

static void grow(struct keymap *map)
{
	size_t slot_count = MAX(2 * map->slot_count, 64);
	struct keymap_slot *slots = xcalloc(slot_count, sizeof(*slots));

	for (size_t old = 0; old < map->slot_count; old++) {
		size_t i = map->slots[old].hash;

		if (!map->slots[old].number_plus_1)
			continue;
		while (slots[i & (slot_count - 1)].number_plus_1)
			i++;
		slots[i & (slot_count - 1)] = map->slots[old];
	}
	thread_growth_bytes += (slot_count - map->slot_count) * sizeof(*slots);
	free(map->slots);
	map->slots = slots;
	map->slot_count = slot_count;
}

uint32_t keymap_add(struct keymap *map, const void *key, size_t size_bytes)
{
	uint32_t hash = XXH3_64bits_withSeed(key, size_bytes, seed);
	struct keymap_slot *slot;

	if (2 * map->keys.count >= map->slot_count)
		grow(map);
	slot = probe(map, key, size_bytes, hash);
	if (!slot->number_plus_1) {
		*VECTOR_PUSH(&map->keys) =
			(struct keymap_key){ arena_strndup(&map->arena, key, size_bytes), size_bytes };
		*slot = (struct keymap_slot){ hash, map->keys.count };
	}
	return slot->number_plus_1 - 1;
}

uint32_t keymap_add_text(struct keymap *map, const char *text)
{
	return keymap_add(map, text, strlen(text));
}

uint32_t keymap_find(const struct keymap *map, const void *key, size_t size_bytes)
{
	if (!map->keys.count)
		return KEYMAP_NONE;
	return probe(map, key, size_bytes, XXH3_64bits_withSeed(key, size_bytes, seed))->number_plus_1 - 1;
}

const void *keymap_key(const struct keymap *map, uint32_t number)
{
	return map->keys.items[number].data;
}

size_t keymap_key_bytes(const struct keymap *map, uint32_t number)
{
	return map->keys.items[number].size_bytes;
}

void keymap_reset(struct keymap *map)
{
	if (map->keys.count)
		memset(map->slots, 0, map->slot_count * sizeof(*map->slots));
	map->keys.count = 0;
	arena_reset(&map->arena);
}

void keymap_release(struct keymap *map)
{
	thread_growth_bytes -=
		map->slot_count * sizeof(*map->slots) + map->keys.capacity * sizeof(*map->keys.items);
	free(map->slots);
	free(map->keys.items);
	arena_release(&map->arena);
	*map = (struct keymap){ 0 };
}
