/*
 * connection_deadlines.h: hangs up on connections that take too long over one request.
 *
 * libmicrohttpd only times out silence, so a byte a second would hold a connection for ever.
 */
#pragma once

#include "common/base/error.h"

struct connection_deadlines;
struct connection_deadline;

int connection_deadlines_new(struct connection_deadlines **out, struct error *err);
void connection_deadlines_free(struct connection_deadlines *deadlines);

/* Shuts the socket down unless the deadline is renewed or ended within `allowed_ns`. */
struct connection_deadline *connection_deadline_start(struct connection_deadlines *deadlines, int fd,
						      uint64_t allowed_ns);
void connection_deadline_renew(struct connection_deadline *deadline, uint64_t allowed_ns);
/* Before the socket is closed. */
void connection_deadline_end(struct connection_deadlines *deadlines, struct connection_deadline *deadline);
