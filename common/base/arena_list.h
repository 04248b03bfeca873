/* arena_list.h: lists that grow in an arena, and have only `items` and `count`. */
#pragma once

#include <string.h>

#include "common/base/arena.h"

/* Such a list has room for its count, rounded up to a power of two. */
static inline void *arena_list_grow(struct arena *arena, void *items, size_t count, size_t item_bytes)
{
	void *grown = count & (count - 1) ? items : arena_alloc(arena, MAX(2 * count, 1) * item_bytes);

	return grown != items && count ? memcpy(grown, items, count * item_bytes) : grown;
}

/* Appends an uninitialized item, and yields a pointer to it. The list must be empty, or built by this. */
#define ARENA_PUSH(arena, list)                                                                        \
	((list)->items = arena_list_grow(arena, (list)->items, (list)->count, sizeof(*(list)->items)), \
	 &(list)->items[(list)->count++])
