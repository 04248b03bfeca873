/* intake.c: judges each message, gathers summaries into batches, and acknowledges them. */
#include "aggregator/receive/intake.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/receive/clones.h"
#include "aggregator/receive/pace.h"
#include "aggregator/store/trusted_time.h"
#include "common/base/log.h"
#include "common/wire/message.h"
#include "common/wire/zeromq.h"

/* A batch is full once it passes either. The second is the budget for decoded messages. */
#define BATCH_SUMMARIES 1000
#define BATCH_BYTES (48 * 1024 * 1024)
#define BATCH_ROOM_BYTES (BATCH_BYTES + BATCH_BYTES / 8)
/* The time between commits: each has a fixed cost, so the slower they are, the more each should hold. */
#define LEAST_INTERVAL_NS (100 * NS_PER_MS)
#define LONGEST_INTERVAL_NS (300 * NS_PER_MS)
/* Agents spread their sends over this much for each host: twice what a usual summary takes. */
#define SPREAD_PER_HOST_NS (500 * NS_PER_US)
/* A summary takes as long to store as this many cells do, apart from its own cells. */
#define SUMMARY_WEIGHT 20

/* Where a message came from. */
struct caller {
	void *socket;
	struct bytes routing_id;
	const char *address;
	const char *key_id; /* "" on the local socket */
	bool is_gone;	    /* its connection has closed */
};

struct received {
	struct caller caller;
	struct request request;
	struct agent_status status;
};

struct intake {
	struct server *server;
	struct store *store;
	struct trusted_time time;
	struct gate gate;
	struct complaints complaints;
	struct clones clones;
	struct pace pace;

	struct arena arena; /* holds the batch */
	struct received messages[BATCH_SUMMARIES];
	struct arrival arrivals[BATCH_SUMMARIES];
	size_t count;
	bool has_history;
	uint64_t decoding_ns;

	uint64_t committed_ns, commit_took_ns;
	uint64_t failure_logged_ns; /* 0 while the store works */
};

int intake_new(struct intake **out, struct server *server, struct error *err)
{
	struct intake *intake = xcalloc(1, sizeof(*intake));
	int ret = store_open(&intake->store, server->store, STORE_WRITE, err);

	intake->server = server;
	intake->gate = (struct gate){ .complaints = &intake->complaints, .ingest = &server->ingest };
	if (ret >= 0)
		ret = keyring_new(&intake->gate.ring, intake->store, err);
	if (ret < 0) {
		intake_free(intake);
		return ret;
	}
	/* A failure is no reason to refuse summaries; upkeep meets it too, and tells of it. */
	trusted_time_load(&intake->time, intake->store, clock_reading_now(), err);
	intake->gate.claims = host_claims_new(intake->store, clock_ns(CLOCK_REALTIME));
	intake->gate.revoked_count = keyring_revoked_count(intake->gate.ring);
	*out = intake;
	return 0;
}

void intake_free(struct intake *intake)
{
	if (!intake)
		return;
	keyring_free(intake->gate.ring);
	host_claims_free(intake->gate.claims);
	store_close(intake->store);
	clones_release(&intake->clones);
	arena_release(&intake->arena);
	free(intake);
}

struct gate *intake_gate(struct intake *intake)
{
	return &intake->gate;
}

struct store *intake_store(struct intake *intake)
{
	return intake->store;
}

/* A ROUTER never waits: it drops the reply to a peer that is gone or does not read. */
static void answer(struct intake *intake, const struct received *message, struct wire_reply reply)
{
	const struct caller *caller = &message->caller;
	struct bytes packed;

	reply.token = message->request.token;
	reply.sent_ns = message->request.sent_ns;
	reply.now_ns = clock_ns(CLOCK_REALTIME);
	reply.spread_ns = clones_host_count(&intake->clones) * SPREAD_PER_HOST_NS;
	packed = reply_pack(&reply, &intake->arena);
	libzmq.zmq_send(caller->socket, caller->routing_id.data, caller->routing_id.size,
			ZMQ_SNDMORE | ZMQ_DONTWAIT);
	libzmq.zmq_send(caller->socket, packed.data, packed.size, ZMQ_DONTWAIT);
}

static void turn_away(struct intake *intake, const struct received *message, int code, const char *why)
{
	const struct caller *caller = &message->caller;
	char peer[128];

	intake->server->ingest.malformed++;
	snprintf(peer, sizeof(peer), *caller->key_id ? "%s with key %s" : "%s", caller->address,
		 caller->key_id);
	complain(&intake->complaints, peer, "dropped a malformed message from %s: %s", peer, why);
	/* The sender of a later version is to keep its summary until this end is upgraded. */
	answer(intake, message,
	       (struct wire_reply){ .status = code == -EPROTONOSUPPORT ? REPLY_LATER : REPLY_INVALID,
				    .why = why });
}

