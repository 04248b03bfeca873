/* pairer.c: follows every thread through a stream of events, and puts its samples into a window. */
#include "agent/core/pairer.h"

#include <stdlib.h>

#include "agent/core/traced_thread.h"

#define RECENT_COUNT 16384
#define FIRST_PRUNE_AT 1024

struct pairer {
	struct sample_sink sink;
	uint64_t generation; /* of the sink's window */
	/* What a thread did before this time may be incomplete, so none of it may reach a sample. */
	uint64_t blind_until_ns;

	struct keymap tids;
	VECTOR(struct traced_thread) threads;
	size_t prune_at;
	uint32_t recent[RECENT_COUNT]; /* guesses at a thread's index, by the low bits of its id */
};

struct pairer *pairer_new(struct slow_watch *slow)
{
	struct pairer *pairer = xcalloc(1, sizeof(*pairer));

	pairer->sink.slow = slow;
	pairer->prune_at = FIRST_PRUNE_AT;
	return pairer;
}

void pairer_free(struct pairer *pairer)
{
	if (!pairer)
		return;
	for (size_t i = 0; i < pairer->threads.count; i++)
		absences_free(pairer->threads.items[i].absences);
	switches_release(&pairer->sink.switches);
	keymap_release(&pairer->tids);
	arena_release(&pairer->sink.names);
	free(pairer->threads.items);
	free(pairer);
}

void pairer_set_judge(struct pairer *pairer, struct sample_judge *judge)
{
	pairer->sink.judge = judge;
}

void pairer_set_view(struct pairer *pairer, const struct pairer_view *view)
{
	pairer->sink.view = *view;
	pairer->sink.switches.task_names = view->task_names;
}

static __attribute__((noinline)) void forget_pending(struct pairer *pairer, struct traced_thread *thread)
{
	bool is_pending = pairing_is_pending(&thread->state);

	window_count_losses(pairer->sink.win, 0, is_pending);
	thread_stop_following(&pairer->sink, thread, is_pending ? thread->state.exit_ns : 0);
	thread_forget_split(thread);
	thread->state = (struct pairing){ 0 };
}

static void end_thread(struct pairer *pairer, struct traced_thread *thread)
{
	forget_pending(pairer, thread);
	absences_free(thread->absences);
	*thread = (struct traced_thread){ .id = { thread->id.tid, 0, VCPU_NONE } };
}

/* Drops the threads that hold nothing, so that the table does not grow as VMs come and go. */
static void prune_threads(struct pairer *pairer)
{
	size_t kept = 0;

	keymap_reset(&pairer->tids);
	for (size_t i = 0; i < pairer->threads.count; i++) {
		struct traced_thread *thread = &pairer->threads.items[i];
		const struct pairing *state = &thread->state;

		if (thread->seen_ns < pairer->blind_until_ns)
			forget_pending(pairer, thread);
		if (pairing_is_pending(state) || state->userspace_ns || state->accessed & ~PAIRING_ENTERED ||
		    thread->epoch == pairer->sink.epoch || thread->followed_ns) {
			keymap_add(&pairer->tids, &thread->id.tid, sizeof(thread->id.tid));
			pairer->threads.items[kept++] = *thread;
		} else {
			absences_free(thread->absences);
		}
	}
	pairer->threads.count = kept;
	pairer->prune_at = MAX(FIRST_PRUNE_AT, 2 * kept);
}

static __attribute__((noinline)) uint32_t add_thread(struct pairer *pairer, uint32_t tid)
{
	uint32_t index;

	if (pairer->threads.count >= pairer->prune_at)
		prune_threads(pairer);
	index = keymap_add(&pairer->tids, &tid, sizeof(tid));
	if (index == pairer->threads.count)
		*VECTOR_PUSH(&pairer->threads) = (struct traced_thread){ .id = { tid, 0, VCPU_NONE } };
	return index;
}

static struct traced_thread *find_thread(struct pairer *pairer, const struct event *event)
{
	uint32_t *recent = &pairer->recent[event->tid % RECENT_COUNT];
	struct traced_thread *thread;

