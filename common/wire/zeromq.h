/*
 * zeromq.h: libzmq, loaded by the commands that send, receive or make keys. Linked, it and its C++ and
 * Kerberos libraries would add a fifth to the time of a report.
 */
#pragma once

#include <zmq.h>

#include "common/base/lazy.h"

/* clang-format off */
#define ZEROMQ_FUNCTIONS(X) \
	X(zmq_bind) X(zmq_close) X(zmq_connect) X(zmq_ctx_new) X(zmq_ctx_term) X(zmq_curve_public) \
	X(zmq_getsockopt) X(zmq_msg_close) X(zmq_msg_data) X(zmq_msg_get) X(zmq_msg_gets) X(zmq_msg_init) \
	X(zmq_msg_more) X(zmq_msg_recv) X(zmq_msg_size) X(zmq_poll) X(zmq_recv) X(zmq_send) \
	X(zmq_setsockopt) X(zmq_socket) X(zmq_socket_monitor) X(zmq_strerror) X(zmq_z85_decode) \
	X(zmq_z85_encode)
/* clang-format on */

LAZY_DECLARE(libzmq, ZEROMQ_FUNCTIONS);

static inline int zeromq_set_option(void *socket, int option, int value)
{
	return libzmq.zmq_setsockopt(socket, option, &value, sizeof(value));
}

/* Before either is closed, or libzmq's thread would wait for ever to report to a monitor that is gone. */
static inline void zeromq_stop_monitor(void *socket)
{
	libzmq.zmq_socket_monitor(socket, NULL, 0);
}

/* One of ZMQ_EVENT_*, or 0 if none waits. Its `*value` is a descriptor or an errno. */
static inline int zeromq_next_event(void *monitor, int *value)
{
	struct __attribute__((packed)) {
		uint16_t event;
		int32_t value;
	} frame = { 0 };

	/* A second frame has the address. */
	if (libzmq.zmq_recv(monitor, &frame, sizeof(frame), ZMQ_DONTWAIT) >= 0)
		libzmq.zmq_recv(monitor, NULL, 0, ZMQ_DONTWAIT);
	*value = frame.value;
	return frame.event;
}

/* Once all its sockets are closed. NULL is fine. */
static inline void zeromq_end(void *context)
{
	while (context && libzmq.zmq_ctx_term(context) < 0 && errno == EINTR)
		;
}
