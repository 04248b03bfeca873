/* connection_deadlines.c: a thread that looks over the deadlines of all connections once a second. */
#include "aggregator/http/connection_deadlines.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "common/base/times.h"

struct connection_deadline {
	LIST_ENTRY(connection_deadline) link;
	atomic_uint_fast64_t deadline_ns;
	int fd;
};

struct connection_deadlines {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	LIST_HEAD(, connection_deadline) entries;
	bool stopping;
};

static void *close_overdue_connections(void *context)
{
	struct connection_deadlines *deadlines = context;

	pthread_mutex_lock(&deadlines->lock);
	while (!deadlines->stopping) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		struct timespec next = { .tv_sec = now_ns / NS_PER_S + 1 };

		for (struct connection_deadline *deadline = LIST_FIRST(&deadlines->entries); deadline;
		     deadline = LIST_NEXT(deadline, link))
			if (deadline->deadline_ns < now_ns)
				shutdown(deadline->fd, SHUT_RDWR);
		pthread_cond_clockwait(&deadlines->wake, &deadlines->lock, CLOCK_MONOTONIC, &next);
	}
	pthread_mutex_unlock(&deadlines->lock);
	return NULL;
}

int connection_deadlines_new(struct connection_deadlines **out, struct error *err)
{
	struct connection_deadlines *deadlines = xcalloc(1, sizeof(*deadlines));

	pthread_mutex_init(&deadlines->lock, NULL);
	pthread_cond_init(&deadlines->wake, NULL);
	errno = pthread_create(&deadlines->thread, NULL, close_overdue_connections, deadlines);
	if (errno) {
		free(deadlines);
		return error_set(err, -errno, "cannot start a thread: %m");
	}
	*out = deadlines;
	return 0;
}

void connection_deadlines_free(struct connection_deadlines *deadlines)
{
	if (!deadlines)
		return;
	pthread_mutex_lock(&deadlines->lock);
	deadlines->stopping = true;
	pthread_cond_signal(&deadlines->wake);
	pthread_mutex_unlock(&deadlines->lock);
	pthread_join(deadlines->thread, NULL);
	free(deadlines);
}

struct connection_deadline *connection_deadline_start(struct connection_deadlines *deadlines, int fd,
						      uint64_t allowed_ns)
{
	struct connection_deadline *deadline = xcalloc(1, sizeof(*deadline));

	deadline->fd = fd;
	connection_deadline_renew(deadline, allowed_ns);
	pthread_mutex_lock(&deadlines->lock);
	LIST_INSERT_HEAD(&deadlines->entries, deadline, link);
	pthread_mutex_unlock(&deadlines->lock);
	return deadline;
}

void connection_deadline_renew(struct connection_deadline *deadline, uint64_t allowed_ns)
{
	deadline->deadline_ns = clock_ns(CLOCK_MONOTONIC) + allowed_ns;
}

void connection_deadline_end(struct connection_deadlines *deadlines, struct connection_deadline *deadline)
{
	pthread_mutex_lock(&deadlines->lock);
	LIST_REMOVE(deadline, link);
	pthread_mutex_unlock(&deadlines->lock);
	free(deadline);
}
