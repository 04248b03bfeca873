/* gate.c: decides which keys may connect, and what each may send. */
#include "aggregator/receive/gate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/zeromq.h"

/* A storm of handshakes takes turns with the summaries. */
#define HANDSHAKES_AT_ONCE 256
/* A revoked key's connections stay this long, so that what is on its way gets the reason for an answer. */
#define REVOKED_GRACE_NS (2 * NS_PER_S)

/* The frames of a request, as ZeroMQ's RFC 27 has them. libzmq makes them; only the key is the peer's. */
enum { ZAP_VERSION, ZAP_ID, ZAP_DOMAIN, ZAP_ADDRESS, ZAP_ROUTING_ID, ZAP_MECHANISM, ZAP_KEY, ZAP_FRAMES };

struct frame {
	char data[256];
	size_t size;
};

static void refresh_keys(struct gate *gate, uint64_t max_age_ns)
{
	struct error err;

	if (keyring_refresh(gate->ring, max_age_ns, &err) < 0)
		complain(gate->complaints, "", "cannot read the keys, so those read before stay in force: %s",
			 err.message);
}

static int check_in_force(const struct enrolled_key *key, const char *id, struct error *err)
{
	if (!key)
		return error_set(err, -EKEYREJECTED, "key %s is unknown; make one with `kvmstat-agg enroll`",
				 id);
	if (key->revoked_ns)
		return error_set(err, -EKEYREJECTED,
				 "key %s was revoked at %s; make a new one with `kvmstat-agg enroll`", id,
				 time_rfc3339(time_floor(key->revoked_ns, NS_PER_S)).text);
	return 0;
}

static int check_scope(const struct enrolled_key *key, const struct summary *summary, struct error *err)
{
	if (strcmp(key->host_group, summary->host_group))
		return error_set(err, -EKEYREJECTED,
				 "key %s is for group \"%s\", not \"%s\"; set --host-group to the first, or "
				 "enroll the second",
				 key->id, key->host_group, summary->host_group);
	if (*key->host && strcmp(key->host, summary->host))
		return error_set(err, -EKEYREJECTED,
				 "key %s is for host \"%s\", not \"%s\"; set --host to the first, or enroll "
				 "the second",
				 key->id, key->host, summary->host);
	return 0;
}

int gate_admit(struct gate *gate, const char *key_id, const char *address, const struct summary *summary,
	       struct error *err)
{
	const struct enrolled_key *key;
	int ret;

	refresh_keys(gate, KEYRING_MAX_AGE_NS);
	key = keyring_find(gate->ring, key_id);
	ret = check_in_force(key, key_id, err);
	if (ret >= 0)
		ret = check_scope(key, summary, err);
	if (ret >= 0)
		ret = host_claims_check(gate->claims, summary, clock_ns(CLOCK_REALTIME), err);
	if (ret != -EKEYREJECTED)
		return ret;
	gate->ingest->refused++;
	complain(gate->complaints, err->message, "refused host %s at %s: %s", summary->host, address,
		 err->message);
	return -EKEYREJECTED;
}

static const struct enrolled_key *find_public(const struct gate *gate, const struct key *public)
{
	const struct enrolled_key *key = keyring_find(gate->ring, key_id(public).text);

	return key && !memcmp(&key->public, public, sizeof(*public)) ? key : NULL;
}

static bool may_connect(struct gate *gate, const struct key *public, const char *address, bool *refreshed)
{
	struct error err;

	/* An unknown key may have just been enrolled, so the store is asked, once in a run of handshakes. */
	if (!*refreshed && !find_public(gate, public)) {
		refresh_keys(gate, 0);
		*refreshed = true;
	}
	if (check_in_force(find_public(gate, public), key_id(public).text, &err) >= 0)
		return true;
	gate->ingest->refused++;
	complain(gate->complaints, err.message, "refused a connection from %s: %s", address, err.message);
	return false;
}

/* False if no request waits. Each frame ends with a NUL. */
static bool read_request(void *zap, struct frame frames[ZAP_FRAMES])
{
	int more = 1;

	memset(frames, 0, ZAP_FRAMES * sizeof(*frames));
	for (size_t i = 0; more; i++) {
		struct frame spare, *frame = i < ZAP_FRAMES ? &frames[i] : &spare;
		int size = libzmq.zmq_recv(zap, frame->data, sizeof(frame->data) - 1, ZMQ_DONTWAIT);

		if (size < 0)
			return false;
		frame->size = MIN((size_t)size, sizeof(frame->data) - 1);
		libzmq.zmq_getsockopt(zap, ZMQ_RCVMORE, &more, &(size_t){ sizeof(more) });
	}
	return true;
}

/* libzmq puts `user_id` on each message of the connection, where the peer cannot forge it. */
static void send_answer(void *zap, const struct frame *request_id, bool admitted, const char *user_id)
{
	libzmq.zmq_send(zap, "1.0", 3, ZMQ_SNDMORE);
	libzmq.zmq_send(zap, request_id->data, request_id->size, ZMQ_SNDMORE);
	libzmq.zmq_send(zap, admitted ? "200" : "400", 3, ZMQ_SNDMORE);
	libzmq.zmq_send(zap, "", 0, ZMQ_SNDMORE);
	libzmq.zmq_send(zap, user_id, admitted ? strlen(user_id) : 0, ZMQ_SNDMORE);
	libzmq.zmq_send(zap, "", 0, 0);
}

void gate_answer_handshakes(struct gate *gate, void *zap)
{
	struct frame frames[ZAP_FRAMES];
	bool refreshed = false;

	for (int i = 0; i < HANDSHAKES_AT_ONCE && read_request(zap, frames); i++) {
		bool is_curve =
			!strcmp(frames[ZAP_MECHANISM].data, "CURVE") && frames[ZAP_KEY].size == KEY_BYTES;
		char user_id[128];
		struct key public;

		refresh_keys(gate, KEYRING_MAX_AGE_NS);
		memcpy(public.bytes, frames[ZAP_KEY].data, KEY_BYTES);
		snprintf(user_id, sizeof(user_id), "%" PRIu64 " %s",
			 connections_number_handshake(gate->connections), key_id(&public).text);
		send_answer(zap, &frames[ZAP_ID],
			    is_curve && may_connect(gate, &public, frames[ZAP_ADDRESS].data, &refreshed),
			    user_id);
	}
}

void gate_read_user_id(const char *user_id, struct taken_message *message)
{
	char *rest;

	message->handshake = strtoull(user_id, &rest, 10);
	message->key_id = *rest == ' ' ? rest + 1 : "?";
}

static bool is_in_force(void *ring, const char *key_id)
{
	const struct enrolled_key *key = keyring_find(ring, key_id);

	return key && !key->revoked_ns;
}

void gate_close_revoked(struct gate *gate)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	refresh_keys(gate, GATE_UPKEEP_NS);
	if (keyring_revoked_count(gate->ring) != gate->revoked_count)
		gate->close_revoked_ns = gate->close_revoked_ns ?: now_ns + REVOKED_GRACE_NS;
	gate->revoked_count = keyring_revoked_count(gate->ring);
	if (gate->close_revoked_ns && now_ns >= gate->close_revoked_ns) {
		connections_close_by_key(gate->connections, is_in_force, gate->ring);
		gate->close_revoked_ns = 0;
	}
}
