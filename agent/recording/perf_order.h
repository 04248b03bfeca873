/*
 * perf_order.h: puts the events of perf's rings, each in order by itself, into one order.
 *
 * What has to wait is held in memory up to a fixed amount, and beyond that in a temporary file.
 */
#pragma once

#include "agent/core/event.h"

#define ORDER_BLOCK_EVENTS 128
#define ORDER_MEMORY_BYTES (24 << 20)

/* The waiting events of one ring. It starts zeroed, and must stay in place until the order is freed. */
struct order_queue {
	struct event *write_at, *write_end; /* in the last block */
	struct event *read_at;		    /* in the first */
	struct order_block *first, *last;
};

struct perf_order;

struct perf_order *perf_order_new(size_t memory_bytes);
void perf_order_free(struct perf_order *order);

void perf_order_grow(struct perf_order *order, struct order_queue *queue);

/* Room for the queue's next event, which counts only once perf_order_commit is called. */
static inline struct event *perf_order_reserve(struct perf_order *order, struct order_queue *queue)
{
	if (queue->write_at == queue->write_end)
		perf_order_grow(order, queue);
	return queue->write_at;
}

static inline void perf_order_commit(struct order_queue *queue)
{
	queue->write_at++;
}

/* Stores the next events up to and at `limit_ns`, and returns their number. Fails if the disk did. */
int perf_order_read(struct perf_order *order, uint64_t limit_ns, struct event *events, size_t capacity,
		    struct error *err);
