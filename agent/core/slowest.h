/*
 * slowest.h: the few slowest samples of a host in one quantum. No VM gets more than a quarter of the places,
 * so a guest that is slow on purpose hides no other. It starts zeroed.
 */
#pragma once

#include "agent/core/holders.h"
#include "agent/core/window.h"

#define SLOWEST_PER_HOST 12
#define SLOWEST_PER_VM 3
#define SLOWEST_STACK_BYTES 512

/* A copy of a sample. The pointers of `slow` lead into it. */
struct kept_slow {
	const struct window_thread *thread;
	struct window_slow slow;
	struct parts parts;
	char holder[HOLDER_NAME_BYTES + 1], stack[SLOWEST_STACK_BYTES + 1];
};

struct slowest {
	struct kept_slow items[SLOWEST_PER_HOST]; /* in no order */
	size_t count;
};

/* Borrows `thread`. */
void slowest_offer(struct slowest *slowest, const struct window_thread *thread,
		   const struct window_slow *slow);