	if (*recent >= pairer->threads.count || pairer->threads.items[*recent].id.tid != event->tid)
		*recent = add_thread(pairer, event->tid);
	thread = &pairer->threads.items[*recent];
	if (thread->id.pid != event->pid) {
		/* Another process has this id now, and the end of the last one went unrecorded. */
		end_thread(pairer, thread);
		thread->id.pid = event->pid;
	}
	if (thread->seen_ns < pairer->blind_until_ns)
		forget_pending(pairer, thread);
	thread->seen_ns = event->time_ns;
	if (__builtin_expect(thread->split.out_ns != 0, 0))
		switches_return_unseen(&pairer->sink.switches, event->time_ns, &thread->split, &thread->state,
				       thread->absences);
	return thread;
}

/* A thread that has had KVM events, with none of its state from before a gap; or NULL. */
static struct traced_thread *find_known_thread(struct pairer *pairer, uint32_t tid)
{
	uint32_t index = keymap_find(&pairer->tids, &tid, sizeof(tid));
	struct traced_thread *thread = index == KEYMAP_NONE ? NULL : &pairer->threads.items[index];

	if (thread && thread->seen_ns < pairer->blind_until_ns)
		forget_pending(pairer, thread);
	return thread;
}

static inline void learn_vcpu(struct pairer *pairer, struct traced_thread *thread, const struct event *event)
{
	if (event->vcpu == thread->id.vcpu || event->vcpu == VCPU_NONE)
		return;
	if (thread->id.vcpu != VCPU_NONE) {
		end_thread(pairer, thread);
		thread->id.pid = event->pid;
		thread->seen_ns = event->time_ns;
	}
	thread->id.vcpu = event->vcpu;
	if (thread->epoch == pairer->sink.epoch)
		window_learn_vcpu(pairer->sink.win, thread->in_window, &thread->id);
}

static inline void return_from_userspace(struct sample_sink *sink, struct traced_thread *thread,
					 const struct event *event)
{
	struct split *split = &thread->split;
	unsigned long long duration_ns;

	if (!pairing_userspace_return(&thread->state, event->time_ns, &duration_ns))
		return;
	if (duration_ns < sink->plain_below_ns && !sink->view.task_names) {
		thread_add_plainly(sink, thread, 1u << EVENT_USERSPACE, duration_ns);
		return;
	}
	if (event->type == TRACE_FPU_LOAD && !(split->flags & SPLIT_TRIP))
		split_guess_stop(split, &thread->state, duration_ns);
	thread_end_trip(sink, thread, duration_ns);
}

/* `had_exit` is true if the clocks of two CPUs differ so much that the entry seems to precede its exit. */
static __attribute__((noinline)) void count_unpaired_entry(struct pairer *pairer,
							   struct traced_thread *thread, bool had_exit)
{
	/* Trips to user space are measured without kvm_exit. */
	if (pairer->sink.kinds == 1u << EVENT_USERSPACE)
		return;
	window_count_losses(pairer->sink.win, 0, 1);
	if (!pairer->sink.judge || had_exit || thread->seen_ns < thread->entered_ns)
		return;
	pairer->sink.judge->exit_is_missing(pairer->sink.judge, thread->entered_ns, thread->seen_ns);
	thread->lacks_exit = thread->has_exited;
}

/* For an exit that is the first to be followed, or that finds something pending. */
static __attribute__((noinline)) void start_following(struct pairer *pairer, struct traced_thread *thread)
{
	uint64_t exit_ns = thread->state.exit_ns;

	if (pairing_is_pending(&thread->state)) {
		window_count_losses(pairer->sink.win, 0, 1);
		if (exit_ns < thread->followed_ns)
			thread_stop_following(&pairer->sink, thread, exit_ns);
	}
	thread_forget_split(thread);
	thread->followed_ns = thread->followed_ns ?: thread->seen_ns;
}

