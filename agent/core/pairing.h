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

struct pairing {
	unsigned long long exit_ns, userspace_ns;	 /* 0 while none is pending */
	unsigned long long access[PAIRING_ACCESS_KINDS]; /* indexed by kind - EVENT_IOPORT */
	unsigned exit_code, userspace_code;
	unsigned accessed; /* a bit for each kind of event that has an access since the last entry */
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

/* Returns whether it replaced an exit that saw no entry, which counts as unpaired. */
PAIRING_INLINE int pairing_exit(struct pairing *state, unsigned long long now_ns, unsigned code)
{
	int unpaired = state->exit_ns != 0;

	state->exit_ns = now_ns;
	state->exit_code = code;
	return unpaired;
}

/* The first access names the exit. It may precede its own kvm_exit, as on the fast path of SVM. */
PAIRING_INLINE void pairing_access(struct pairing *state, enum event_kind kind, unsigned long long code)
{
	if (!(state->accessed & 1u << kind)) {
		state->accessed |= 1u << kind;
		state->access[kind - EVENT_IOPORT] = code;
	}
}

/*
 * At kvm_entry. Returns a bit for each kind of event that gains a sample of `*duration_ns`; their codes
 * stay in `exit_code` and `access`.
 */
PAIRING_INLINE unsigned pairing_entry(struct pairing *state, unsigned long long now_ns,
				      unsigned long long *duration_ns)
{
	unsigned kinds =
		state->exit_ns && now_ns >= state->exit_ns ? state->accessed | 1u << EVENT_VMEXIT : 0;

	*duration_ns = now_ns - state->exit_ns;
	state->exit_ns = 0;
	state->accessed = 0;
	return kinds;
}

PAIRING_INLINE void pairing_userspace_exit(struct pairing *state, unsigned long long now_ns, unsigned code)
{
	state->userspace_ns = now_ns;
	state->userspace_code = code;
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
