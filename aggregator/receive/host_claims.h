/*
 * host_claims.h: keeps a host's name in its group while the host reports.
 *
 * A group's key is good for any name, so without this it could take a host away from another group. A name is
 * free once its agent has stopped cleanly, has fallen silent, or was forgotten; so to move a host, restart
 * its agent with the new group's key.
 */
#pragma once

#include "aggregator/store/store.h"

struct host_claims;

/* Borrows `store`. Time before now does not count as silence, since this aggregator was not listening. */
struct host_claims *host_claims_new(struct store *store, uint64_t now_ns);
void host_claims_free(struct host_claims *claims);

/* Fails with -EKEYREJECTED if the summary's host is reporting in another group, or as the store does. */
int host_claims_check(struct host_claims *claims, const struct summary *summary, uint64_t now_ns,
		      struct error *err);
/* Takes note of a live summary before it is stored. */
void host_claims_note(struct host_claims *claims, const struct summary *summary, bool stopped,
		      uint64_t now_ns);
