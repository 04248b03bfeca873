/*
 * patience.h: hangs up on connections that take too long over one request.
 *
 * libmicrohttpd only times out silence, so a byte a second would hold a connection for ever.
 */
#pragma once

#include "common/base/error.h"

struct patience;
struct lease;

int patience_new(struct patience **out, struct error *err);
void patience_free(struct patience *patience);

/* Shuts the socket down unless the lease is renewed or ended within `allowed_ns`. */
struct lease *lease_start(struct patience *patience, int fd, uint64_t allowed_ns);
void lease_renew(struct lease *lease, uint64_t allowed_ns);
/* Before the socket is closed. */
void lease_end(struct patience *patience, struct lease *lease);
