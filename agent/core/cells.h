/* cells.h: the cells of a window. Only window.c uses it. */
#pragma once

#include "agent/core/window.h"

#define CELLS_RECENT_BITS 6

/* A thread that adds samples. It starts zeroed but for `number`, and stays in place until cells_reset. */
struct cells_thread {
	struct window_thread public;
	uint32_t number;
	struct thread_cell *recent[1 << CELLS_RECENT_BITS]; /* spares nearly all samples the hash table */
};

struct cells;

/* Borrows both. The arena holds what is gathered, and may be reset after cells_reset. */
struct cells *cells_new(const struct window_config *config, struct arena *arena);
void cells_free(struct cells *cells);

/* These are window_add, window_add_split and window_merge. */
void cells_add(struct cells *cells, struct cells_thread *thread, enum event_kind event, uint64_t key,
	       enum reason_class stated_class, uint64_t duration_ns);
void cells_add_split(struct cells *cells, struct cells_thread *thread, const struct reason *reason,
		     uint64_t duration_ns, const struct parts *parts);
void cells_merge(struct cells *cells, const struct window_thread *thread, const struct reason *reason,
		 const struct moments *moments, const struct histogram *histogram, const struct parts *parts);

/* With its name, which is allocated in `arena`. */
struct reason cells_name_reason(const struct window_config *config, struct reason reason,
				struct arena *arena);
/* `measured` is as for window_set_parts. */
struct measures cells_measures(const struct parts *parts, u128 total_ns, uint64_t measured,
			       struct arena *arena);

typedef void cells_visitor(void *context, uint32_t vm, const struct reason *reason, u128 total_ns,
			   const struct parts *parts);

/* Gives the summary its reasons and cells. `visit` hears of every cell, even of a kind that is not kept. */
void cells_list(struct cells *cells, struct summary *summary, uint64_t measured_parts, cells_visitor *visit,
		void *context);
void cells_reset(struct cells *cells);
