/*
 * holders.h: who had a CPU while a vCPU waited for it. Compiled for BPF and for user space.
 *
 * Blaming the task that ran last would give a frequent sleeper the share of the hog beside it. So each CPU
 * has a ring of its latest holders, which is walked back over the wait.
 */
#pragma once

#include "agent/core/parts.h"

#define HOLDER_COUNT 128
#define HOLDER_NAME_BYTES 16

union holder_name {
	char text[HOLDER_NAME_BYTES]; /* the process's comm; what follows its first NUL may be anything */
	unsigned long long words[2];
};

/* The name is a copy, as holders die young. */
struct holder {
	unsigned long long since_ns;
	unsigned long long pid; /* of its process; 0 for an idle CPU, and before the first switch */
	union holder_name name;
};

/* It starts zeroed. Its clock need not be that of the exits: only its differences are used. */
struct holders {
	unsigned long long head; /* the latest is at this index, modulo HOLDER_COUNT */
	unsigned long long padding[3];
	struct holder ring[HOLDER_COUNT];
};

/* Returns the place for the task that gets the CPU. A vCPU's wait is apportioned before it is added. */
PAIRING_INLINE struct holder *holders_add(struct holders *holders)
{
	return &holders->ring[++holders->head % HOLDER_COUNT];
}

#define BLAME_SCALE_BITS 10

/* A walk back over one wait. It is over when `left_ns` is 0, after at most HOLDER_COUNT steps. */
struct blame {
	unsigned long long left_ns;
	unsigned long long from_ns, until_ns, scale, index;
};

/*
 * Shares out `amount_ns` among those who had the CPU in the `waited_ns` before `now_ns`. If the ring does not
 * reach that far back, its holders stand for the earlier ones too.
 */
PAIRING_INLINE void blame_begin(struct blame *blame, const struct holders *holders, unsigned long long now_ns,
				unsigned long long waited_ns, unsigned long long amount_ns)
{
	unsigned long long oldest_ns = holders->ring[(holders->head + 1) % HOLDER_COUNT].since_ns;
	unsigned long long covered_ns = now_ns > oldest_ns ? parts_least(waited_ns, now_ns - oldest_ns) : 0;

	blame->left_ns = amount_ns;
	blame->from_ns = now_ns - covered_ns;
	blame->until_ns = now_ns;
	blame->scale = covered_ns ? (amount_ns << BLAME_SCALE_BITS) / covered_ns : 0;
	blame->index = holders->head;
}

/* Returns the next holder, and sets `*share_ns`. The shares of a walk add up to its amount exactly. */
PAIRING_INLINE const struct holder *blame_next(struct blame *blame, const struct holders *holders,
					       unsigned long long *share_ns)
{
	const struct holder *holder = &holders->ring[blame->index-- % HOLDER_COUNT];
	unsigned long long since_ns = parts_least(holder->since_ns, blame->until_ns);

	*share_ns = blame->left_ns;
	if (since_ns > blame->from_ns)
		*share_ns = parts_least(*share_ns,
					(blame->until_ns - since_ns) * blame->scale >> BLAME_SCALE_BITS);
	blame->left_ns -= *share_ns;
	blame->until_ns = since_ns;
	return holder;
}

/* The holder with the most of one exit's waiting, by a majority vote. It starts zeroed. */
struct chief_holder {
	unsigned long long lead_ns;
	unsigned long long pid;
	union holder_name name;
};

/* The result is right whenever one process has more than half. An idle CPU has no vote. */
PAIRING_INLINE void chief_holder_vote(struct chief_holder *chief, const struct holder *holder,
				      unsigned long long share_ns)
{
	if (!holder->pid)
		return;
	if (holder->pid == chief->pid) {
		chief->lead_ns += share_ns;
	} else if (share_ns <= chief->lead_ns) {
		chief->lead_ns -= share_ns;
	} else {
		chief->lead_ns = share_ns - chief->lead_ns;
		chief->pid = holder->pid;
		chief->name = holder->name;
	}
}
