/* heap.h: which of many ordered streams has the earliest event. A heap starts zeroed; free its `items`. */
#pragma once

#include "common/base/util.h"

struct time_heap {
	struct time_heap_item {
		uint64_t time_ns;
		void *owner;
	} * items; /* the earliest is first */
	size_t count, capacity;
};

static inline void time_heap_push(struct time_heap *heap, uint64_t time_ns, void *owner)
{
	size_t hole = heap->count++;

	VECTOR_RESERVE(heap, heap->count);
	for (; hole && time_ns < heap->items[(hole - 1) / 2].time_ns; hole = (hole - 1) / 2)
		heap->items[hole] = heap->items[(hole - 1) / 2];
	heap->items[hole] = (struct time_heap_item){ time_ns, owner };
}

/* Takes out the first, and puts this one in. */
static inline void time_heap_replace(struct time_heap *heap, uint64_t time_ns, void *owner)
{
	struct time_heap_item *items = heap->items;
	size_t hole = 0;

	for (size_t child = 1; child < heap->count; hole = child, child = 2 * hole + 1) {
		child += child + 1 < heap->count && items[child + 1].time_ns < items[child].time_ns;
		if (time_ns <= items[child].time_ns)
			break;
		items[hole] = items[child];
	}
	items[hole] = (struct time_heap_item){ time_ns, owner };
}

static inline void time_heap_pop(struct time_heap *heap)
{
	struct time_heap_item last = heap->items[--heap->count];

	time_heap_replace(heap, last.time_ns, last.owner);
}

/* Until when the first stays the first. */
static inline uint64_t time_heap_second_ns(const struct time_heap *heap)
{
	uint64_t left_ns = heap->count > 1 ? heap->items[1].time_ns : UINT64_MAX;

	return heap->count > 2 ? MIN(left_ns, heap->items[2].time_ns) : left_ns;
}
