/*
 * lookup.h: resolves a host's name in the background, since a name server that is down takes long to say so.
 */
#pragma once

#include "common/wire/address.h"

struct lookup;

struct lookup *lookup_start(const struct address *address);
/* It may be called at any time, and does not wait. */
void lookup_free(struct lookup *lookup);
/* Readable once the answer is there. */
int lookup_fd(const struct lookup *lookup);
/* -EAGAIN until then. `*found` lasts as long as `lookup`. */
int lookup_result(struct lookup *lookup, const struct addrinfo **found, struct error *err);
