/*
 * message.h: what agents ask and aggregators answer. proto/delivery.proto says what the fields mean.
 *
 * All that these functions return lives in the arena passed.
 */
#pragma once

#include "common/wire/codec.h"

#define WIRE_VERSION 2

enum request_kind { REQUEST_HELLO, REQUEST_LIVE, REQUEST_BACKLOG, REQUEST_HISTORY, REQUEST_KIND_COUNT };

/* A clock that is this far from the aggregator's is worth a word. */
#define NOTABLE_SKEW_NS NS_PER_S

/* What an agent says about itself. */
struct self_report {
	const char *release; /* NULL is sent as this one */
	int64_t skew_ns;
	double cpu_percent;
	uint64_t resident_bytes, spooled_bytes, dropped_quanta;
	bool stopped, ephemeral;
};

struct request {
	enum request_kind kind;
	uint64_t token, sent_ns;
	/* A greeting has only its host and group. */
	struct summary summary;
	struct self_report status;
	uint32_t peer_version; /* when packing: the newest that the aggregator reads, or 0 for WIRE_VERSION */
};

enum reply_status { REPLY_LATER, REPLY_WELCOME, REPLY_STORED, REPLY_REFUSED, REPLY_INVALID };

struct wire_reply {
	enum reply_status status;
	uint64_t token, sent_ns, now_ns, pause_ns, spread_ns;
	const char *store_id, *why; /* NULL is sent as "" */
	uint32_t version;	    /* when unpacked: the newest that the aggregator reads */
};

struct bytes request_pack(const struct request *request, struct arena *arena);
/*
 * Checks all of it. Fails with -EBADMSG, or with -EPROTONOSUPPORT if it is of a later version; `token`
 * and `sent_ns` are set even then, if they could be read.
 */
int request_unpack(struct bytes packed, struct request *request, struct arena *arena, struct error *err);

struct bytes reply_pack(const struct wire_reply *reply, struct arena *arena);
int reply_unpack(struct bytes packed, struct wire_reply *reply, struct arena *arena, struct error *err);
