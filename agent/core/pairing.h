/*
 * pairing.h: turns the events of one thread into samples. Compiled for BPF and for user space.
 *
 * The state belongs to a thread, not a CPU: a vCPU can change CPU between exit and entry. Zeroing it
 * forgets all that is pending, as must happen after lost events and when a thread id is used again.
 */
#pragma once

#include "common/model/codes.h"

#define PAIRING_INLINE static inline __attribute__((always_inline))
#define PAIRING_ACCESS_KINDS 3

/*
 * `exit_ns` has this value if an access or a return to user space came while no exit was pending. The next
 * exit then takes the same rare branch as one that finds an exit pending, so the usual exit tests only once.
 */
#define PAIRING_STRAY (~0ull)
/* In `accessed`: the thread has had an entry. The bit is free, as a `vmexit` is no access. */
#define PAIRING_ENTERED (1u << EVENT_VMEXIT)
/* In `accessed`: the access came while no exit was pending. */
#define PAIRING_EARLY (1u << 30)
/* From pairing_entry: the entry ends no sample, and counts as an unpaired exit. */
#define PAIRING_UNPAIRED (1u << 31)
/* The one exit that can be traced after its access. No other ISA has a reason of this number. */
#define PAIRING_SVM_MSR_EXIT 0x7c

struct pairing {
	unsigned long long exit_ns, userspace_ns;	 /* 0 while none is pending */
	unsigned long long access[PAIRING_ACCESS_KINDS]; /* indexed by kind - EVENT_IOPORT */
	unsigned exit_code, userspace_code;
	unsigned accessed; /* a bit for each kind of event that has an access since the last entry */
	unsigned detail;   /* of the exit, for the caller: it fills what would be padding */
};

/* The codes of codes.h, from what the tracepoints give. */
#define PAIRING_MMIO_TYPE_WRITE 2
#define PAIRING_EINTR 4

PAIRING_INLINE unsigned long long pairing_mmio_code(unsigned long long address, int is_write)
{
	return address < CODE_OTHER / 2 ? CODE_ACCESS(address, is_write) : CODE_OTHER;
}

/* When KVM_RUN fails, the reason is left over from an earlier exit; it is 0 if the vCPU has never run. */
PAIRING_INLINE unsigned pairing_userspace_code(unsigned reason, int result)
{
	return result >= 0 ? reason : result == -PAIRING_EINTR && reason ? CODE_USERSPACE_INTR : 0;
}

/* Whether an exit waits for its entry. */
PAIRING_INLINE int pairing_is_pending(const struct pairing *state)
{
	return state->exit_ns && state->exit_ns != PAIRING_STRAY;
}

/*
 * Returns whether it replaced an exit that saw no entry, which counts as unpaired. That is how the fast path
 * of VMX looks on Linux 5.10.
 *
 * An access or a trip to user space that is pending belongs to an earlier exit, seen or not, and is dropped.
 * The exception is the fast path of SVM up to Linux 6.1, where kvm_msr precedes its own kvm_exit.
 */
PAIRING_INLINE int pairing_exit(struct pairing *state, unsigned long long now_ns, unsigned code)
{
	int unpaired = 0;

	if (__builtin_expect(state->exit_ns != 0, 0)) {
		unpaired = state->exit_ns != PAIRING_STRAY;
		if (!unpaired && code == PAIRING_SVM_MSR_EXIT)
			state->accessed &= PAIRING_ENTERED | PAIRING_EARLY | 1u << EVENT_MSR;
		else
			state->accessed &= PAIRING_ENTERED;
		state->userspace_ns = 0;
	}
	state->exit_ns = now_ns;
	state->exit_code = code;
	return unpaired;
}

/* The first access after an exit names it. One that came before the exit gives way to any later one. */
PAIRING_INLINE void pairing_access(struct pairing *state, enum event_kind kind, unsigned long long code)
{
	if (!pairing_is_pending(state)) {
		state->exit_ns = PAIRING_STRAY;
		state->accessed |= PAIRING_EARLY;
	} else if (kind == EVENT_MSR && state->accessed & PAIRING_EARLY) {
		state->accessed &= ~PAIRING_EARLY;
	} else if (state->accessed & 1u << kind) {
		return;
	}
	state->accessed |= 1u << kind;
	state->access[kind - EVENT_IOPORT] = code;
}

/* Whether an entry now would end a sample. PAIRING_STRAY is later than any time. */
PAIRING_INLINE int pairing_can_end(const struct pairing *state, unsigned long long now_ns)
{
	return state->exit_ns && now_ns >= state->exit_ns;
}

/*
 * At kvm_entry. Returns a bit for each kind of event that gains a sample of `*duration_ns`; their codes
 * stay in `exit_code` and `access`. If there is no exit to end, it returns PAIRING_UNPAIRED, or 0 for the
 * thread's first entry.
 */
PAIRING_INLINE unsigned pairing_entry(struct pairing *state, unsigned long long now_ns,
				      unsigned long long *duration_ns)
{
	unsigned kinds = state->accessed | 1u << EVENT_VMEXIT;

	if (__builtin_expect(!pairing_can_end(state, now_ns), 0))
		kinds = state->accessed & PAIRING_ENTERED || pairing_is_pending(state) ? PAIRING_UNPAIRED : 0;
	*duration_ns = now_ns - state->exit_ns;
	state->exit_ns = 0;
	state->accessed = PAIRING_ENTERED;
	return kinds;
}

PAIRING_INLINE void pairing_userspace_exit(struct pairing *state, unsigned long long now_ns, unsigned code)
{
	state->userspace_ns = now_ns;
	state->userspace_code = code;
	if (!state->exit_ns)
		state->exit_ns = PAIRING_STRAY;
}

/* At a kvm_fpu load and at kvm_entry. Returns whether that ends a sample, of `userspace_code`. */
PAIRING_INLINE int pairing_userspace_return(struct pairing *state, unsigned long long now_ns,
					    unsigned long long *duration_ns)
{
	int ended = state->userspace_ns && now_ns >= state->userspace_ns;

	*duration_ns = now_ns - state->userspace_ns;
	state->userspace_ns = 0;
	return ended;
}
