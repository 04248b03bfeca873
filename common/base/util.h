/* util.h: small macros, and allocation that does not fail. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned __int128 u128;

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/*
 * These end the process when memory runs out, as libzmq does. Code that takes a size from a file or a
 * peer therefore checks it against a stated limit first.
 */
void *xcalloc(size_t count, size_t size_bytes) __attribute__((returns_nonnull));
void *xreallocarray(void *memory, size_t count, size_t size_bytes) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0), returns_nonnull));

/* By how much this thread's arenas, keymaps and vectors have grown; budget.h says what it is for. */
extern _Thread_local int64_t thread_growth_bytes;

/* A growing array, which starts zeroed: `VECTOR(struct row) rows = { 0 };`. The owner frees `items`. */
#define VECTOR(type)                    \
	struct {                        \
		type *items;            \
		size_t count, capacity; \
	}

/* Makes room for `wanted` items in all. Items may move. */
#define VECTOR_RESERVE(vector, wanted) \
	((vector)->items =             \
		 vector_grow((vector)->items, &(vector)->capacity, wanted, sizeof(*(vector)->items)))

/* Appends an uninitialized item and yields a pointer to it. Items may move. */
#define VECTOR_PUSH(vector) (VECTOR_RESERVE(vector, (vector)->count + 1), &(vector)->items[(vector)->count++])

/* Points past the last item of anything with `items` and `count`. `items` may be NULL while it is empty. */
#define END_OF(list) ((list)->count ? (list)->items + (list)->count : (list)->items)

void *vector_reallocate(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
	__attribute__((returns_nonnull));

static inline void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
	if (items && wanted <= *capacity)
		return items;
	return vector_reallocate(items, capacity, wanted, item_bytes);
}
