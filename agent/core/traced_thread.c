/* traced_thread.c: turns the exits of one thread into samples with parts, waits and working time. */
#include "agent/core/traced_thread.h"

#include "common/model/sleep_place.h"

void thread_forget_split(struct traced_thread *thread)
{
	if (thread->split.flags & SPLIT_SWITCHED)
		absences_clear(thread->absences);
	split_forget(&thread->split);
}

/* `outcome` is that of a struct split_result. The reason has no name. */
static struct reason reason_of(const struct sample_sink *sink, const struct traced_thread *thread,
			       enum event_kind kind, unsigned kinds, unsigned outcome)
{
	uint64_t key = thread_sample_key(thread, kind);
	struct reason reason = { .code = key & CODE_OTHER, .event = kind, .isa = key >> 62 };

	if (outcome == SPLIT_STOPPED)
		return (struct reason){ .code = CODE_STOPPED, .event = kind };
	reason.stated_class = outcome == SPLIT_HALTED && kind != EVENT_WAKEUP && !reason_is_idle(&reason)
				      ? CLASS_IDLE
				      : thread_sample_class(sink, thread, kind, kinds);
	return reason;
}

/* Samples of one length that have just ended. */
struct ended {
	unsigned kinds, outcome;
	uint64_t duration_ns;
	const struct parts *parts;
	struct window_holder holder;
};

static enum event_kind chief_kind(const struct ended *ended)
{
	return __builtin_ctz(ended->kinds);
}

/* Its text and measures last until the sink's names are reset. */
static struct slow_exit describe(struct sample_sink *sink, struct traced_thread *thread,
				 const struct ended *ended)
{
	const struct window_thread *known = thread_in_window(sink, thread);
	struct slow_exit slow = { thread->seen_ns - ended->duration_ns, ended->duration_ns, &known->vm,
				  thread->id.tid, known->vcpu };

	for (unsigned left = ended->kinds; left; left &= left - 1) {
		enum event_kind kind = __builtin_ctz(left);

		*(event_is_access(kind) ? &slow.accesses[slow.access_count++] : &slow.reason) =
			window_name_reason(sink->win,
					   reason_of(sink, thread, kind, ended->kinds, ended->outcome),
					   &sink->names);
	}
	slow.measures = window_measures_of(sink->win, ended->parts, ended->duration_ns, &sink->names);
	slow.holder = window_name_holder(sink->win, known, &ended->holder, &sink->names);
	return slow;
}

/* Shows long samples to the judge and then to the watch. Returns whether they are to be taken. */
static bool review(struct sample_sink *sink, struct traced_thread *thread, const struct ended *ended)
{
	bool is_doubtful = sink->judge && ended->duration_ns > sink->judge->threshold_ns &&
			   chief_kind(ended) != EVENT_WAKEUP;
	bool is_watched = sink->slow && ended->duration_ns > sink->slow->threshold_ns;
	struct slow_exit slow;
	bool is_taken;

	if (!is_doubtful && !is_watched)
		return true;
	slow = describe(sink, thread, ended);
	is_taken = !is_doubtful || sink->judge->accepts(sink->judge, &slow);
	if (is_taken && is_watched)
		sink->slow->found(sink->slow, &slow);
	arena_reset(&sink->names);
	return is_taken;
}

static void offer_as_slow(struct sample_sink *sink, struct traced_thread *thread, const struct ended *ended)
{
	struct window_slow slow = {
		.end_ns = thread->seen_ns,
		.duration_ns = ended->duration_ns,
		.reason = reason_of(sink, thread, chief_kind(ended), ended->kinds, ended->outcome),
		.has_access = ended->kinds & ACCESS_KINDS,
		.parts = ended->parts,
		.holder = ended->holder,
	};

	if (slow.has_access) {
		slow.access_kind = __builtin_ctz(ended->kinds & ACCESS_KINDS);
		slow.access_code = thread_sample_key(thread, slow.access_kind);
	}
	window_add_slow(sink->win, thread_in_window(sink, thread), &slow);
}

/* Returns false if the judge refuses them. */
static bool add_samples(struct sample_sink *sink, struct traced_thread *thread, const struct ended *ended)
{
	/* A slow trip is listed only where its exit is not measured; otherwise it would be listed twice. */
	bool is_listed = chief_kind(ended) != EVENT_USERSPACE || !(sink->kinds & 1u << EVENT_VMEXIT);

	if (!(ended->kinds & sink->kinds))
		return true;
	if (!review(sink, thread, ended))
		return false;
	for (unsigned left = ended->kinds & sink->kinds; left; left &= left - 1) {
		struct reason reason =
			reason_of(sink, thread, __builtin_ctz(left), ended->kinds, ended->outcome);

		window_add_split(sink->win, thread_in_window(sink, thread), &reason, ended->duration_ns,
				 ended->parts);
	}
	if (ended->duration_ns >= WINDOW_SLOW_FROM_NS && is_listed)
		offer_as_slow(sink, thread, ended);
	return true;
}

