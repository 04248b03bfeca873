/* pipeline.c: both threads fetch and prepare when they have nothing else to do, which evens their load. */
#include "common/base/pipeline.h"

#include <pthread.h>
#include <sched.h>

struct pipeline {
	const struct pipeline_steps *steps;
	void *context;
	pthread_mutex_t lock;	/* of all that follows */
	pthread_cond_t changed; /* with two threads, a signal can only wake the other one */
	/* The numbers of items that have been fetched, whose preparing has begun, and that are consumed. */
	size_t fetched, begun, consumed;
	bool is_fetching, has_ended, is_stopped;
	enum { SLOT_FREE, SLOT_TAKEN, SLOT_PREPARED } states[PIPELINE_SLOTS];
	unsigned slots[PIPELINE_SLOTS]; /* of the items that are under way, by their numbers, as a ring */
};

/* Both try_to functions return false if there is no such work now. The lock is held before and after. */
static bool try_to_fetch(struct pipeline *pipeline)
{
	unsigned slot = 0;
	bool has_more;

	if (pipeline->has_ended || pipeline->is_fetching ||
	    pipeline->fetched - pipeline->consumed == PIPELINE_SLOTS)
		return false;
	/* The lowest, so that a thread without help keeps to the same memory. */
	while (pipeline->states[slot] != SLOT_FREE)
		slot++;
	pipeline->states[slot] = SLOT_TAKEN;
	pipeline->is_fetching = true;
	pthread_mutex_unlock(&pipeline->lock);
	has_more = pipeline->steps->fetch(pipeline->context, slot);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->slots[pipeline->fetched++ % PIPELINE_SLOTS] = slot;
	pipeline->is_fetching = false;
	pipeline->has_ended |= !has_more;
	pthread_cond_signal(&pipeline->changed);
	return true;
}

static bool try_to_prepare(struct pipeline *pipeline)
{
	unsigned slot;

	if (pipeline->is_stopped || pipeline->begun == pipeline->fetched)
		return false;
	slot = pipeline->slots[pipeline->begun++ % PIPELINE_SLOTS];
	pthread_mutex_unlock(&pipeline->lock);
	pipeline->steps->prepare(pipeline->context, slot);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->states[slot] = SLOT_PREPARED;
	pthread_cond_signal(&pipeline->changed);
	return true;
}

/* The second thread. It prefers to fetch, so that the caller's thread always finds an item to prepare. */
static void *help(void *any_pipeline)
{
	struct pipeline *pipeline = any_pipeline;

	pthread_mutex_lock(&pipeline->lock);
	while (!pipeline->is_stopped)
		if (!try_to_fetch(pipeline) && !try_to_prepare(pipeline))
			pthread_cond_wait(&pipeline->changed, &pipeline->lock);
	pthread_mutex_unlock(&pipeline->lock);
	return NULL;
}

/* The lock is held before and after. */
static bool consume(struct pipeline *pipeline, unsigned slot)
{
	bool goes_on;

	pthread_mutex_unlock(&pipeline->lock);
	goes_on = pipeline->steps->consume(pipeline->context, slot);
	pthread_mutex_lock(&pipeline->lock);
	pipeline->states[slot] = SLOT_FREE;
	pipeline->consumed++;
	/* To wake a thread is costly, so one that waits for room is woken when there is plenty. */
	if (pipeline->fetched - pipeline->consumed <= PIPELINE_SLOTS / 2)
		pthread_cond_signal(&pipeline->changed);
	return goes_on;
}

/* sched_getaffinity fails where there are more CPUs than a cpu_set_t holds. */
bool pipeline_can_have_help(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) < 0 || CPU_COUNT(&cpus) > 1;
}

/* The caller's thread. It prefers to consume, which only it may do, and fetches last. */
static void lead(struct pipeline *pipeline)
{
	bool goes_on = true;

	pthread_mutex_lock(&pipeline->lock);
	while (goes_on && (!pipeline->has_ended || pipeline->consumed < pipeline->fetched)) {
		const unsigned slot = pipeline->slots[pipeline->consumed % PIPELINE_SLOTS];

		if (pipeline->consumed < pipeline->fetched && pipeline->states[slot] == SLOT_PREPARED)
			goes_on = consume(pipeline, slot);
		else if (!try_to_prepare(pipeline) && !try_to_fetch(pipeline))
			pthread_cond_wait(&pipeline->changed, &pipeline->lock);
	}
	pipeline->is_stopped = true;
	pthread_cond_signal(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);
}

void pipeline_run(const struct pipeline_steps *steps, void *context, bool wants_help)
{
	struct pipeline pipeline = { steps, context, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	pthread_t helper;
	const bool has_helper = wants_help && !pthread_create(&helper, NULL, help, &pipeline);

	lead(&pipeline);
	if (has_helper)
		pthread_join(helper, NULL);
	pthread_cond_destroy(&pipeline.changed);
	pthread_mutex_destroy(&pipeline.lock);
}
