/* address.h: where an aggregator listens, from text as people write it. */
#pragma once

#include <netdb.h>
#include <sys/un.h>

#include "common/base/arena.h"
#include "common/base/error.h"

#define ADDRESS_DEFAULT_PORT "9462"
#define ADDRESS_SOCKET_FILE "agents.sock"

struct address {
	const char *path;	 /* of a socket on this machine; NULL for TCP */
	const char *host, *port; /* for a listener, "*" is every interface and "0" any free port */
	const char *text;	 /* in full, for messages: "tcp://[::1]:9462" */
};

/* HOST, HOST:PORT, [IPV6]:PORT or :PORT, with or without tcp://; ipc://PATH or /PATH. Fails with -EUSAGE. */
int address_parse(const char *text, struct address *address, struct arena *arena, struct error *err);

/* Asks the resolver, which may take long. The caller frees `*found` with freeaddrinfo. */
int address_resolve(const char *host, const char *port, struct addrinfo **found, struct error *err);

struct endpoint {
	char text[160];
};

/* What ZeroMQ calls one of the addresses found. */
struct endpoint address_endpoint(const struct addrinfo *found);

/*
 * The socket address of `path`. One that is too long for that goes through a descriptor of its folder,
 * which the caller closes once it has bound or connected; `*dir_fd` is otherwise -1. Returns -errno.
 */
int address_of_path(const char *path, struct sockaddr_un *name, int *dir_fd);