static inline void follow_entry(struct pairer *pairer, struct traced_thread *thread,
				const struct event *event)
{
	struct sample_sink *sink = &pairer->sink;
	bool had_exit = pairing_is_pending(&thread->state);
	unsigned long long duration_ns;
	unsigned kinds;

	if (thread->state.userspace_ns)
		return_from_userspace(sink, thread, event);
	kinds = pairing_entry(&thread->state, event->time_ns, &duration_ns);
	if (kinds == PAIRING_UNPAIRED || !kinds) {
		thread_forget_split(thread);
		if (kinds)
			count_unpaired_entry(pairer, thread, had_exit);
	} else if (thread->split.flags || duration_ns >= sink->plain_below_ns) {
		thread_end_exit(sink, thread, kinds, duration_ns);
	} else {
		thread_add_plainly(sink, thread, kinds, duration_ns);
	}
	thread->entered_ns = event->time_ns;
}

static void follow(struct pairer *pairer, const struct event *event)
{
	struct traced_thread *thread = find_thread(pairer, event);

	switch (event->type) {
	case TRACE_EXIT:
		learn_vcpu(pairer, thread, event);
		thread->isa = event->isa;
		thread->has_exited = true;
		if (thread->lacks_exit)
			pairer->sink.judge->exits_are_missing = true;
		if (__builtin_expect(thread->state.exit_ns || !thread->followed_ns, 0))
			start_following(pairer, thread);
		pairing_exit(&thread->state, event->time_ns, event->code);
		break;
	case TRACE_ENTRY:
		learn_vcpu(pairer, thread, event);
		follow_entry(pairer, thread, event);
		break;
	case TRACE_IOPORT:
		pairing_access(&thread->state, EVENT_IOPORT, event->code);
		break;
	case TRACE_MMIO:
		pairing_access(&thread->state, EVENT_MMIO, event->code);
		break;
	case TRACE_MSR:
		pairing_access(&thread->state, EVENT_MSR, event->code);
		break;
	case TRACE_USERSPACE_EXIT:
		pairing_userspace_exit(&thread->state, event->time_ns, event->code);
		break;
	case TRACE_FPU_LOAD:
		return_from_userspace(&pairer->sink, thread, event);
		break;
	}
}

static void switch_out(struct pairer *pairer, struct traced_thread *thread, const struct event *event)
{
	struct sample_sink *sink = &pairer->sink;
	bool is_halted =
		pairing_is_pending(&thread->state) && exit_is_halt(thread->isa, thread->state.exit_code);
	/*
	 * In the VMM, the exit's reason says nothing about a sleep. Without kvm_fpu, a trip has no known end.
	 */
	bool is_in_kvm = !thread->state.userspace_ns || !sink->view.has_trip_ends;

	if (event->off & EVENT_THREAD_ENDED) {
		end_thread(pairer, thread);
		return;
	}
	/* The window must know it for a vCPU, as it may have held the CPU from another. */
	if (thread->followed_ns)
		thread_in_window(sink, thread);
	if (!split_is_wanted(&thread->state))
		return;
	thread->absences = thread->absences ?: xcalloc(1, sizeof(*thread->absences));
	if (thread->split.out_ns)
		switches_return_unseen(&sink->switches, event->time_ns, &thread->split, &thread->state,
				       thread->absences);
	thread->absences->returned_ns = 0;
	split_switch_out(&thread->split, &thread->state, event->time_ns,
			 event->off | (is_in_kvm ? OFF_IN_KVM : 0) |
				 (is_halted && is_in_kvm ? OFF_HALTED : 0));
}

static void follow_switch(struct pairer *pairer, const struct event *event)
{
	struct switches *switches = &pairer->sink.switches;
	struct traced_thread *thread = event->tid ? find_known_thread(pairer, event->tid) : NULL;

	switches_note_leaving(switches, event);
	if (thread)
		switch_out(pairer, thread, event);
	thread = event->other_tid ? find_known_thread(pairer, event->other_tid) : NULL;
	if (thread && thread->split.out_ns)
		switches_return(switches, event, &thread->split, &thread->state, thread->absences);
	switches_note_coming(switches, event);
}