static enum arrival_kind kind_of(const struct request *request, uint64_t now_ns)
{
	if (request->kind == REQUEST_HISTORY)
		return ARRIVAL_HISTORY;
	/* A summary that is dated in the future is stored as backlog, so it is not taken for the present. */
	if (request->kind == REQUEST_BACKLOG ||
	    request->summary.start_ns > now_ns + request->summary.length_ns + NS_PER_MINUTE)
		return ARRIVAL_BACKLOG;
	return ARRIVAL_LIVE;
}

static void add_to_batch(struct intake *intake, struct received *message)
{
	const struct summary *summary = &message->request.summary;
	const struct self_report *said = &message->request.status;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	enum arrival_kind kind = kind_of(&message->request, now_ns);

	message->status = (struct agent_status){
		.version = said->release,
		.key_id = message->caller.key_id,
		.skew_ns = said->skew_ns,
		.cpu_percent = said->cpu_percent,
		.resident_bytes = said->resident_bytes,
		.spooled_bytes = said->spooled_bytes,
		.dropped_quanta = said->dropped_quanta,
		.cloned_ns = kind == ARRIVAL_LIVE ? clones_note(&intake->clones, summary, now_ns) : 0,
		.stopped = said->stopped,
		.ephemeral = said->ephemeral,
	};
	if (message->status.cloned_ns == now_ns)
		complain(&intake->complaints, summary->host,
			 "two agents report as host %s, one of them from %s; if its image was cloned, "
			 "give each its own --host",
			 summary->host, message->caller.address);
	if (kind == ARRIVAL_LIVE)
		host_claims_note(intake->gate.claims, summary, said->stopped, now_ns);
	intake->has_history |= kind == ARRIVAL_HISTORY;
	intake->arrivals[intake->count++] =
		(struct arrival){ .summary = summary, .kind = kind, .status = &message->status };
}

/* Leaves the last frame in `frame`, and returns how many followed the routing id: -1 if none waits. */
static int read_frames(struct intake *intake, struct caller *caller, bool keyed, zmq_msg_t *frame)
{
	struct taken_message taken = { 0 };
	int count = 0;

	if (libzmq.zmq_msg_recv(frame, caller->socket, ZMQ_DONTWAIT) < 0)
		return -1;
	caller->routing_id.size = libzmq.zmq_msg_size(frame);
	caller->routing_id.data =
		arena_copy(&intake->arena, libzmq.zmq_msg_data(frame), libzmq.zmq_msg_size(frame));
	while (libzmq.zmq_msg_more(frame) && libzmq.zmq_msg_recv(frame, caller->socket, ZMQ_DONTWAIT) >= 0) {
		taken.wire_bytes += connections_frame_bytes(libzmq.zmq_msg_size(frame));
		count++;
	}
	if (!keyed)
		return count;
	taken.fd = libzmq.zmq_msg_get(frame, ZMQ_SRCFD);
	gate_read_user_id(libzmq.zmq_msg_gets(frame, "User-Id") ?: "", &taken);
	caller->is_gone = !connections_note_message(intake->gate.connections, &taken);
	caller->key_id = arena_strdup(&intake->arena, taken.key_id);
	caller->address = arena_strdup(&intake->arena, libzmq.zmq_msg_gets(frame, "Peer-Address") ?: "?");
	return count;
}

/* Every batch uses the same block, since to map fresh pages for each costs a tenth of storing it. */
static void forget_messages(struct intake *intake)
{
	/* A reset would hold on to the largest block, which after a huge message is huge. */
	if (intake->arena.allocated_bytes > BATCH_ROOM_BYTES)
		arena_release(&intake->arena);
	if (!intake->arena.blocks)
		arena_alloc(&intake->arena, BATCH_ROOM_BYTES);
	arena_reset(&intake->arena);
}

