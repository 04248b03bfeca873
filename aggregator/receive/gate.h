/* gate.h: decides which keys may connect, and what each may send. It logs and counts what it refuses. */
#pragma once

#include "aggregator/receive/complaints.h"
#include "aggregator/receive/connections.h"
#include "aggregator/receive/host_claims.h"
#include "aggregator/receive/keys.h"
#include "aggregator/serve/service.h"

struct gate {
	struct keyring *ring;
	struct host_claims *claims;
	struct complaints *complaints;
	struct ingest_counters *ingest;
	struct connections *connections;
	size_t revoked_count;
	uint64_t close_revoked_ns; /* when to close their connections, on CLOCK_MONOTONIC; or 0 */
};

/* Answers the requests of the ZeroMQ Authentication Protocol that wait on `zap`. */
void gate_answer_handshakes(struct gate *gate, void *zap);
/* Splits the "User-Id" that the gate has libzmq put on each message. It keeps pointing into `user_id`. */
void gate_read_user_id(const char *user_id, struct taken_message *message);
/* Fails with -EKEYREJECTED unless the key is in force for this host and group; or as the store does. */
int gate_admit(struct gate *gate, const char *key_id, const char *address, const struct summary *summary,
	       struct error *err);

/* Call it about this often: it closes the connections of keys that have been revoked. */
#define GATE_UPKEEP_NS NS_PER_S
void gate_close_revoked(struct gate *gate);
