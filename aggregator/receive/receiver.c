/* receiver.c: the part of `serve` that listens to agents: its options and its thread. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "aggregator/receive/intake.h"
#include "aggregator/receive/ports.h"
#include "aggregator/receive/restored_keys.h"
#include "aggregator/receive/server_key.h"
#include "common/wire/address.h"
#include "common/wire/zeromq.h"

/*
 * How long messages are received before handshakes and the commit get a turn. It is a time and not a count,
 * since one message may be huge.
 */
#define TURN_NS (5 * NS_PER_MS)
/* Longer than a store may take to give up on a commit. */
#define STUCK_NS (5 * NS_PER_MINUTE)

struct receiver_config {
	struct strings listen;
};

static const struct option_def defs[] = {
	{ "listen", "ENDPOINT", option_list, offsetof(struct receiver_config, listen),
	  "where agents connect, besides " ADDRESS_SOCKET_FILE " in the data folder: ADDRESS:PORT, :PORT, "
	  "ipc://PATH or none; repeatable. Port 0 is any free one. TCP always takes a key",
	  "tcp://*:" ADDRESS_DEFAULT_PORT },
	{ 0 },
};

const struct option_group receiver_options = { "Agents", defs, sizeof(struct receiver_config) };

struct receiver {
	struct ports ports;
	struct intake *intake;
	pthread_t thread;
	bool has_thread;
	int stop_fd;
	atomic_uint_fast64_t awake_ns;
};

static bool commit_is_due(const struct receiver *receiver)
{
	return intake_due_ns(receiver->intake) <= clock_ns(CLOCK_MONOTONIC);
}

/* A ROUTER takes its peers in turn, and this takes the two ROUTERs in turn, so a flood starves nobody. */
static void receive_some(struct receiver *receiver, bool local, bool remote)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
	struct intake *intake = receiver->intake;

	while ((local || remote) && clock_ns(CLOCK_MONOTONIC) < until_ns) {
		local = local && intake_receive(intake, receiver->ports.local, false);
		if (!intake_due_ns(intake))
			intake_commit(intake);
		remote = remote && intake_receive(intake, receiver->ports.remote, true);
		if (!intake_due_ns(intake))
			intake_commit(intake);
	}
}

static void *receive(void *context)
{
	struct receiver *receiver = context;
	struct gate *gate = intake_gate(receiver->intake);
	enum { STOP, ZAP, LOCAL, REMOTE };
	zmq_pollitem_t items[] = {
		[STOP] = { .fd = receiver->stop_fd, .events = ZMQ_POLLIN },
		[ZAP] = { .socket = receiver->ports.zap, .events = ZMQ_POLLIN },
		[LOCAL] = { .socket = receiver->ports.local, .events = ZMQ_POLLIN },
		[REMOTE] = { .socket = receiver->ports.remote, .events = ZMQ_POLLIN },
	};

	while (!items[STOP].revents) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		uint64_t sleep_ns =
			MIN(MAX(intake_due_ns(receiver->intake), now_ns) - now_ns, GATE_UPKEEP_NS);

		receiver->awake_ns = now_ns;
		if (libzmq.zmq_poll(items, ARRAY_SIZE(items),
				    (long)(time_ceil(sleep_ns, NS_PER_MS) / NS_PER_MS)) > 0) {
			if (items[ZAP].revents)
				gate_answer_handshakes(gate, receiver->ports.zap);
			receive_some(receiver, items[LOCAL].revents, items[REMOTE].revents);
		}
		if (!items[REMOTE].revents)
			connections_note_empty(receiver->ports.connections);
		gate_close_revoked(gate);
		if (commit_is_due(receiver))
			intake_commit(receiver->intake);
	}
	intake_commit(receiver->intake);
	return NULL;
}

static void stop(void *self)
{
	struct receiver *receiver = self;

	if (receiver->has_thread) {
		eventfd_write(receiver->stop_fd, 1);
		pthread_join(receiver->thread, NULL);
	}
	ports_close(&receiver->ports);
	intake_free(receiver->intake);
	if (receiver->stop_fd >= 0)
		close(receiver->stop_fd);
	free(receiver);
}

static int start(void **self, struct server *server, struct error *err)
{
	const struct receiver_config *config = options_values(server->options, &receiver_options);
	struct receiver *receiver = xcalloc(1, sizeof(*receiver));
	struct key_pair pair;
	int ret = intake_new(&receiver->intake, server, err);

	receiver->stop_fd = eventfd(0, EFD_CLOEXEC);
	receiver->awake_ns = clock_ns(CLOCK_MONOTONIC);
	if (ret >= 0)
		ret = server_key_pair(intake_store(receiver->intake), server->store->data_dir, &pair, err);
	if (ret >= 0)
		ret = ports_open(&receiver->ports, server->store->data_dir, &pair, &config->listen,
				 &server->ingest.refused, err);
	if (ret >= 0)
		ret = server_key_record(intake_store(receiver->intake), &pair.public, err);
	if (ret >= 0)
		ret = restored_keys_follow_note(intake_store(receiver->intake), server->store->data_dir, err);
	if (ret >= 0)
		ret = keyring_refresh(intake_gate(receiver->intake)->ring, 0, err);
	if (ret >= 0)
		intake_gate(receiver->intake)->connections = receiver->ports.connections;
	if (ret >= 0 &&
	    (receiver->stop_fd < 0 || (errno = pthread_create(&receiver->thread, NULL, receive, receiver))))
		ret = error_set(err, -errno, "cannot start the receiver's thread: %m");
	if (ret < 0) {
		stop(receiver);
		return ret;
	}
	receiver->has_thread = true;
	*self = receiver;
	return 0;
}

static bool is_alive(void *self)
{
	struct receiver *receiver = self;

	return receiver->awake_ns + STUCK_NS > clock_ns(CLOCK_MONOTONIC);
}

const struct service receiver_service = { .start = start, .is_alive = is_alive, .stop = stop };
