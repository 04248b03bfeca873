/* source.h: events in time order, from a recording or from a test's script. */
#pragma once

#include "agent/core/event.h"

/* Enough to make the cost of a call vanish, and few enough to stay in the first-level cache. */
#define SOURCE_BATCH 512

struct source {
	const struct source_ops *ops;
};

struct source_ops {
	/*
	 * Returns the number of events stored, 0 at the end, or a negative errno. A damaged source first
	 * gives all that it could read.
	 */
	int (*read)(struct source *source, struct event *events, size_t capacity, struct error *err);
	void (*free)(struct source *source);
};

static inline int source_read(struct source *source, struct event *events, size_t capacity, struct error *err)
{
	return source->ops->read(source, events, capacity, err);
}

static inline void source_free(struct source *source)
{
	if (source)
		source->ops->free(source);
}
