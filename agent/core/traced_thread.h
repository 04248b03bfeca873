/*
 * traced_thread.h: what the pairer knows of one thread, and the samples that the thread's exits become. Only
 * pairer.c uses it.
 */
#pragma once

#include "agent/core/pairer.h"
#include "agent/core/switches.h"
#include "common/model/exit_class.h"

/* The members that an ordinary exit touches come first. */
struct traced_thread {
	struct pairing state;
	struct thread_id id;
	enum isa isa;
	bool has_exited;
	bool lacks_exit; /* an entry has followed an entry, after an exit; only with a judge */
	uint64_t seen_ns;
	uint64_t entered_ns;		 /* of its last entry */
	struct window_thread *in_window; /* if `epoch` is the sink's */
	uint64_t epoch;
	uint64_t followed_ns; /* up to when a window has its time; 0 before its first exit, and after a gap */
	struct split split;

	struct absences *absences; /* NULL until it first leaves its CPU */
	struct open_exit counted;  /* its pending exit as of `followed_ns`, if that began earlier */
};

/* Where samples go, and what is known of their source. */
struct sample_sink {
	struct window *win;
	uint64_t epoch; /* counts the windows and quanta that were fed, from 1 */
	unsigned kinds; /* those that the window is given */
	struct pairer_view view;
	struct switches switches;
	struct slow_watch *slow;
	struct sample_judge *judge;
	uint64_t plain_below_ns; /* a shorter sample only needs to be counted */
	struct arena names;
};

static inline struct window_thread *thread_in_window(struct sample_sink *sink, struct traced_thread *thread)
{
	if (thread->epoch != sink->epoch) {
		thread->id.seen_ns = thread->seen_ns;
		thread->in_window = window_add_thread(sink->win, &thread->id);
		thread->epoch = sink->epoch;
	}
	return thread->in_window;
}

/* As reason_key() makes it. */
static inline uint64_t thread_sample_key(const struct traced_thread *thread, enum event_kind kind)
{
	if (kind == EVENT_VMEXIT)
		return reason_key(&(struct reason){ .code = thread->state.exit_code, .isa = thread->isa });
	if (kind == EVENT_USERSPACE)
		return thread->state.userspace_code;
	return kind == EVENT_WAKEUP ? 0 : thread->state.access[kind - EVENT_IOPORT];
}

/* The class that the source can state for one of the `kinds` of samples that an exit gives. */
static inline enum reason_class thread_sample_class(const struct sample_sink *sink,
						    const struct traced_thread *thread, enum event_kind kind,
						    unsigned kinds)
{
	unsigned code = thread->state.exit_code;

	if (kind != EVENT_VMEXIT)
		return kind == EVENT_MMIO && thread->isa == ISA_ARM64 ? CLASS_IO : CLASS_UNSTATED;
	if (!(kinds & ACCESS_KINDS))
		return sink->view.has_mmio ? class_without_mmio(thread->isa, code) : CLASS_UNSTATED;
	kind = __builtin_ctz(kinds & ACCESS_KINDS);
	return exit_class_needs_access(thread->isa, code)
		       ? class_of_access(thread->isa, code, kind, thread_sample_key(thread, kind))
		       : CLASS_UNSTATED;
}

/* For the usual sample: one that has no flags, and is shorter than `plain_below_ns`. */
static inline void thread_add_plainly(struct sample_sink *sink, struct traced_thread *thread, unsigned kinds,
				      uint64_t duration_ns)
{
	if (kinds == 1u << EVENT_VMEXIT && sink->kinds & 1u << EVENT_VMEXIT) {
		window_add(sink->win, thread_in_window(sink, thread), EVENT_VMEXIT,
			   thread_sample_key(thread, EVENT_VMEXIT),
			   thread_sample_class(sink, thread, EVENT_VMEXIT, 0), duration_ns);
		return;
	}
	for (unsigned left = kinds & sink->kinds; left; left &= left - 1) {
		enum event_kind kind = __builtin_ctz(left);

		window_add(sink->win, thread_in_window(sink, thread), kind, thread_sample_key(thread, kind),
			   thread_sample_class(sink, thread, kind, kinds), duration_ns);
	}
}

/* These two take any other sample that has just ended. `kinds` is what pairing_entry gave. */
void thread_end_exit(struct sample_sink *sink, struct traced_thread *thread, unsigned kinds,
		     uint64_t duration_ns);
void thread_end_trip(struct sample_sink *sink, struct traced_thread *thread, uint64_t duration_ns);

/* Gives the window the thread's time up to `now_ns`, and its open exit. */
void thread_reach(struct sample_sink *sink, struct traced_thread *thread, uint64_t now_ns);
/*
 * Gives the window the thread's time as far as it is sure, before a gap or the thread's end. `exit_ns` is the
 * start of an exit that will give no sample, or 0.
 */
void thread_stop_following(struct sample_sink *sink, struct traced_thread *thread, uint64_t exit_ns);
/* Forgets the parts and waits of its present exit. */
void thread_forget_split(struct traced_thread *thread);