bool intake_receive(struct intake *intake, void *socket, bool keyed)
{
	struct received *message = &intake->messages[intake->count];
	struct caller *caller = &message->caller;
	struct request *request = &message->request;
	uint64_t began_ns;
	struct error err;
	zmq_msg_t frame;
	int frames, ret;

	if (!intake->count)
		forget_messages(intake);
	libzmq.zmq_msg_init(&frame);
	*caller = (struct caller){ socket, .address = "this machine", .key_id = "" };
	frames = read_frames(intake, caller, keyed, &frame);
	if (frames < 0 || caller->is_gone) {
		libzmq.zmq_msg_close(&frame);
		return frames >= 0;
	}
	began_ns = clock_ns(CLOCK_MONOTONIC);
	ret = request_unpack((struct bytes){ libzmq.zmq_msg_data(&frame), libzmq.zmq_msg_size(&frame) },
			     request, &intake->arena, &err);
	libzmq.zmq_msg_close(&frame);

	if (frames != 1)
		turn_away(intake, message, -EBADMSG, "a message must be one frame");
	else if (ret < 0)
		turn_away(intake, message, ret, err.message);
	else if (keyed && (ret = gate_admit(&intake->gate, caller->key_id, caller->address, &request->summary,
					    &err)) < 0)
		answer(intake, message,
		       (struct wire_reply){ .status = ret == -EKEYREJECTED ? REPLY_REFUSED : REPLY_LATER,
					    .why = err.message });
	else if (request->kind == REQUEST_HELLO)
		answer(intake, message,
		       (struct wire_reply){ .status = REPLY_WELCOME, .store_id = store_id(intake->store) });
	else
		add_to_batch(intake, message);
	if (intake->count)
		intake->decoding_ns += clock_ns(CLOCK_MONOTONIC) - began_ns;
	return true;
}

uint64_t intake_due_ns(const struct intake *intake)
{
	uint64_t interval_ns = MIN(2 * intake->commit_took_ns, LONGEST_INTERVAL_NS);

	if (!intake->count)
		return UINT64_MAX;
	if (intake->count == BATCH_SUMMARIES || intake->arena.allocated_bytes >= BATCH_BYTES)
		return 0;
	/* A replay sends no more until it is answered, so waiting would gather nothing. */
	if (!intake->has_history)
		interval_ns = MAX(interval_ns, MAX(LEAST_INTERVAL_NS, store_put_interval_ns(intake->store)));
	return intake->committed_ns + interval_ns;
}

static void announce(struct intake *intake, const struct arrival *arrival)
{
	struct server *server = intake->server;

	if (!arrival->is_new) {
		server->ingest.duplicates++;
		return;
	}
	server->ingest.summaries++;
	server->ingest.cells += arrival->summary->cell_count;
	if (server->on_stored)
		server->on_stored(server->on_stored_context, arrival->summary);
}

static void acknowledge_batch(struct intake *intake)
{
	uint64_t took_ns = intake->decoding_ns + intake->commit_took_ns, now_ns = intake->committed_ns;
	uint64_t weight = 0;

	if (intake->failure_logged_ns)
		log_info("the store takes summaries again");
	intake->failure_logged_ns = 0;
	for (size_t i = 0; i < intake->count; i++)
		weight += SUMMARY_WEIGHT + intake->arrivals[i].summary->cell_count;
	for (size_t i = 0; i < intake->count; i++) {
		const struct arrival *arrival = &intake->arrivals[i];
		uint64_t share_ns = (u128)took_ns * (SUMMARY_WEIGHT + arrival->summary->cell_count) / weight;
		struct wire_reply reply = { .status = REPLY_STORED };

		if (arrival->kind == ARRIVAL_BACKLOG)
			reply.pause_ns = pace_next_pause_ns(&intake->pace, share_ns, now_ns);
		else if (arrival->kind == ARRIVAL_LIVE)
			pace_note_live(&intake->pace, share_ns, now_ns);
		announce(intake, arrival);
		answer(intake, &intake->messages[i], reply);
	}
}

static void postpone_batch(struct intake *intake, const char *why)
{
	intake->server->ingest.store_failures++;
	if (log_is_due(&intake->failure_logged_ns, NS_PER_MINUTE))
		log_error("cannot store summaries, so agents keep them and try again: %s", why);
	for (size_t i = 0; i < intake->count; i++)
		answer(intake, &intake->messages[i],
		       (struct wire_reply){ .status = REPLY_LATER, .why = why });
}

void intake_commit(struct intake *intake)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct error err;
	int ret;

	if (!intake->count)
		return;
	ret = trusted_time_put(&intake->time, intake->store, intake->arrivals, intake->count,
			       clock_reading_now(), &err);
	intake->committed_ns = clock_ns(CLOCK_MONOTONIC);
	intake->commit_took_ns = intake->committed_ns - began_ns;
	if (ret < 0)
		postpone_batch(intake, err.message);
	else
		acknowledge_batch(intake);
	intake->count = intake->decoding_ns = 0;
	intake->has_history = false;
}
