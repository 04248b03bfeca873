/*
 * connections.h: bounds what TCP peers can make libzmq hold, which libzmq itself cannot.
 *
 * It learns each connection's descriptor from the socket's monitor, asks the kernel how much libzmq has read
 * from it, and subtracts the messages that the receiver has taken. That runs on a thread of its own, since
 * libzmq goes on reading while the receiver waits for the store. The functions below are for the receiver.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/error.h"

struct connections;

/* Before `socket` is bound. `*refused` counts the connections that it closes or whose handshake fails. */
int connections_new(struct connections **out, void *context, void *socket, atomic_uint_fast64_t *refused,
		    struct error *err);
/* Before `socket` is closed. */
void connections_free(struct connections *connections);

/* A number for a handshake that is about to be admitted. libzmq must put it on that connection's messages. */
uint64_t connections_number_handshake(struct connections *connections);

/* A message as it was taken from libzmq. */
struct taken_message {
	int fd;
	uint64_t handshake;
	const char *key_id;
	uint64_t wire_bytes;
};

/* What a frame took on the wire: it is in a CURVE box, under ZMTP's short or long header. */
static inline uint64_t connections_frame_bytes(size_t size_bytes)
{
	return size_bytes + 33 + (size_bytes + 33 > UINT8_MAX ? 9 : 2);
}

/* Returns false if its connection is gone. No reply can reach its sender then, who will send it again. */
bool connections_note_message(struct connections *connections, const struct taken_message *message);
/* The socket had no message, so closed connections have left none. */
void connections_note_empty(struct connections *connections);

/* Closes those whose key `is_good` refuses. An anonymous one might have any key, and is closed too. */
void connections_close_by_key(struct connections *connections,
			      bool (*is_good)(void *context, const char *key_id), void *context);
