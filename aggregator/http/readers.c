/* readers.c: a stack of store handles behind a semaphore. */
#include "aggregator/http/readers.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

struct readers {
	const struct store_config *config;
	struct budget budget;
	sem_t turns;
	pthread_mutex_t lock;
	/* A stack, so that the handle with the warmest cache is used first. */
	VECTOR(struct store *) idle;
};

struct readers *readers_new(const struct store_config *config, size_t size, size_t memory_bytes)
{
	struct readers *readers = xcalloc(1, sizeof(*readers));

	readers->config = config;
	readers->budget.limit_bytes = memory_bytes;
	sem_init(&readers->turns, 0, size);
	pthread_mutex_init(&readers->lock, NULL);
	return readers;
}

void readers_free(struct readers *readers)
{
	if (!readers)
		return;
	for (size_t i = 0; i < readers->idle.count; i++)
		store_close(readers->idle.items[i]);
	free(readers->idle.items);
	free(readers);
}

int readers_take(struct readers *readers, uint64_t deadline_ns, struct store **store, struct error *err)
{
	const struct timespec until = time_as_timespec(deadline_ns);
	int ret;

	if (TEMP_FAILURE_RETRY(sem_clockwait(&readers->turns, CLOCK_MONOTONIC, &until)) < 0)
		return error_set(err, -EBUSY, "the server is busy with other queries; try again");
	pthread_mutex_lock(&readers->lock);
	*store = readers->idle.count ? readers->idle.items[--readers->idle.count] : NULL;
	pthread_mutex_unlock(&readers->lock);
	ret = *store ? 0 : store_open(store, readers->config, STORE_READ, err);
	if (ret < 0) {
		sem_post(&readers->turns);
		return ret;
	}
	store_set_deadline(*store, deadline_ns);
	store_set_budget(*store, &readers->budget);
	return 0;
}

void readers_return(struct readers *readers, struct store *store)
{
	store_set_budget(store, NULL);
	pthread_mutex_lock(&readers->lock);
	*VECTOR_PUSH(&readers->idle) = store;
	pthread_mutex_unlock(&readers->lock);
	sem_post(&readers->turns);
}
