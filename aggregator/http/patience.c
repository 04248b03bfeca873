/* patience.c: a thread that looks over the deadlines of all connections once a second. */
#include "aggregator/http/patience.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "common/base/times.h"

struct lease {
	LIST_ENTRY(lease) link;
	atomic_uint_fast64_t deadline_ns;
	int fd;
};

struct patience {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	LIST_HEAD(, lease) leases;
	bool stopping;
};

static void *hang_up_on_the_late(void *context)
{
	struct patience *patience = context;

	pthread_mutex_lock(&patience->lock);
	while (!patience->stopping) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		struct timespec next = { .tv_sec = now_ns / NS_PER_S + 1 };

		for (struct lease *lease = LIST_FIRST(&patience->leases); lease;
		     lease = LIST_NEXT(lease, link))
			if (lease->deadline_ns < now_ns)
				shutdown(lease->fd, SHUT_RDWR);
		pthread_cond_clockwait(&patience->wake, &patience->lock, CLOCK_MONOTONIC, &next);
	}
	pthread_mutex_unlock(&patience->lock);
	return NULL;
}

int patience_new(struct patience **out, struct error *err)
{
	struct patience *patience = xcalloc(1, sizeof(*patience));

	pthread_mutex_init(&patience->lock, NULL);
	pthread_cond_init(&patience->wake, NULL);
	errno = pthread_create(&patience->thread, NULL, hang_up_on_the_late, patience);
	if (errno) {
		free(patience);
		return error_set(err, -errno, "cannot start a thread: %m");
	}
	*out = patience;
	return 0;
}

void patience_free(struct patience *patience)
{
	if (!patience)
		return;
	pthread_mutex_lock(&patience->lock);
	patience->stopping = true;
	pthread_cond_signal(&patience->wake);
	pthread_mutex_unlock(&patience->lock);
	pthread_join(patience->thread, NULL);
	free(patience);
}

struct lease *lease_start(struct patience *patience, int fd, uint64_t allowed_ns)
{
	struct lease *lease = xcalloc(1, sizeof(*lease));

	lease->fd = fd;
	lease_renew(lease, allowed_ns);
	pthread_mutex_lock(&patience->lock);
	LIST_INSERT_HEAD(&patience->leases, lease, link);
	pthread_mutex_unlock(&patience->lock);
	return lease;
}

void lease_renew(struct lease *lease, uint64_t allowed_ns)
{
	lease->deadline_ns = clock_ns(CLOCK_MONOTONIC) + allowed_ns;
}

void lease_end(struct patience *patience, struct lease *lease)
{
	pthread_mutex_lock(&patience->lock);
	LIST_REMOVE(lease, link);
	pthread_mutex_unlock(&patience->lock);
	free(lease);
}
