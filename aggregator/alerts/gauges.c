/* gauges.c: the latest ratios that this process worked out, for /metrics. */
#include "aggregator/alerts/gauges.h"

#include <pthread.h>

static struct {
	pthread_mutex_t lock;
	struct arena arena;
	struct gauge *items;
	size_t count;
} board = { .lock = PTHREAD_MUTEX_INITIALIZER };

void gauges_visit(void (*visit)(void *context, const struct gauge *gauge), void *context)
{
	pthread_mutex_lock(&board.lock);
	for (size_t i = 0; i < board.count; i++)
		visit(context, &board.items[i]);
	pthread_mutex_unlock(&board.lock);
}

void gauges_publish(const struct gauge *gauges, size_t count)
{
	struct arena *arena = &board.arena;

	pthread_mutex_lock(&board.lock);
	arena_reset(arena);
	board.items = ARENA_NEW(arena, struct gauge, count);
	board.count = count;
	for (size_t i = 0; i < count; i++)
		board.items[i] = (struct gauge){ arena_strdup(arena, gauges[i].rule),
						 arena_strdup(arena, gauges[i].host_group),
						 arena_strdup(arena, gauges[i].host), gauges[i].ratio };
	pthread_mutex_unlock(&board.lock);
}
