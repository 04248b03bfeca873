/* slowest.c: chooses the slow samples that a summary keeps. */
#include "agent/core/slowest.h"

#include <stdio.h>

static struct kept_slow *faster(struct kept_slow *a, struct kept_slow *b)
{
	return a && a->slow.duration_ns <= b->slow.duration_ns ? a : b;
}

/* Returns the place for a sample, or NULL if it is too fast for one. */
static struct kept_slow *find_place(struct slowest *slowest, uint32_t vm_index, uint64_t duration_ns)
{
	struct kept_slow *fastest = NULL, *fastest_of_vm = NULL;
	unsigned count_of_vm = 0;

	for (struct kept_slow *kept = slowest->items; kept < slowest->items + slowest->count; kept++) {
		fastest = faster(fastest, kept);
		if (kept->thread->vm_index == vm_index) {
			fastest_of_vm = faster(fastest_of_vm, kept);
			count_of_vm++;
		}
	}
	if (count_of_vm == SLOWEST_PER_VM)
		fastest = fastest_of_vm;
	else if (slowest->count < SLOWEST_PER_HOST)
		return &slowest->items[slowest->count++];
	return fastest && duration_ns > fastest->slow.duration_ns ? fastest : NULL;
}

void slowest_offer(struct slowest *slowest, const struct window_thread *thread,
		   const struct window_slow *slow)
{
	struct kept_slow *kept;

	if (slow->duration_ns < WINDOW_SLOW_FROM_NS || slow->reason.code == CODE_STOPPED ||
	    reason_is_idle(&slow->reason))
		return;
	kept = find_place(slowest, thread->vm_index, slow->duration_ns);
	if (!kept)
		return;
	kept->thread = thread;
	kept->slow = *slow;
	kept->parts = slow->parts ? *slow->parts : (struct parts){ 0 };
	snprintf(kept->holder, sizeof(kept->holder), "%s", slow->holder.name ?: "");
	snprintf(kept->stack, sizeof(kept->stack), "%s", slow->stack ?: "");
	kept->slow.parts = &kept->parts;
	kept->slow.holder.name = kept->holder;
	kept->slow.stack = kept->stack;
}
