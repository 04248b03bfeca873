/*
 * keymap.h: numbers distinct keys 0, 1, 2... in the order in which they are first seen.
 *
 * This is the project's hash table: values go in a VECTOR beside it, indexed by the number. Keys are any
 * bytes (zero a struct's padding), and are never removed one by one. A keymap starts zeroed.
 */
#pragma once

#include "common/base/arena.h"

#define KEYMAP_NONE UINT32_MAX

struct keymap {
	struct keymap_slot *slots;
	size_t slot_count;
	VECTOR(struct keymap_key) keys;
	struct arena arena;
};

static inline size_t keymap_count(const struct keymap *map)
{
	return map->keys.count;
}

/* A new key is copied, and gets the number that keymap_count had before the call. */
uint32_t keymap_add(struct keymap *map, const void *key, size_t size_bytes);
uint32_t keymap_add_text(struct keymap *map, const char *text);
/* The key's number, or KEYMAP_NONE. */
uint32_t keymap_find(const struct keymap *map, const void *key, size_t size_bytes);
/* The copy of a key: aligned, followed by a NUL, and in place until the map is reset. */
const void *keymap_key(const struct keymap *map, uint32_t number);
size_t keymap_key_bytes(const struct keymap *map, uint32_t number);

/* Forgets all keys and keeps the memory. */
void keymap_reset(struct keymap *map);
void keymap_release(struct keymap *map);
