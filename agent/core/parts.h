/*
 * parts.h: splits the time of one thread's exit by what the thread was doing. Compiled for BPF and for user
 * space, so that the kernel and a recording give the same answer.
 *
 * A vCPU leaves its CPU only between an exit and the next entry. So switches and trips to the VMM keep the
 * books, and an ordinary exit costs one test of `flags`. Time in the kernel is what the other parts leave.
 *
 * The calls for one thread, beside those of pairing.h:
 *
 *	kvm_exit	split_forget, if `pairing.exit_ns` is not 0
 *	sched_switch	split_switch_out for the task that leaves, split_switch_in for the one that comes
 *	sched_waking	split_waking
 *	end of a trip	split_trip_end, if pairing_userspace_return ends a sample
 *	kvm_entry	split_end, if pairing_entry ends a sample and there are `flags`; then split_forget
 */
#pragma once

#include "agent/core/pairing.h"

/* A sleep that may be a stop is one from this length on. A VMM's own locks are seldom held for so long. */
#define STOP_FROM_NS 100000000ull

/* Sums of these merge by adding. The rest of a sample's time is the kernel's. */
struct parts {
	unsigned long long vmm_ns, waiting_ns, throttled_ns, asleep_ns;
	unsigned long long stopped_ns; /* the share of `asleep_ns` for which the VM was stopped */
};

/* What is known of a thread as it leaves its CPU. Without OFF_BLOCKED it stays runnable. */
#define OFF_BLOCKED (1u << 0)
#define OFF_DEEP (1u << 1)    /* its sleep is uninterruptible, which that of a halt never is */
#define OFF_STOPPED (1u << 2) /* by a signal or a frozen cgroup */
#define OFF_TRACED (1u << 3)  /* by a debugger, or by strace for a moment */
#define OFF_IN_KVM (1u << 4)  /* inside KVM_RUN, even if no event has ended its trip to the VMM */
#define OFF_HALTED (1u << 5)  /* the exit's reason is a halt, or KVM blocks the vCPU as for one */
#define OFF_PAGE (1u << 6)    /* the vCPU has a page on its way in */

enum sleep_kind {
	SLEEP_NONE,  /* the thread was runnable throughout */
	SLEEP_PLAIN, /* the guest was held up; its stack tells by what */
	SLEEP_IDLE,
	SLEEP_PAGE, /* a halt that waits for a page */
	SLEEP_STOP,
	SLEEP_STOP_IF_LONG, /* becomes SLEEP_STOP or SLEEP_PLAIN when it ends */
};

#define SPLIT_SWITCHED (1u << 0)  /* the thread left its CPU during the exit */
#define SPLIT_TRIP (1u << 1)	  /* it did so during the present trip to the VMM */
#define SPLIT_HALTED (1u << 2)	  /* it slept idle: it is of class `idle`, whatever its reason */
#define SPLIT_PAGE_WAIT (1u << 3) /* it waited for a page: it is of class `memory`, even if it is a halt */
#define SPLIT_STOPPED (1u << 4)	  /* it counts under CODE_STOPPED */
#define SPLIT_TRIP_STOPPED (1u << 5)
#define SPLIT_VMM (1u << 6) /* the exit has time in the VMM */

/* It starts zeroed. */
struct split {
	unsigned flags;
	unsigned sleep;		      /* enum sleep_kind, while `out_ns` is set */
	unsigned long long out_ns;    /* when it left its CPU; 0 while it has one */
	unsigned long long waking_ns; /* 0 if nobody has woken it since it last got a CPU */
	unsigned long long woken_ns;  /* when its last idle sleep ended */
	struct parts exit, trip;
	struct parts before_wakeup; /* `exit` as of `woken_ns` */
};

/* One stay off the CPU. The sleep comes first. */
struct absence {
	unsigned long long asleep_ns, throttled_ns, waiting_ns;
	enum sleep_kind sleep;
};

/* What an exit turned out to be. */
struct split_result {
	struct parts parts;
	/* A halt that slept gives a `wakeup` sample of this length, with these parts. Otherwise it is 0. */
	unsigned long long wakeup_ns;
	struct parts wakeup_parts;
	unsigned outcome; /* 0, or one of SPLIT_STOPPED, SPLIT_PAGE_WAIT and SPLIT_HALTED */
};

PAIRING_INLINE unsigned long long parts_least(unsigned long long a, unsigned long long b)
{
	return a < b ? a : b;
}

PAIRING_INLINE unsigned long long parts_off_cpu_ns(const struct parts *parts)
{
	return parts->waiting_ns + parts->throttled_ns + parts->asleep_ns;
}

