/*
 * quota.bpf.h: for how much of a wait a cgroup's CPU quota held the thread back.
 *
 * Each cgroup has a queue on each CPU, which sums the time for which it was throttled, by its own quota or by
 * a parent's. The sum rises when a throttle ends, and so before the thread can run again.
 */
#pragma once

#include "agent/engines/bpf/slots.bpf.h"

#define QUOTA_MAX_DEPTH 8
/* A shorter wait is not worth the walk up the cgroups. */
#define QUOTA_GUESS_FROM_NS 500000

/* When the thread leaves its CPU, and again when it is woken: a throttle during its sleep did it no harm. */
static __always_inline void quota_start_watching(struct slot *slot, __u64 task)
{
	if (!SETTING(queue.throttled_ns))
		return;
	__u64 queue = FIELD(u64, task, task.queue);

	slot->queue_throttled_ns = FIELD(u64, queue, queue.throttled_ns);
	slot->queue = queue;
}

static __always_inline void quota_switch_out(struct slot *slot, __u64 task)
{
	quota_start_watching(slot, task);
	if (SETTING(task.throttled))
		slot->was_throttled = FIELD(u8, task, task.throttled);
}

/*
 * For a thread that was woken onto the queue of another CPU, whose earlier sum is unknown. A throttle ends
 * when the quota is refilled, so if that happened during the wait, the time before it was the quota's.
 */
__noinline __u64 quota_until_refill(__u64 queue, __u64 runnable_from_ns, __u64 now_ns)
{
	const struct queue_offsets *at = &control.settings.queue;
	__u64 group = read_by_helper(queue + at->group);

	for (int depth = 0; group && depth < QUOTA_MAX_DEPTH; depth++) {
		if ((__u32)read_by_helper(group + at->throttles)) {
			__u64 refill_ns =
				read_by_helper(group + at->period_end) - read_by_helper(group + at->period);

			if (refill_ns > runnable_from_ns && refill_ns <= now_ns)
				return refill_ns - runnable_from_ns;
		}
		group = read_by_helper(group + at->parent);
	}
	return 0;
}

/* As the thread gets a CPU: the argument for split_switch_in. */
static __always_inline __u64 quota_throttled_ns(struct slot *slot, __u64 task, __u64 now_ns)
{
	if (!SETTING(queue.throttled_ns) || (SETTING(task.throttled) && !slot->was_throttled))
		return 0;
	__u64 watched = slot->queue, queue = FIELD(u64, task, task.queue);
	__u64 sum_ns = FIELD(u64, queue, queue.throttled_ns), waking_ns = slot->split.waking_ns;

	/* Through memory the pointer becomes a number, which may be compared and passed on. */
	*(volatile __u64 *)&slot->queue = queue;
	queue = *(volatile __u64 *)&slot->queue;
	if (LIKELY(queue == watched))
		return sum_ns - slot->queue_throttled_ns;
	/* The scheduler moves no runnable thread while it is throttled, so that was on its former queue. */
	if (slot->split.sleep == SLEEP_NONE) {
		sum_ns = read_kernel_word(watched + SETTING(queue.throttled_ns));
		return sum_ns > slot->queue_throttled_ns ? sum_ns - slot->queue_throttled_ns : 0;
	}
	if (!sum_ns || !waking_ns || now_ns - waking_ns < QUOTA_GUESS_FROM_NS || !SETTING(queue.period_end))
		return 0;
	return quota_until_refill(queue, waking_ns, now_ns);
}
