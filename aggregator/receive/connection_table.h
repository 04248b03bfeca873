/* connection_table.h: the TCP connections that libzmq holds, and which to close to stay within limits. */
#pragma once

#include "aggregator/receive/complaints.h"
#include "aggregator/receive/tcp_socket.h"
#include "common/wire/keyfile.h"

/* A connection is "anonymous" until its first message, which an agent sends right after its handshake. */
#define CONNECTIONS_MAX_ANONYMOUS 4096
#define CONNECTIONS_MAX 65536
/* What a peer may send before its handshake has succeeded. An agent's takes under 1 KiB. */
#define CONNECTION_HANDSHAKE_BYTES 4096
/* Past the first of these, the connections that hold over 1 MiB are closed, and past the second any. */
#define CONNECTIONS_LARGE_HELD_BYTES (128 << 20)
#define CONNECTIONS_MAX_HELD_BYTES (384 << 20)

struct connection {
	struct tcp_peer peer;
	struct key_text key_id;	  /* "" while it is anonymous */
	uint64_t number;	  /* counts the connections in the order in which they were accepted */
	uint64_t first_handshake; /* a message of an earlier one is from a former user of `fd` */
	uint64_t taken_bytes;	  /* the messages that were taken from libzmq, as they were on the wire */
	uint64_t held_bytes;	  /* as last measured: what else libzmq has read, and unsent replies */
	int fd;
};

/* It starts zeroed. */
struct connection_table {
	VECTOR(struct connection *) by_fd;
	size_t count, anonymous_count;
	uint64_t accepted;
	/* What closed connections held. Their complete messages stay in libzmq until they are taken. */
	uint64_t abandoned_bytes;
	/* How many connections there are descriptors for, while that is known to be few; or else 0. */
	size_t room;
	struct complaints complaints;
	uint64_t refused; /* counts the connections that were closed for a limit */
};

/* NULL if it is closed. */
struct connection *connection_table_find(const struct connection_table *table, int fd);
void connection_table_add(struct connection_table *table, int fd, uint64_t first_handshake);
/* Forgets the one of this descriptor, if there is one. */
void connection_table_remove(struct connection_table *table, int fd);
void connection_table_close(struct connection_table *table, struct connection *connection);
void connection_table_release(struct connection_table *table);

/* Closes connections until there are few enough: anonymous ones first, of the address that has most. */
void connection_table_limit_count(struct connection_table *table);
/* Measures every connection, and closes those that hold too much. */
void connection_table_limit_memory(struct connection_table *table);
