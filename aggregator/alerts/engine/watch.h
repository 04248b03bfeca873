/*
 * watch.h: runs the checks live. All that a check knows is in the store, so it resumes from there after a
 * restart, after a step that failed, and when it is taken over from another aggregator.
 */
#pragma once

#include <stdatomic.h>

#include "aggregator/alerts/rules.h"
#include "aggregator/store/store.h"

struct watch;

/*
 * Takes `rules`, and borrows the rest. Hosts could report from `listening_since_ns` on. A check runs only
 * while `holder` has its lease: see lease.h.
 */
struct watch *watch_new(struct store *store, struct rules *rules, const char *holder,
			uint64_t listening_since_ns, const atomic_bool *stop);
void watch_free(struct watch *watch);

/* When watch_advance next has work. That may be in the past. */
uint64_t watch_next_due_ns(const struct watch *watch);
/* Takes each check that is due one step on. One that fails holds up no other, and tries that step again. */
int watch_advance(struct watch *watch, uint64_t now_ns, struct error *err);
/* Whether every check that has failed has caught up since, or been taken over. */
bool watch_is_sound(const struct watch *watch);
