/* gate.h: decides which keys may connect, and what each may send. It logs and counts what it refuses. */
#pragma once

#include "aggregator/receive/complaints.h"
#include "aggregator/receive/keys.h"
#include "aggregator/serve/service.h"

struct gate {
	struct keyring *ring;
	struct complaints *complaints;
	struct ingest_counters *ingest;
};

/* Answers the endpoints of the ZeroMQ Authentication Protocol that wait on `zap`. */
void gate_answer_handshakes(struct gate *gate, void *zap);
/* Reports the peers that failed before they could show a key. */
void gate_note_failed_handshakes(struct gate *gate, void *monitor);
/* Whether the key may still be used, and for this host and group. Fails with -EKEYREJECTED. */
int gate_admit(struct gate *gate, const char *key_id, const char *address, const struct summary *summary,
	       struct error *err);
