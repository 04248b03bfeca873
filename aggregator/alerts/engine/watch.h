/*
 * watch.h: runs the checks live. All that a check knows is in the store, so that it outlasts a restart and
 * aggregators that share a store agree: whichever judges a step first, the others take its word.
 */
#pragma once

#include <stdatomic.h>

#include "aggregator/alerts/rules.h"
#include "aggregator/store/store.h"

struct watch;

/* Takes `rules`, and borrows the rest. Hosts could report from `listening_since_ns` on. */
struct watch *watch_new(struct store *store, struct rules *rules, uint64_t listening_since_ns,
			const atomic_bool *stop);
void watch_free(struct watch *watch);

/* When watch_advance next has work. That may be in the past. */
uint64_t watch_next_due_ns(const struct watch *watch);
/* Takes each check that is due one step on. A failure of one does not hold up the others. */
int watch_advance(struct watch *watch, uint64_t now_ns, struct error *err);