static void follow_wake(struct pairer *pairer, const struct event *event)
{
	struct switches *switches = &pairer->sink.switches;
	struct traced_thread *thread;

	*(event->type == TRACE_WAKING ? &switches->has_wakings : &switches->has_wakeups) = true;
	if (event->type == TRACE_WAKEUP && switches->has_wakings)
		return;
	thread = find_known_thread(pairer, event->other_tid);
	if (thread)
		split_waking(&thread->split, event->time_ns);
}

/* Takes any event that is not about a thread's exits and entries. */
static __attribute__((noinline)) void follow_other(struct pairer *pairer, const struct event *event)
{
	struct traced_thread *thread;

	if (event->type == TRACE_LOST) {
		pairer->blind_until_ns = MAX(pairer->blind_until_ns, event->lost_until_ns);
		window_count_losses(pairer->sink.win, event->lost_count, 0);
	} else if (event->type == TRACE_THREAD_END && (thread = find_known_thread(pairer, event->tid))) {
		end_thread(pairer, thread);
	} else if (event->type < TRACE_SWITCH || !pairer->sink.view.task_names) {
		return;
	} else if (event->type == TRACE_SWITCH) {
		follow_switch(pairer, event);
	} else if (event->type != TRACE_HALT_END) {
		follow_wake(pairer, event);
	} else if ((thread = find_known_thread(pairer, event->tid)) && thread->absences) {
		absences_learn_of_halt(thread->absences, &thread->split, &thread->state);
	}
}

static uint64_t parts_in_view(const struct sample_sink *sink)
{
	uint64_t parts = MEASURES_OF_PARTS & ~MEASURE_BIT(MEASURE_THROTTLED_TIME);

	if (!switches_are_whole(&sink->switches))
		return 0;
	return sink->view.has_trips && !sink->view.lacks_plain_trips ? parts
								     : parts & ~MEASURE_BIT(MEASURE_VMM_TIME);
}

static void tell_parts(const struct sample_sink *sink)
{
	uint64_t parts = parts_in_view(sink);

	window_set_parts(sink->win, parts, sink->view.has_trips && (parts || sink->view.has_trip_ends));
}

static void use_window(struct pairer *pairer, struct window *win)
{
	struct sample_sink *sink = &pairer->sink;

	if (sink->win == win && pairer->generation == window_generation(win))
		return;
	sink->win = win;
	pairer->generation = window_generation(win);
	sink->kinds = window_events(win);
	/* Working time needs the wake-ups, and the waits for devices need the accesses. */
	if (sink->kinds & 1u << EVENT_VMEXIT)
		sink->kinds |= 1u << EVENT_WAKEUP | ACCESS_KINDS;
	sink->epoch++;
}

void pairer_feed(struct pairer *pairer, struct window *win, const struct event *events, size_t count)
{
	struct sample_sink *sink = &pairer->sink;

	use_window(pairer, win);
	sink->plain_below_ns = MIN(sink->slow ? sink->slow->threshold_ns : UINT64_MAX,
				   sink->judge ? sink->judge->threshold_ns : UINT64_MAX);
	sink->plain_below_ns = MIN(sink->plain_below_ns, WINDOW_SLOW_FROM_NS);
	for (const struct event *event = events; event < events + count; event++) {
		if (event->type < TRACE_THREAD_END) {
			follow(pairer, event);
		} else {
			follow_other(pairer, event);
			tell_parts(sink);
		}
	}
}

void pairer_reach(struct pairer *pairer, struct window *win, uint64_t now_ns)
{
	use_window(pairer, win);
	tell_parts(&pairer->sink);
	window_reach(win, now_ns);
	for (size_t i = 0; i < pairer->threads.count; i++) {
		struct traced_thread *thread = &pairer->threads.items[i];

		if (thread->seen_ns < pairer->blind_until_ns)
			forget_pending(pairer, thread);
		thread_reach(&pairer->sink, thread, now_ns);
	}
}

bool pairer_lacks_switches(const struct pairer *pairer)
{
	return pairer->sink.switches.has_switches && !switches_are_whole(&pairer->sink.switches);
}

void pairer_finish(struct pairer *pairer, struct window *win)
{
	for (size_t i = 0; i < pairer->threads.count; i++)
		window_count_losses(win, 0, pairing_is_pending(&pairer->threads.items[i].state));
}
