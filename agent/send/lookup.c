/* lookup.c: resolves a host's name on a thread of its own. */
#include "agent/send/lookup.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct lookup {
	atomic_int owners; /* the caller and the thread */
	atomic_bool done;
	int fd, ret;
	char *host, *port;
	struct addrinfo *found;
	struct error err;
};

void lookup_free(struct lookup *lookup)
{
	if (!lookup || --lookup->owners)
		return;
	if (lookup->found)
		freeaddrinfo(lookup->found);
	if (lookup->fd >= 0)
		close(lookup->fd);
	free(lookup->host);
	free(lookup->port);
	free(lookup);
}

static void *resolve(void *context)
{
	struct lookup *lookup = context;

	lookup->ret = address_resolve(lookup->host, lookup->port, &lookup->found, &lookup->err);
	lookup->done = true;
	eventfd_write(lookup->fd, 1);
	lookup_free(lookup);
	return NULL;
}

struct lookup *lookup_start(const struct address *address)
{
	struct lookup *lookup = xcalloc(1, sizeof(*lookup));
	pthread_t thread;

	lookup->owners = 2;
	lookup->host = xstrdup(address->host);
	lookup->port = xstrdup(address->port);
	lookup->fd = eventfd(0, EFD_CLOEXEC);
	if (lookup->fd >= 0 && !(errno = pthread_create(&thread, NULL, resolve, lookup))) {
		pthread_detach(thread);
		return lookup;
	}
	lookup->ret = error_set(&lookup->err, -EMFILE, "cannot start to look up %s: %m", lookup->host);
	lookup->done = true;
	lookup->owners = 1;
	return lookup;
}

int lookup_fd(const struct lookup *lookup)
{
	return lookup->fd;
}

int lookup_result(struct lookup *lookup, const struct addrinfo **found, struct error *err)
{
	if (!lookup->done)
		return -EAGAIN;
	if (lookup->ret < 0)
		*err = lookup->err;
	*found = lookup->found;
	return lookup->ret;
}
