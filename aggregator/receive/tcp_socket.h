/*
 * tcp_socket.h: asks the kernel about a TCP connection whose descriptor libzmq owns, and ends it.
 *
 * libzmq may have closed the descriptor, and its number may be in use again. So each function first checks
 * that the socket's local port is still `port`, and fails if it is not.
 */
#pragma once

#include <arpa/inet.h>

#include "common/base/util.h"

struct tcp_peer {
	char address[INET6_ADDRSTRLEN];
	uint16_t local_port;
};

struct tcp_traffic {
	uint64_t read_bytes, written_bytes; /* by this process, ever */
	uint64_t unsent_bytes;		    /* of those written, what the peer has not taken */
};

bool tcp_socket_peer(int fd, struct tcp_peer *peer);
bool tcp_socket_traffic(int fd, uint16_t port, struct tcp_traffic *traffic);
/* Resets the connection and discards what it has received. The descriptor stays open, but reads fail. */
void tcp_socket_reset(int fd, uint16_t port);
