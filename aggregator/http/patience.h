/*
 * patience.h: hangs up on connections that take too long over one request.
 *
 * libmicrohttpd only times out silence, so a byte a second would hold a connection for ever.
 */
#pragma once

#include "common/base/error.h"

struct patience;
struct watch;

int patience_new(struct patience **out, struct error *err);
void patience_free(struct patience *patience);

/* Shuts the socket down unless the watch is renewed or ended within `allowed_ns`. */
struct watch *watch_start(struct patience *patience, int fd, uint64_t allowed_ns);
void watch_renew(struct watch *watch, uint64_t allowed_ns);
/* Before the socket is closed. */
void watch_end(struct patience *patience, struct watch *watch);