PAIRING_INLINE void parts_add(struct parts *sum, const struct parts *more)
{
	sum->vmm_ns += more->vmm_ns;
	sum->waiting_ns += more->waiting_ns;
	sum->throttled_ns += more->throttled_ns;
	sum->asleep_ns += more->asleep_ns;
	sum->stopped_ns += more->stopped_ns;
}

/* Cuts the parts down to `total_ns`. They exceed it only if an event was missed or clocks disagree. */
PAIRING_INLINE void parts_fit(struct parts *parts, unsigned long long total_ns)
{
	if (__builtin_expect(parts->vmm_ns + parts_off_cpu_ns(parts) <= total_ns, 1))
		return;
	total_ns -= parts->asleep_ns = parts_least(parts->asleep_ns, total_ns);
	total_ns -= parts->throttled_ns = parts_least(parts->throttled_ns, total_ns);
	total_ns -= parts->waiting_ns = parts_least(parts->waiting_ns, total_ns);
	parts->vmm_ns = total_ns;
	parts->stopped_ns = parts_least(parts->stopped_ns, parts->asleep_ns);
}

PAIRING_INLINE void split_forget(struct split *split)
{
	if (split->flags & SPLIT_TRIP)
		split->trip = (struct parts){ 0 };
	split->exit = (struct parts){ 0 };
	split->flags = 0;
	split->out_ns = 0;
}

/* Whether a switch now would fall into a sample. A trip has no exit around it where only trips are seen. */
PAIRING_INLINE int split_is_wanted(const struct pairing *pairing)
{
	return pairing_is_pending(pairing) || pairing->userspace_ns;
}

/*
 * Every VMM pauses a vCPU in the same way: a signal ends KVM_RUN, and the thread goes to sleep. It does
 * that for other errands too, which are short.
 */
PAIRING_INLINE enum sleep_kind sleep_kind_of(const struct pairing *pairing, unsigned off)
{
	if (!(off & OFF_BLOCKED))
		return SLEEP_NONE;
	if (off & OFF_STOPPED)
		return SLEEP_STOP;
	if (off & OFF_TRACED ||
	    (pairing->userspace_ns && pairing->userspace_code == CODE_USERSPACE_INTR && !(off & OFF_IN_KVM)))
		return SLEEP_STOP_IF_LONG;
	if (off & OFF_DEEP || !(off & OFF_HALTED))
		return SLEEP_PLAIN;
	return off & OFF_PAGE ? SLEEP_PAGE : SLEEP_IDLE;
}

/* Only if split_is_wanted. `off` is a set of the OFF_ bits. */
PAIRING_INLINE void split_switch_out(struct split *split, const struct pairing *pairing,
				     unsigned long long now_ns, unsigned off)
{
	split->flags |= SPLIT_SWITCHED;
	split->sleep = sleep_kind_of(pairing, off);
	split->out_ns = now_ns;
}

/* It can precede the switch that it ends. sched_wakeup would be too late, as that follows the IPI. */
PAIRING_INLINE void split_waking(struct split *split, unsigned long long now_ns)
{
	split->waking_ns = now_ns;
}

/* For a source that can tell that the VMM has paused the VM. It comes before split_switch_in. */
PAIRING_INLINE void split_learn_of_pause(struct split *split)
{
	if (split->sleep != SLEEP_NONE)
		split->sleep = SLEEP_STOP;
}

PAIRING_INLINE void parts_add_absence(struct parts *parts, const struct absence *absence)
{
	parts->waiting_ns += absence->waiting_ns;
	parts->throttled_ns += absence->throttled_ns;
	parts->asleep_ns += absence->asleep_ns;
	if (absence->sleep == SLEEP_STOP)
		parts->stopped_ns += absence->asleep_ns;
}

/*
 * Only if `out_ns` is set. `throttled_ns` is the most that a quota can have held the thread back since it
 * became runnable, or 0. Fills in `absence`, whose waiting is for holders.h to apportion.
 */
PAIRING_INLINE void split_switch_in(struct split *split, const struct pairing *pairing,
				    unsigned long long now_ns, unsigned long long throttled_ns,
				    struct absence *absence)
{
	unsigned long long off_ns = now_ns > split->out_ns ? now_ns - split->out_ns : 0;
	unsigned long long runnable_ns = off_ns, waking_ns = split->waking_ns;

	absence->sleep = split->sleep;
	if (absence->sleep != SLEEP_NONE)
		runnable_ns = waking_ns && now_ns > waking_ns ? parts_least(off_ns, now_ns - waking_ns) : 0;
	absence->asleep_ns = off_ns - runnable_ns;
	absence->throttled_ns = parts_least(throttled_ns, runnable_ns);
	absence->waiting_ns = runnable_ns - absence->throttled_ns;
	if (absence->sleep == SLEEP_STOP_IF_LONG)
		absence->sleep = absence->asleep_ns >= STOP_FROM_NS ? SLEEP_STOP : SLEEP_PLAIN;

