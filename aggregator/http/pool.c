/* pool.c: a stack of store handles behind a semaphore. */
#include "aggregator/http/pool.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

struct pool {
	const struct store_config *config;
	sem_t turns;
	pthread_mutex_t lock;
	/* A stack, so that the handle with the warmest cache is used first. */
	VECTOR(struct store *) idle;
};

struct pool *pool_new(const struct store_config *config, size_t size)
{
	struct pool *pool = xcalloc(1, sizeof(*pool));

	pool->config = config;
	sem_init(&pool->turns, 0, size);
	pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	for (size_t i = 0; i < pool->idle.count; i++)
		store_close(pool->idle.items[i]);
	free(pool->idle.items);
	free(pool);
}

int pool_take(struct pool *pool, uint64_t deadline_ns, struct store **store, struct error *err)
{
	const struct timespec until = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };
	int ret;

	if (TEMP_FAILURE_RETRY(sem_clockwait(&pool->turns, CLOCK_MONOTONIC, &until)) < 0)
		return error_set(err, -EBUSY, "the server is busy with other queries; try again");
	pthread_mutex_lock(&pool->lock);
	*store = pool->idle.count ? pool->idle.items[--pool->idle.count] : NULL;
	pthread_mutex_unlock(&pool->lock);
	ret = *store ? 0 : store_open(store, pool->config, STORE_READ, err);
	if (ret < 0)
		sem_post(&pool->turns);
	else
		store_set_deadline(*store, deadline_ns);
	return ret;
}

void pool_return(struct pool *pool, struct store *store)
{
	pthread_mutex_lock(&pool->lock);
	*VECTOR_PUSH(&pool->idle) = store;
	pthread_mutex_unlock(&pool->lock);
	sem_post(&pool->turns);
}
