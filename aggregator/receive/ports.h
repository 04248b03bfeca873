/* ports.h: the ZeroMQ sockets on which an aggregator listens. */
#pragma once

#include "aggregator/receive/connections.h"
#include "common/base/arena.h"
#include "common/wire/keyfile.h"

struct ports {
	void *context;
	void *local;			 /* a ROUTER that file permissions guard */
	void *remote;			 /* a ROUTER that CURVE guards */
	void *zap;			 /* is asked about each key that connects to `remote` */
	struct connections *connections; /* those of `remote` */
	struct strings socket_paths;
	struct arena arena;
};

/* `ports` starts zeroed, and needs ports_close even if this fails. `refused` is as in connections_new. */
int ports_open(struct ports *ports, const char *data_dir, const struct key_pair *pair,
	       const struct strings *listen, atomic_uint_fast64_t *refused, struct error *err);
void ports_close(struct ports *ports);
