/* ports.h: the ZeroMQ sockets on which an aggregator listens. */
#pragma once

#include "common/base/arena.h"
#include "common/wire/keyfile.h"

struct ports {
	void *context;
	void *local;   /* a ROUTER that file permissions guard */
	void *remote;  /* a ROUTER that CURVE guards */
	void *zap;     /* is asked about each key that connects to `remote` */
	void *monitor; /* tells of handshakes that fail before that */
	struct strings socket_paths;
	struct arena arena;
};

/* `ports` starts zeroed, and needs ports_close even if this fails. */
int ports_open(struct ports *ports, const char *data_dir, const struct key_pair *pair,
	       const struct strings *listen, struct error *err);
void ports_close(struct ports *ports);