	if (absence->sleep == SLEEP_IDLE) {
		split->flags |= SPLIT_HALTED;
		split->woken_ns = now_ns - runnable_ns;
		split->before_wakeup = split->exit;
		split->before_wakeup.asleep_ns += absence->asleep_ns;
	} else if (absence->sleep == SLEEP_PAGE) {
		split->flags |= SPLIT_PAGE_WAIT;
	} else if (absence->sleep == SLEEP_STOP) {
		split->flags |= SPLIT_STOPPED | (pairing->userspace_ns ? SPLIT_TRIP_STOPPED : 0);
	}
	parts_add_absence(&split->exit, absence);
	if (pairing->userspace_ns) {
		split->flags |= SPLIT_TRIP;
		parts_add_absence(&split->trip, absence);
	}
	split->out_ns = split->waking_ns = 0;
}

/*
 * For a source without switches, before a trip ends on x86: a long one after a signal is taken for a stop. On
 * arm64 a trip lasts until the next entry, and so may hold a halt.
 */
PAIRING_INLINE void split_guess_stop(struct split *split, const struct pairing *pairing,
				     unsigned long long trip_ns)
{
	if (pairing->userspace_code != CODE_USERSPACE_INTR || trip_ns < STOP_FROM_NS)
		return;
	split->flags |= SPLIT_STOPPED | SPLIT_TRIP | SPLIT_TRIP_STOPPED;
	split->trip.asleep_ns = split->trip.stopped_ns = trip_ns;
	parts_add(&split->exit, &split->trip);
}

/* The usual end of a trip, for a split without SPLIT_TRIP: all of it was on a CPU. */
PAIRING_INLINE void split_trip_end_plainly(struct split *split, unsigned long long duration_ns)
{
	split->flags |= SPLIT_VMM;
	split->exit.vmm_ns += duration_ns;
}

/* Gives the parts of the `userspace` sample. Returns whether that counts under CODE_STOPPED. */
PAIRING_INLINE int split_trip_end(struct split *split, unsigned long long duration_ns, struct parts *parts)
{
	int stopped = !!(split->flags & SPLIT_TRIP_STOPPED);

	*parts = split->trip;
	parts_fit(parts, duration_ns);
	parts->vmm_ns = duration_ns - parts_off_cpu_ns(parts);
	split_trip_end_plainly(split, parts->vmm_ns);
	split->trip = (struct parts){ 0 };
	split->flags &= ~(SPLIT_TRIP | SPLIT_TRIP_STOPPED);
	return stopped;
}

/* For the exit that ends at `now_ns`. The parts hold for its `ioport`, `mmio` and `msr` samples too. */
PAIRING_INLINE void split_end(const struct split *split, unsigned long long now_ns,
			      unsigned long long duration_ns, struct split_result *result)
{
	const struct parts *before = &split->before_wakeup;
	unsigned flags = split->flags;

	result->parts = split->exit;
	parts_fit(&result->parts, duration_ns);
	result->outcome = flags & SPLIT_STOPPED	    ? SPLIT_STOPPED
			  : flags & SPLIT_PAGE_WAIT ? SPLIT_PAGE_WAIT
						    : flags & SPLIT_HALTED;
	result->wakeup_ns = 0;
	if (result->outcome != SPLIT_HALTED || now_ns <= split->woken_ns)
		return;
	result->wakeup_ns = parts_least(now_ns - split->woken_ns, duration_ns);
	result->wakeup_parts = (struct parts){
		.vmm_ns = split->exit.vmm_ns - before->vmm_ns,
		.waiting_ns = split->exit.waiting_ns - before->waiting_ns,
		.throttled_ns = split->exit.throttled_ns - before->throttled_ns,
		.asleep_ns = split->exit.asleep_ns - before->asleep_ns,
	};
	parts_fit(&result->wakeup_parts, result->wakeup_ns);
}

#ifndef __bpf__
/* What an open exit has come to by `now_ns`, as if it ended then. Only if pairing_can_end. */
static inline struct split_result split_so_far(const struct split *open, const struct pairing *pairing,
					       unsigned long long now_ns)
{
	struct split_result result = { 0 };
	struct split split = *open;
	struct absence absence;
	struct parts trip;

	if (split.out_ns) {
		/* A wake-up that old nearly always ended an earlier attempt to sleep, and not this one. */
		if (split.waking_ns < split.out_ns)
			split.waking_ns = 0;
		split_switch_in(&split, pairing, now_ns, 0, &absence);
	}
	if (pairing->userspace_ns && now_ns >= pairing->userspace_ns)
		split_trip_end(&split, now_ns - pairing->userspace_ns, &trip);
	split_end(&split, now_ns, now_ns - pairing->exit_ns, &result);
	return result;
}
#endif
