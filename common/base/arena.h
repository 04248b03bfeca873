/* arena.h: many small allocations that are released together. An arena starts zeroed. */
#pragma once

#include "common/base/util.h"

struct arena {
	struct arena_block *blocks;
	size_t allocated_bytes; /* all that was asked for since the last reset */
};

/* Uninitialized, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size_bytes) __attribute__((returns_nonnull));
void *arena_zero(struct arena *arena, size_t size_bytes) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *data, size_t size_bytes) __attribute__((returns_nonnull));
/* Copies `length` bytes and ends them with a NUL. */
char *arena_strndup(struct arena *arena, const char *text, size_t length) __attribute__((returns_nonnull));
/* NULL stays NULL. */
char *arena_strdup(struct arena *arena, const char *text);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF(2) __attribute__((returns_nonnull));
char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0), returns_nonnull));
#define ARENA_NEW(arena, type, count) ((type *)arena_zero(arena, (count) * sizeof(type)))

/* Forgets all allocations and keeps the largest block for the next ones. */
void arena_reset(struct arena *arena);
void arena_release(struct arena *arena);

/* A list of strings that lives in an arena. It starts zeroed. */
struct strings {
	const char **items;
	size_t count;
};

/* Borrows `text`. The list must be empty or built by this function, since its count implies its room. */
void strings_add(struct strings *list, const char *text, struct arena *arena);
/* A list of one. */
struct strings strings_of(const char *text, struct arena *arena);
bool strings_contain(const struct strings *list, const char *text);
/* Numbers within the text go by their value: hv2 comes before hv10. */
void strings_sort(struct strings *list);
