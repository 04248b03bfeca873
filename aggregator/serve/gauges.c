/* gauges.c: the latest ratios that this process worked out, for /metrics. */
#include "aggregator/serve/gauges.h"

#include <pthread.h>

#include "common/base/keymap.h"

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
	struct keymap places = { 0 };

	pthread_mutex_lock(&board.lock);
	arena_reset(arena);
	board.items = ARENA_NEW(arena, struct gauge, count);
	for (size_t i = 0; i < count; i++) {
		const struct gauge *given = &gauges[i];
		const char *key = arena_printf(arena, "%s\xff%s\xff%s", given->rule, given->host_group,
					       given->host ?: "");
		struct gauge *kept = &board.items[keymap_add_text(&places, key)];

		if (!kept->rule || given->ratio > kept->ratio)
			*kept = (struct gauge){ arena_strdup(arena, given->rule),
						arena_strdup(arena, given->host_group),
						arena_strdup(arena, given->host), given->ratio };
	}
	board.count = keymap_count(&places);
	pthread_mutex_unlock(&board.lock);
	keymap_release(&places);
}
