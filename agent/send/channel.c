/* channel.c: one connection to one address, and why it failed. */
#include "agent/send/channel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/send/lookup.h"
#include "common/wire/zeromq.h"

#define CONNECT_TIMEOUT_MS 3000
#define MAX_REPLY_BYTES 65536
#define HANDSHAKE_FAILED \
	(ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_DISCONNECTED)
#define WATCHED_EVENTS                                                                                 \
	(ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_CONNECT_RETRIED | \
	 HANDSHAKE_FAILED)

struct channel {
	void *context, *socket, *monitor;
	const struct address *address;
	const struct send_settings *settings;
	struct lookup *lookup;
	const struct addrinfo *untried; /* the name's further addresses */
	int dir_fd;
	bool opened;
};

struct channel *channel_new(void *zmq_context, const struct address *address,
			    const struct send_settings *settings)
{
	struct channel *channel = xcalloc(1, sizeof(*channel));

	*channel = (struct channel){
		.context = zmq_context, .address = address, .settings = settings, .dir_fd = -1
	};
	if (!address->path)
		channel->lookup = lookup_start(address);
	return channel;
}

static void close_sockets(struct channel *channel)
{
	if (channel->socket) {
		zeromq_stop_monitor(channel->socket);
		libzmq.zmq_close(channel->socket);
	}
	if (channel->monitor)
		libzmq.zmq_close(channel->monitor);
	channel->socket = channel->monitor = NULL;
}

void channel_free(struct channel *channel)
{
	if (!channel)
		return;
	close_sockets(channel);
	lookup_free(channel->lookup);
	if (channel->dir_fd >= 0)
		close(channel->dir_fd);
	free(channel);
}

static void configure(struct channel *channel, bool ipv6)
{
	void *socket = channel->socket;

	zeromq_set_option(socket, ZMQ_LINGER, 0);
	zeromq_set_option(socket, ZMQ_IPV6, ipv6);
	/* The sender bounds what is in flight, and times the answers. */
	zeromq_set_option(socket, ZMQ_SNDHWM, 0);
	zeromq_set_option(socket, ZMQ_HANDSHAKE_IVL, 0);
	zeromq_set_option(socket, ZMQ_CONNECT_TIMEOUT, CONNECT_TIMEOUT_MS);
	/* Long enough that libzmq never reconnects by itself, to a peer that we have not greeted. */
	zeromq_set_option(socket, ZMQ_RECONNECT_IVL, 1000 * 1000 * 1000);
	libzmq.zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){ MAX_REPLY_BYTES }, sizeof(int64_t));
	if (!channel->address->path)
		agent_key_apply(channel->settings->key, socket);
}

static int connect_to(struct channel *channel, const char *endpoint, bool ipv6, struct error *err)
{
	char monitor[64];

	snprintf(monitor, sizeof(monitor), "inproc://monitor-%08x%08x", arc4random(), arc4random());
	channel->socket = libzmq.zmq_socket(channel->context, ZMQ_DEALER);
	channel->monitor = libzmq.zmq_socket(channel->context, ZMQ_PAIR);
	if (channel->socket)
		configure(channel, ipv6);
	if (!channel->socket || !channel->monitor ||
	    libzmq.zmq_socket_monitor(channel->socket, monitor, WATCHED_EVENTS) < 0 ||
	    libzmq.zmq_connect(channel->monitor, monitor) < 0 ||
	    libzmq.zmq_connect(channel->socket, endpoint) < 0)
		return error_set(err, -EIO, "cannot connect: %s", libzmq.zmq_strerror(errno));
	return CHANNEL_QUIET;
}

static int connect_to_next(struct channel *channel, struct error *err)
{
	const struct addrinfo *found = channel->untried;

	close_sockets(channel);
	channel->untried = found->ai_next;
	return connect_to(channel, address_endpoint(found).text, found->ai_family == AF_INET6, err);
}

