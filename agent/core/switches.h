/*
 * switches.h: follows the scheduler's events of a trace: who had each CPU, and why a thread was off its own.
 * The arithmetic is that of parts.h and holders.h, which the BPF engine runs in the kernel.
 */
#pragma once

#include "agent/core/event.h"
#include "agent/core/holders.h"
#include "common/base/keymap.h"

/* Further holders of one exit count as unknown. */
#define ABSENCES_MAX_HOLDERS 64

struct held {
	uint64_t time_ns;
	uint32_t pid;
	union holder_name name;
};

/*
 * What a thread waited for during its present exit. It reaches a window only with the exit's sample, so that
 * no wait spans a gap in the events. It starts zeroed.
 */
struct absences {
	VECTOR(struct held) holders;
	struct chief_holder chief;
	uint64_t asleep_in_kvm_ns, asleep_in_vmm_ns; /* neither idle nor stopped */
	/* The last absence, if that may yet turn out to have been a halt; else `returned_ns` is 0. */
	struct split while_away;
	uint64_t returned_ns;
};

void absences_clear(struct absences *absences);
void absences_free(struct absences *absences);

/* It starts zeroed. */
struct switches {
	const struct keymap *task_names; /* by the numbers in events; borrowed */
	VECTOR(struct cpu_holders *) cpus;
	bool has_switches, has_wakings, has_wakeups;
	uint64_t returns_seen, returns_missed;
};

void switches_release(struct switches *switches);

/*
 * Whether the events so far are enough to split exits. They are not without wake-ups, or if threads keep
 * coming back to a CPU unseen, as when only one process is recorded.
 */
static inline bool switches_are_whole(const struct switches *switches)
{
	return switches->has_switches && (switches->has_wakings || switches->has_wakeups) &&
	       switches->returns_missed * 20 <= switches->returns_seen;
}

/* The three steps of a TRACE_SWITCH. The second is only for a thread that comes in with `out_ns` set. */
void switches_note_leaving(struct switches *switches, const struct event *event);
void switches_return(struct switches *switches, const struct event *event, struct split *split,
		     const struct pairing *pairing, struct absences *absences);
void switches_note_coming(struct switches *switches, const struct event *event);

/* For a thread that has an event at `now_ns`, although it was last seen leaving its CPU. */
void switches_return_unseen(struct switches *switches, uint64_t now_ns, struct split *split,
			    const struct pairing *pairing, struct absences *absences);
/* For a TRACE_HALT_END: the thread's last sleep was a halt, whatever the reason of its exit. */
void absences_learn_of_halt(struct absences *absences, struct split *split, const struct pairing *pairing);