static struct window_holder chief_holder_of(const struct traced_thread *thread, const struct parts *parts)
{
	if (!parts->waiting_ns || !thread->absences)
		return (struct window_holder){ 0, "" };
	return (struct window_holder){ thread->absences->chief.pid, thread->absences->chief.name.text };
}

static void add_waits(struct sample_sink *sink, struct traced_thread *thread, unsigned outcome)
{
	const struct window_thread *known = thread_in_window(sink, thread);
	const struct absences *absences = thread->absences;

	for (size_t i = 0; i < absences->holders.count; i++) {
		const struct held *held = &absences->holders.items[i];

		window_add_holder(sink->win, known, &(struct window_holder){ held->pid, held->name.text },
				  held->time_ns);
	}
	if (outcome)
		return;
	if (absences->asleep_in_kvm_ns)
		window_add_wait(sink->win, known, WAIT_SLEEP,
				sink->view.has_trips ? sleep_place_names[PLACE_KERNEL] : "",
				absences->asleep_in_kvm_ns);
	if (absences->asleep_in_vmm_ns)
		window_add_wait(sink->win, known, WAIT_SLEEP,
				sink->view.has_trip_ends ? sleep_place_names[PLACE_VMM] : "",
				absences->asleep_in_vmm_ns);
}

void thread_end_exit(struct sample_sink *sink, struct traced_thread *thread, unsigned kinds,
		     uint64_t duration_ns)
{
	struct split_result result;
	struct ended ended;

	split_end(&thread->split, thread->seen_ns, duration_ns, &result);
	ended = (struct ended){ kinds, result.outcome, duration_ns, &result.parts,
				chief_holder_of(thread, &result.parts) };
	if (!add_samples(sink, thread, &ended)) {
		window_count_losses(sink->win, 0, 1);
		thread_stop_following(sink, thread, thread->seen_ns - duration_ns);
	} else if (thread->split.flags & SPLIT_SWITCHED && switches_are_whole(&sink->switches)) {
		ended = (struct ended){ 1u << EVENT_WAKEUP, 0, result.wakeup_ns, &result.wakeup_parts,
					ended.holder };
		if (result.wakeup_ns)
			add_samples(sink, thread, &ended);
		add_waits(sink, thread, result.outcome);
	}
	thread_forget_split(thread);
}

void thread_end_trip(struct sample_sink *sink, struct traced_thread *thread, uint64_t duration_ns)
{
	struct parts parts;
	unsigned outcome = split_trip_end(&thread->split, duration_ns, &parts) ? SPLIT_STOPPED : 0;

	add_samples(sink, thread,
		    &(struct ended){ 1u << EVENT_USERSPACE, outcome, duration_ns, &parts,
				     chief_holder_of(thread, &parts) });
}

static struct open_exit exit_so_far(const struct sample_sink *sink, const struct traced_thread *thread,
				    uint64_t now_ns)
{
	const struct pairing *state = &thread->state;
	struct split split = thread->split;
	struct split_result result;

	if (sink->view.has_trip_ends && !(split.flags & SPLIT_SWITCHED) && state->userspace_ns &&
	    state->userspace_ns <= now_ns)
		split_guess_stop(&split, state, now_ns - state->userspace_ns);
	result = split_so_far(&split, state, now_ns);
	return (struct open_exit){
		reason_of(sink, thread, EVENT_VMEXIT, state->accessed, result.outcome),
		now_ns - state->exit_ns,
		switches_are_whole(&sink->switches) ? result.wakeup_ns : 0,
		result.parts.stopped_ns,
	};
}

static void follow_until(struct sample_sink *sink, struct traced_thread *thread, uint64_t until_ns)
{
	if (until_ns <= thread->followed_ns)
		return;
	window_follow(sink->win, thread_in_window(sink, thread), until_ns - thread->followed_ns);
	thread->followed_ns = until_ns;
}

void thread_reach(struct sample_sink *sink, struct traced_thread *thread, uint64_t now_ns)
{
	bool is_open = pairing_can_end(&thread->state, now_ns);
	struct open_exit open;

	if (!thread->followed_ns)
		return;
	if (is_open)
		open = exit_so_far(sink, thread, now_ns);
	/*
	 * If the source does not show threads ending, this one may be gone. Its time since its last event
	 * then counts only once another event comes, unless it is in a halt.
	 */
	if (!sink->view.has_thread_ends &&
	    !(is_open && open.reason.code != CODE_STOPPED && !reason_is_work(&open.reason))) {
		now_ns = is_open ? thread->state.exit_ns : MIN(thread->seen_ns, now_ns);
		open = thread->counted;
	}
	follow_until(sink, thread, now_ns);
	if (!is_open || thread->followed_ns <= thread->state.exit_ns)
		return;
	thread->counted = open;
	window_add_open_exit(sink->win, thread_in_window(sink, thread), &open);
}

void thread_stop_following(struct sample_sink *sink, struct traced_thread *thread, uint64_t exit_ns)
{
	if (!thread->followed_ns)
		return;
	if (exit_ns && exit_ns < thread->followed_ns)
		window_drop_exit(sink->win, thread_in_window(sink, thread), &thread->counted);
	else
		follow_until(sink, thread, exit_ns ?: thread->seen_ns);
	thread->followed_ns = 0;
}
