/* pairer.c: follows every thread through a stream of events, and puts its samples into a window. */
#include "agent/core/pairer.h"

#include <stdlib.h>

#include "agent/core/pairing.h"
#include "common/base/keymap.h"

#define RECENT_COUNT 16384
#define FIRST_PRUNE_AT 1024

struct thread {
	struct pairing state;
	struct thread_id id;
	enum isa isa;
	bool has_exited;
	bool lacks_exit; /* an entry has followed an entry, after an exit; only with a judge */
	uint64_t seen_ns;
	uint64_t entered_ns;		 /* of its last entry */
	struct window_thread *in_window; /* if `epoch` is the pairer's */
	uint64_t epoch;
};

struct pairer {
	struct slow_watch *slow;
	struct sample_judge *judge;
	uint64_t threshold_ns; /* the lower of those two's */
	struct arena slow_names;
	/* What a thread did before this time may be incomplete, so none of it may reach a sample. */
	uint64_t blind_until_ns;

	struct window *win;
	unsigned kinds;
	uint64_t generation, epoch; /* the epoch counts the windows and quanta that were fed, from 1 */

	struct keymap tids;
	VECTOR(struct thread) threads;
	size_t prune_at;
	uint32_t recent[RECENT_COUNT]; /* guesses at a thread's index, by the low bits of its id */
};

struct pairer *pairer_new(struct slow_watch *slow)
{
	struct pairer *pairer = xcalloc(1, sizeof(*pairer));

	pairer->slow = slow;
	pairer->prune_at = FIRST_PRUNE_AT;
	return pairer;
}

void pairer_free(struct pairer *pairer)
{
	if (!pairer)
		return;
	keymap_release(&pairer->tids);
	arena_release(&pairer->slow_names);
	free(pairer->threads.items);
	free(pairer);
}

void pairer_set_judge(struct pairer *pairer, struct sample_judge *judge)
{
	pairer->judge = judge;
}

static void forget_pending(struct pairer *pairer, struct thread *thread)
{
	if (pairing_is_pending(&thread->state))
		window_count_losses(pairer->win, 0, 1);
	thread->state = (struct pairing){ 0 };
}

static void end_thread(struct pairer *pairer, struct thread *thread)
{
	forget_pending(pairer, thread);
	*thread = (struct thread){ .id = { thread->id.tid, 0, VCPU_NONE } };
}

