/* perf_order.c: puts the events of perf's rings, each in order by itself, into one order. */
#include "agent/recording/perf_order.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/recording/scratch.h"
#include "agent/trace/heap.h"

#define BLOCK_BYTES (ORDER_BLOCK_EVENTS * sizeof(struct event))
/* One huge page. Faulting in small ones would take a seventh of the time of a short recording. */
#define SLAB_BYTES (2 << 20)

/* All of a queue's blocks are full but the last. Its first and its last are always in memory. */
struct order_block {
	struct order_block *next;
	struct event *events; /* NULL while it is in the file */
	uint64_t offset;
};

struct perf_order {
	struct time_heap heap;
	VECTOR(struct order_queue *) joining;
	/* The last that was freed is used first, while it is still in a cache. */
	VECTOR(struct event *) spare;
	VECTOR(void *) slabs;
	size_t blocks_in_memory, max_blocks, blocks_in_file;
	int fd;
	uint64_t file_bytes;
	int failure;
	struct error failure_text;
};

struct perf_order *perf_order_new(size_t memory_bytes)
{
	struct perf_order *order = xcalloc(1, sizeof(*order));

	order->max_blocks = memory_bytes / BLOCK_BYTES;
	order->fd = -1;
	return order;
}

static void add_slab(struct perf_order *order)
{
	char *memory = xreallocarray(NULL, 2, SLAB_BYTES), *slab = memory + -(uintptr_t)memory % SLAB_BYTES;

	madvise(slab, SLAB_BYTES, MADV_HUGEPAGE);
	*VECTOR_PUSH(&order->slabs) = memory;
	for (size_t offset = SLAB_BYTES; offset; offset -= BLOCK_BYTES)
		*VECTOR_PUSH(&order->spare) = (struct event *)(slab + offset - BLOCK_BYTES);
}

static struct event *take_memory(struct perf_order *order)
{
	if (!order->spare.count)
		add_slab(order);
	order->blocks_in_memory++;
	return order->spare.items[--order->spare.count];
}

static void return_memory(struct perf_order *order, struct order_block *block)
{
	if (block->events) {
		order->blocks_in_memory--;
		*VECTOR_PUSH(&order->spare) = block->events;
	}
	block->events = NULL;
}

static void drop_first_block(struct perf_order *order, struct order_queue *queue)
{
	struct order_block *block = queue->first;

	queue->first = block->next;
	return_memory(order, block);
	free(block);
}

static void empty_queue(struct perf_order *order, struct order_queue *queue)
{
	while (queue->first)
		drop_first_block(order, queue);
	*queue = (struct order_queue){ 0 };
}

void perf_order_free(struct perf_order *order)
{
	if (!order)
		return;
	for (size_t i = 0; i < order->heap.count; i++)
		empty_queue(order, order->heap.items[i].owner);
	for (size_t i = 0; i < order->joining.count; i++)
		empty_queue(order, order->joining.items[i]);
	for (size_t i = 0; i < order->slabs.count; i++)
		free(order->slabs.items[i]);
	if (order->fd >= 0)
		close(order->fd);
	free(order->heap.items);
	free(order->joining.items);
	free(order->spare.items);
	free(order->slabs.items);
	free(order);
}

static void move_to_file(struct perf_order *order, struct order_block *block)
{
	if (order->fd < 0 && !order->failure) {
		order->fd = scratch_open(&order->failure_text);
		order->failure = MIN(order->fd, 0);
	}
	if (!order->blocks_in_file++)
		order->file_bytes = 0;
	block->offset = order->file_bytes;
	order->file_bytes += BLOCK_BYTES;
	if (!order->failure)
		order->failure = scratch_write(order->fd, block->events, BLOCK_BYTES, block->offset,
					       &order->failure_text);
	return_memory(order, block);
}

static void fetch_from_file(struct perf_order *order, struct order_block *block)
{
	block->events = take_memory(order);
	order->blocks_in_file--;
	if (pread(order->fd, block->events, BLOCK_BYTES, (off_t)block->offset) != BLOCK_BYTES)
		order->failure = error_set(&order->failure_text, -EIO, "cannot read back a temporary file");
}

void perf_order_grow(struct perf_order *order, struct order_queue *queue)
{
	struct order_block *block = xcalloc(1, sizeof(*block));

	if (queue->last != queue->first && order->blocks_in_memory >= order->max_blocks)
		move_to_file(order, queue->last);
	block->events = take_memory(order);
	queue->write_at = block->events;
	queue->write_end = block->events + ORDER_BLOCK_EVENTS;
	if (queue->last) {
		queue->last->next = block;
	} else {
		queue->first = block;
		queue->read_at = block->events;
		*VECTOR_PUSH(&order->joining) = queue;
	}
	queue->last = block;
}

/*
 * Where the events of the first block end. `write_at` is in the last block, so it says nothing of another:
 * the end of one block can be the start of the next in memory.
 */
static const struct event *first_block_end(const struct order_queue *queue)
{
	return queue->first == queue->last ? queue->write_at : queue->first->events + ORDER_BLOCK_EVENTS;
}

/*
 * Moves on to the next block if this one is used up. Empties the queue and returns false if it has no more.
 */
static bool find_next(struct perf_order *order, struct order_queue *queue)
{
	if (queue->first != queue->last && queue->read_at == first_block_end(queue)) {
		drop_first_block(order, queue);
		if (!queue->first->events)
			fetch_from_file(order, queue->first);
		queue->read_at = queue->first->events;
	}
	if (queue->read_at != first_block_end(queue) && !order->failure)
		return true;
	empty_queue(order, queue);
	return false;
}

int perf_order_read(struct perf_order *order, uint64_t limit_ns, struct event *events, size_t capacity,
		    struct error *err)
{
	struct time_heap *heap = &order->heap;
	size_t count = 0;

	while (order->joining.count) {
		struct order_queue *queue = order->joining.items[--order->joining.count];

		if (find_next(order, queue))
			time_heap_push(heap, queue->read_at->time_ns, queue);
	}
	while (count < capacity && heap->count && heap->items[0].time_ns <= limit_ns && !order->failure) {
		struct order_queue *queue = heap->items[0].owner;
		const struct event *end = first_block_end(queue);
		uint64_t until_ns = MIN(limit_ns, time_heap_second_ns(heap));
		struct event *at = queue->read_at;

		do
			events[count++] = *at++;
		while (at != end && at->time_ns <= until_ns && count < capacity);
		queue->read_at = at;
		if (at != end || find_next(order, queue))
			time_heap_replace(heap, queue->read_at->time_ns, queue);
		else
			time_heap_pop(heap);
	}
	if (order->failure)
		*err = order->failure_text;
	return order->failure ?: (int)count;
}
