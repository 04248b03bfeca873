/* arena.c: a bump allocator, and lists of strings in it. */
#include "common/base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/base/arena_list.h"

#ifdef __SANITIZE_ADDRESS__
/* A block for each allocation, so that the sanitizer sees overruns. */
#define FIRST_BLOCK_BYTES 0
#define LARGEST_BLOCK_BYTES 0
#else
#define FIRST_BLOCK_BYTES 1024
#define LARGEST_BLOCK_BYTES (4 * 1024 * 1024)
#endif

#define HUGE_PAGE_BYTES ((size_t)2 * 1024 * 1024)
/* Past this size, page faults and misses of the TLB take a tenth of the time of what uses an arena. */
#define HUGE_ARENA_BYTES (4 * 1024 * 1024)

struct arena_block {
	struct arena_block *next;
	size_t size_bytes, used_bytes;
	alignas(max_align_t) char data[];
};

static struct arena_block *allocate(const struct arena *arena, size_t all_bytes)
{
	void *memory;

	if (arena->allocated_bytes < HUGE_ARENA_BYTES || all_bytes < HUGE_PAGE_BYTES ||
	    posix_memalign(&memory, HUGE_PAGE_BYTES, all_bytes))
		return xreallocarray(NULL, 1, all_bytes);
	madvise(memory, all_bytes, MADV_HUGEPAGE);
	return memory;
}

static struct arena_block *add_block(struct arena *arena, size_t least_bytes)
{
	size_t size_bytes = arena->blocks ? 2 * arena->blocks->size_bytes : FIRST_BLOCK_BYTES;
	struct arena_block *block;

	if (size_bytes > LARGEST_BLOCK_BYTES)
		size_bytes = LARGEST_BLOCK_BYTES;
	size_bytes = MAX(size_bytes, least_bytes);
	block = allocate(arena, sizeof(*block) + size_bytes);
	*block = (struct arena_block){ .next = arena->blocks, .size_bytes = size_bytes };
	arena->blocks = block;
	thread_growth_bytes += size_bytes;
	return block;
}

static void free_block(struct arena_block *block)
{
	thread_growth_bytes -= block ? block->size_bytes : 0;
	free(block);
}

void *arena_alloc(struct arena *arena, size_t size_bytes)
{
	struct arena_block *block = arena->blocks;

	if (size_bytes > SIZE_MAX / 2)
		abort();
	arena->allocated_bytes += size_bytes;
	size_bytes = (size_bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
	if (!block || block->size_bytes - block->used_bytes < size_bytes)
		block = add_block(arena, size_bytes);
	block->used_bytes += size_bytes;
	return block->data + block->used_bytes - size_bytes;
}

void *arena_zero(struct arena *arena, size_t size_bytes)
{
	return memset(arena_alloc(arena, size_bytes), 0, size_bytes);
}

void *arena_copy(struct arena *arena, const void *data, size_t size_bytes)
{
	void *copy = arena_alloc(arena, size_bytes);

	return size_bytes ? memcpy(copy, data, size_bytes) : copy;
}

char *arena_strndup(struct arena *arena, const char *text, size_t length)
{
	char *copy = arena_alloc(arena, length + 1);

	if (length)
		memcpy(copy, text, length);
	copy[length] = '\0';
	return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
	char start[128], *text;
	va_list again;
	int length;

	va_copy(again, arguments);
	length = vsnprintf(start, sizeof(start), format, arguments);
	if (length < (int)sizeof(start)) {
		text = arena_strndup(arena, start, MAX(length, 0));
	} else {
		text = arena_alloc(arena, length + 1);
		vsnprintf(text, length + 1, format, again);
	}
	va_end(again);
	return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = arena_vprintf(arena, format, arguments);
	va_end(arguments);
	return text;
}

void arena_reset(struct arena *arena)
{
	struct arena_block *largest = NULL, *next;

	for (struct arena_block *block = arena->blocks; block; block = next) {
		next = block->next;
		if (largest && largest->size_bytes >= block->size_bytes) {
			free_block(block);
		} else {
			free_block(largest);
			largest = block;
		}
	}
	if (largest)
		*largest = (struct arena_block){ .size_bytes = largest->size_bytes };
	*arena = (struct arena){ .blocks = largest };
}

void arena_release(struct arena *arena)
{
	arena_reset(arena);
	free_block(arena->blocks);
	arena->blocks = NULL;
}

void strings_add(struct strings *list, const char *text, struct arena *arena)
{
	*ARENA_PUSH(arena, list) = text;
}

struct strings strings_of(const char *text, struct arena *arena)
{
	struct strings list = { 0 };

	strings_add(&list, text, arena);
	return list;
}

bool strings_contain(const struct strings *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i], text))
			return true;
	return false;
}

static int by_text(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(struct strings *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), by_text);
}