static int connect_to_path(struct channel *channel, struct error *err)
{
	struct endpoint endpoint;
	struct sockaddr_un name;
	int ret = address_of_path(channel->address->path, &name, &channel->dir_fd);

	if (ret >= 0 && faccessat(AT_FDCWD, name.sun_path, W_OK, AT_EACCESS) < 0)
		ret = -errno;
	if (ret == -EACCES)
		return error_set(
			err, -EKEYREJECTED,
			"permission denied; run as root or as the aggregator's user, or use TCP and a key");
	if (ret < 0)
		return error_set(err, ret, "%s; is `kvmstat-agg serve` running on that data folder?",
				 strerror(-ret));
	snprintf(endpoint.text, sizeof(endpoint.text), "ipc://%s", name.sun_path);
	return connect_to(channel, endpoint.text, false, err);
}

static int start_connecting(struct channel *channel, struct error *err)
{
	int ret;

	if (channel->address->path)
		return connect_to_path(channel, err);
	ret = lookup_result(channel->lookup, &channel->untried, err);
	if (ret < 0)
		return ret == -EAGAIN ? CHANNEL_QUIET : ret;
	return connect_to_next(channel, err);
}

void channel_wait(struct channel *channel, int wake_fd, uint64_t timeout_ns)
{
	zmq_pollitem_t items[3];
	int count = 0;

	if (wake_fd >= 0)
		items[count++] = (zmq_pollitem_t){ .fd = wake_fd, .events = ZMQ_POLLIN };
	if (channel && channel->socket) {
		items[count++] = (zmq_pollitem_t){ .socket = channel->socket, .events = ZMQ_POLLIN };
		items[count++] = (zmq_pollitem_t){ .socket = channel->monitor, .events = ZMQ_POLLIN };
	} else if (channel && channel->lookup) {
		items[count++] = (zmq_pollitem_t){ .fd = lookup_fd(channel->lookup), .events = ZMQ_POLLIN };
	}
	libzmq.zmq_poll(items, count, (long)(MIN(timeout_ns, NS_PER_HOUR) / NS_PER_MS + 1));
}

static int explain_failure(struct channel *channel, int event, struct error *err)
{
	const struct send_settings *settings = channel->settings;

	if (channel->opened)
		return error_set(err, -ECONNRESET, "the connection was lost");
	if (event == ZMQ_EVENT_CONNECT_RETRIED)
		return error_set(err, -ECONNREFUSED,
				 "nothing answers; is `kvmstat-agg serve` running there%s?",
				 channel->address->path ? "" : ", and the port open");
	if (channel->address->path)
		return error_set(err, -EPROTO,
				 "the handshake failed; is that the socket of `kvmstat-agg serve`?");
	if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
		return error_set(err, -EKEYREJECTED,
				 "refused: key %s (%s) is unknown there or revoked; get a new one with "
				 "`kvmstat-agg enroll`",
				 key_id(&settings->key->pair.public).text, settings->key_path);
	return error_set(err, -EPROTO,
			 "refused in the handshake; %s may be a key for another aggregator, or the port may "
			 "be another program's",
			 settings->key_path);
}

int channel_next(struct channel *channel, struct bytes *message, struct arena *arena, struct error *err)
{
	zmq_msg_t frame;
	int event;

	if (!channel->socket)
		return start_connecting(channel, err);
	/* Answers first: those that came before the connection broke still count. */
	libzmq.zmq_msg_init(&frame);
	if (channel->opened && libzmq.zmq_msg_recv(&frame, channel->socket, ZMQ_DONTWAIT) >= 0) {
		message->size = libzmq.zmq_msg_size(&frame);
		message->data = arena_copy(arena, libzmq.zmq_msg_data(&frame), message->size);
		libzmq.zmq_msg_close(&frame);
		return CHANNEL_MESSAGE;
	}
	event = zeromq_next_event(channel->monitor, &(int){ 0 });
	if (!event)
		return CHANNEL_QUIET;
	if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
		channel->opened = true;
		return CHANNEL_OPENED;
	}
	if (event == ZMQ_EVENT_CONNECT_RETRIED && channel->untried)
		return connect_to_next(channel, err);
	return explain_failure(channel, event, err);
}

void channel_send(struct channel *channel, struct bytes message)
{
	libzmq.zmq_send(channel->socket, message.data, message.size, ZMQ_DONTWAIT);
}
