/* intake.h: judges each message, gathers summaries into batches, and acknowledges them once stored. */
#pragma once

#include "aggregator/receive/gate.h"

struct intake;

/* Opens a store handle of its own. Borrows `server`. */
int intake_new(struct intake **out, struct server *server, struct error *err);
void intake_free(struct intake *intake);

/* Both are only for the thread that uses `intake`. */
struct gate *intake_gate(struct intake *intake);
struct store *intake_store(struct intake *intake);

/* Takes one message from a ROUTER, if one waits. Peers of a `keyed` one are held to their keys. */
bool intake_receive(struct intake *intake, void *socket, bool keyed);
/* When the batch is to be committed, on CLOCK_MONOTONIC: 0 if it is full, UINT64_MAX if it is empty. */
uint64_t intake_due_ns(const struct intake *intake);
void intake_commit(struct intake *intake);
