/* pairer.h: follows every thread through a stream of events, and puts its samples into a window. */
#pragma once

#include "agent/core/event.h"
#include "agent/core/window.h"
#include "common/base/keymap.h"

/* One sample, with all its names. They last for the call that is given it. */
struct slow_exit {
	uint64_t start_ns, duration_ns;
	const struct vm *vm;
	uint32_t tid;
	int32_t vcpu;
	struct reason reason; /* of the kind `vmexit`, `userspace` or `wakeup` */
	struct reason accesses[3];
	size_t access_count;
	struct measures measures; /* its parts */
	const char *holder;	  /* as in a struct slow_sample */
};

/* Hears of each sample that takes longer than `threshold_ns`, as it ends. */
struct slow_watch {
	uint64_t threshold_ns;
	void (*found)(struct slow_watch *watch, const struct slow_exit *slow);
};

/* Decides on long samples, where the events may have gaps that no TRACE_LOST marks. */
struct sample_judge {
	/* It is asked only about longer samples. This may change between calls of pairer_feed. */
	uint64_t threshold_ns;
	/* A sample that it refuses counts as an unpaired exit. */
	bool (*accepts)(struct sample_judge *judge, const struct slow_exit *sample);
	/* Hears of a thread that had entries at these two times, and no exit between them. */
	void (*exit_is_missing)(struct sample_judge *judge, uint64_t from_ns, uint64_t until_ns);
	/*
	 * The pairer sets this if that happens between two exits of the thread. Before the first and after
	 * the last it means nothing, as perf turns its events on and off one by one.
	 */
	bool exits_are_missing;
};

/* What a source would show if it happened. It starts zeroed. */
struct pairer_view {
	bool has_mmio;
	bool has_trips, has_trip_ends; /* kvm_userspace_exit and kvm_fpu, at least where they may be stops */
	bool lacks_plain_trips;	       /* those that cannot be stops are dropped */
	bool has_thread_ends;
	const struct keymap *task_names; /* borrowed; NULL if the source has no switches */
};

struct pairer;

/* Borrows `slow`, which may be NULL. */
struct pairer *pairer_new(struct slow_watch *slow);
void pairer_free(struct pairer *pairer);
/* Borrows `judge`. Without one, every sample is taken. */
void pairer_set_judge(struct pairer *pairer, struct sample_judge *judge);
void pairer_set_view(struct pairer *pairer, const struct pairer_view *view);

/*
 * Takes events in time order. Samples that end among them, lost events and unpaired exits go to `win`,
 * which may be closed between calls; its directory is asked about a thread at that thread's first sample.
 */
void pairer_feed(struct pairer *pairer, struct window *win, const struct event *events, size_t count);
/*
 * Before `win` is closed, with all events up to `now_ns` fed: gives it the working time and the open exits.
 */
void pairer_reach(struct pairer *pairer, struct window *win, uint64_t now_ns);
/* Whether there have been switches, but too few of the scheduler's events to split exits by. */
bool pairer_lacks_switches(const struct pairer *pairer);
/* At the end of the events, after pairer_reach: counts the exits that are still pending as unpaired. */
void pairer_finish(struct pairer *pairer, struct window *win);