/* Drops the threads that hold nothing, so that the table does not grow as VMs come and go. */
static void prune_threads(struct pairer *pairer)
{
	size_t kept = 0;

	keymap_reset(&pairer->tids);
	for (size_t i = 0; i < pairer->threads.count; i++) {
		struct thread *thread = &pairer->threads.items[i];
		const struct pairing *state = &thread->state;

		if (thread->seen_ns < pairer->blind_until_ns)
			forget_pending(pairer, thread);
		if (pairing_is_pending(state) || state->userspace_ns || state->accessed & ~PAIRING_ENTERED ||
		    thread->epoch == pairer->epoch) {
			keymap_add(&pairer->tids, &thread->id.tid, sizeof(thread->id.tid));
			pairer->threads.items[kept++] = *thread;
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
		*VECTOR_PUSH(&pairer->threads) = (struct thread){ .id = { tid, 0, VCPU_NONE } };
	return index;
}

static struct thread *find_thread(struct pairer *pairer, const struct event *event)
{
	uint32_t *recent = &pairer->recent[event->tid % RECENT_COUNT];
	struct thread *thread;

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
	return thread;
}

static inline void learn_vcpu(struct pairer *pairer, struct thread *thread, const struct event *event)
{
	if (event->vcpu == thread->id.vcpu || event->vcpu == VCPU_NONE)
		return;
	if (thread->id.vcpu != VCPU_NONE) {
		end_thread(pairer, thread);
		thread->id.pid = event->pid;
		thread->seen_ns = event->time_ns;
	}
	thread->id.vcpu = event->vcpu;
	if (thread->epoch == pairer->epoch)
		window_learn_vcpu(pairer->win, thread->in_window, &thread->id);
}

static struct window_thread *in_window(struct pairer *pairer, struct thread *thread)
{
	if (thread->epoch != pairer->epoch) {
		thread->id.seen_ns = thread->seen_ns;
		thread->in_window = window_add_thread(pairer->win, &thread->id);
		thread->epoch = pairer->epoch;
	}
	return thread->in_window;
}

static uint64_t sample_key(const struct thread *thread, enum event_kind kind)
{
	if (kind == EVENT_VMEXIT)
		return reason_key(&(struct reason){ .code = thread->state.exit_code, .isa = thread->isa });
	return kind == EVENT_USERSPACE ? thread->state.userspace_code
				       : thread->state.access[kind - EVENT_IOPORT];
}

/* Shows a sample to the judge and then to the watch. Returns whether it is to be taken. */
static __attribute__((noinline)) bool review_long_sample(struct pairer *pairer, struct thread *thread,
							 unsigned kinds, uint64_t duration_ns)
{
	const struct window_thread *known = in_window(pairer, thread);
	struct slow_exit slow = { thread->seen_ns - duration_ns, duration_ns, &known->vm, thread->id.tid,
				  known->vcpu };
	struct sample_judge *judge = pairer->judge;
	bool is_taken;

	for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		if (kinds & 1u << kind)
			*(event_is_access(kind) ? &slow.accesses[slow.access_count++] : &slow.reason) =
				window_reason(pairer->win, kind, sample_key(thread, kind),
					      &pairer->slow_names);
	}
	is_taken = !judge || duration_ns <= judge->threshold_ns || judge->accepts(judge, &slow);
	if (!is_taken)
		window_count_losses(pairer->win, 0, !!(kinds & 1u << EVENT_VMEXIT));
	else if (pairer->slow && duration_ns > pairer->slow->threshold_ns)
		pairer->slow->found(pairer->slow, &slow);
	arena_reset(&pairer->slow_names);
	return is_taken;
}

/* `kinds` has a bit for each kind of event that gains this sample. */
static inline void add_sample(struct pairer *pairer, struct thread *thread, unsigned kinds,
			      uint64_t duration_ns)
{
	unsigned wanted = kinds & pairer->kinds;

	if (!wanted)
		return;
	if (duration_ns > pairer->threshold_ns && !review_long_sample(pairer, thread, kinds, duration_ns))
		return;
	for (; wanted; wanted &= wanted - 1) {
		enum event_kind kind = __builtin_ctz(wanted);

		window_add(pairer->win, in_window(pairer, thread), kind, sample_key(thread, kind),
			   CLASS_UNSTATED, duration_ns);
	}
}

static void return_from_userspace(struct pairer *pairer, struct thread *thread, uint64_t now_ns)
{
	unsigned long long duration_ns;

	if (pairing_userspace_return(&thread->state, now_ns, &duration_ns))
		add_sample(pairer, thread, 1u << EVENT_USERSPACE, duration_ns);
}

/* `had_exit` is true if the clocks of two CPUs differ so much that the entry seems to precede its exit. */
static __attribute__((noinline)) void count_unpaired_entry(struct pairer *pairer, struct thread *thread,
							   bool had_exit)
{
	/* Trips to user space are measured without kvm_exit. */
	if (pairer->kinds == 1u << EVENT_USERSPACE)
		return;
	window_count_losses(pairer->win, 0, 1);
	if (!pairer->judge || had_exit || thread->seen_ns < thread->entered_ns)
		return;
	pairer->judge->exit_is_missing(pairer->judge, thread->entered_ns, thread->seen_ns);
	thread->lacks_exit = thread->has_exited;
}

static void follow(struct pairer *pairer, const struct event *event)
{
	struct thread *thread = find_thread(pairer, event);
	unsigned long long duration_ns;
	unsigned kinds;
	bool had_exit;

	switch (event->type) {
	case TRACE_EXIT:
		learn_vcpu(pairer, thread, event);
		thread->isa = event->isa;
		thread->has_exited = true;
		if (thread->lacks_exit)
			pairer->judge->exits_are_missing = true;
		if (pairing_exit(&thread->state, event->time_ns, event->code))
			window_count_losses(pairer->win, 0, 1);
		break;
	case TRACE_ENTRY:
		learn_vcpu(pairer, thread, event);
		return_from_userspace(pairer, thread, event->time_ns);
		had_exit = pairing_is_pending(&thread->state);
		kinds = pairing_entry(&thread->state, event->time_ns, &duration_ns);
		if (kinds != PAIRING_UNPAIRED)
			add_sample(pairer, thread, kinds, duration_ns);
		else
			count_unpaired_entry(pairer, thread, had_exit);
		thread->entered_ns = event->time_ns;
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
		return_from_userspace(pairer, thread, event->time_ns);
		break;
	}
}

static void use_window(struct pairer *pairer, struct window *win)
{
	if (pairer->win == win && pairer->generation == window_generation(win))
		return;
	pairer->win = win;
	pairer->generation = window_generation(win);
	pairer->kinds = window_events(win);
	pairer->epoch++;
}

void pairer_feed(struct pairer *pairer, struct window *win, const struct event *events, size_t count)
{
	use_window(pairer, win);
	pairer->threshold_ns = MIN(pairer->slow ? pairer->slow->threshold_ns : UINT64_MAX,
				   pairer->judge ? pairer->judge->threshold_ns : UINT64_MAX);
	for (const struct event *event = events; event < events + count; event++) {
		if (event->type < TRACE_THREAD_END) {
			follow(pairer, event);
		} else if (event->type == TRACE_LOST) {
			pairer->blind_until_ns = MAX(pairer->blind_until_ns, event->lost_until_ns);
			window_count_losses(win, event->lost_count, 0);
		} else if (event->type == TRACE_THREAD_END) {
			uint32_t index = keymap_find(&pairer->tids, &event->tid, sizeof(event->tid));

			if (index != KEYMAP_NONE)
				end_thread(pairer, &pairer->threads.items[index]);
		}
	}
}

void pairer_finish(struct pairer *pairer, struct window *win)
{
	use_window(pairer, win);
	for (size_t i = 0; i < pairer->threads.count; i++)
		forget_pending(pairer, &pairer->threads.items[i]);
}
