/* pairer.h: follows every thread through a stream of events, and puts its samples into a window. */
#pragma once

#include "agent/core/event.h"
#include "agent/core/window.h"

/* One sample, with all its names. They last for the call that is given it. */
struct slow_exit {
	uint64_t start_ns, duration_ns;
	const struct vm *vm;
	uint32_t tid;
	int32_t vcpu;
	struct reason reason; /* of the kind `vmexit` or `userspace` */
	struct reason accesses[3];
	size_t access_count;
};

/* Hears of each sample that takes longer than `threshold_ns`, as it ends. */
struct slow_watch {
	uint64_t threshold_ns;
	void (*found)(struct slow_watch *watch, const struct slow_exit *slow);
};

struct pairer;

/* Borrows `slow`, which may be NULL. */
struct pairer *pairer_new(struct slow_watch *slow);
void pairer_free(struct pairer *pairer);

/*
 * Takes events in time order. Samples that end among them, lost events and unpaired exits go to `win`,
 * which may be closed between calls; its directory is asked about a thread at that thread's first sample.
 */
void pairer_feed(struct pairer *pairer, struct window *win, const struct event *events, size_t count);
/* At the end of the events: counts the exits that are still pending as unpaired. */
void pairer_finish(struct pairer *pairer, struct window *win);
