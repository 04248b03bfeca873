/* shed.c: chooses the VMs, cells and waits that a summary which is too large must do without. */
#include "agent/send/shed.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/subset.h"

/* What becomes of a VM. */
struct fate {
	const struct vm *vm;
	bool stays;
	size_t cells_allowed;
};

static int by_presence(const void *left, const void *right)
{
	const struct vm *a = (*(struct fate *const *)left)->vm, *b = (*(struct fate *const *)right)->vm;

	return COMPARE(measures_get(&b->measures, MEASURE_PRESENT_NS),
		       measures_get(&a->measures, MEASURE_PRESENT_NS))
		       ?: COMPARE(a, b);
}

static void thin_crowd(const struct summary *summary, struct fate *fates, struct arena *arena)
{
	struct fate **order = ARENA_NEW(arena, struct fate *, summary->vm_count);

	for (size_t i = 0; i < summary->vm_count; i++)
		order[i] = &fates[i];
	qsort(order, summary->vm_count, sizeof(struct fate *), by_presence);
	for (size_t i = summary->vm_count / 2; i < summary->vm_count; i++)
		*order[i] = (struct fate){ .stays = false };
}

static void halve_largest(const struct summary *summary, struct fate *fates)
{
	size_t most = 0;

	for (size_t i = 0; i < summary->vm_count; i++)
		most = MAX(most, fates[i].cells_allowed);
	for (size_t i = 0; i < summary->vm_count; i++)
		fates[i].cells_allowed = most / 2;
}

/*
 * Marks the cells that each VM is allowed, `vmexit` ones first, and counts the samples of the others as lost.
 */
static bool *choose_cells(struct summary *summary, struct fate *fates, struct arena *arena)
{
	bool *keep = ARENA_NEW(arena, bool, summary->cell_count);

	for (enum event_kind event = EVENT_VMEXIT; event < EVENT_KIND_COUNT; event++) {
		for (size_t i = 0; i < summary->cell_count; i++) {
			const struct cell *cell = &summary->cells[i];
			struct fate *fate = &fates[cell->vm];

			if (summary->reasons[cell->reason].event != event)
				continue;
			keep[i] = fate->cells_allowed;
			if (keep[i])
				fate->cells_allowed--;
			else
				summary->lost_events += cell->moments.count;
		}
	}
	return keep;
}

/* Halves the most waits that a VM has. Its first stay, which are its largest, and the rest become one. */
static void halve_waits(struct summary *summary, struct arena *arena)
{
	struct wait *waits = ARENA_NEW(arena, struct wait, summary->wait_count);
	size_t *counts = ARENA_NEW(arena, size_t, summary->vm_count);
	u128 *rests_ns = ARENA_NEW(arena, u128, summary->vm_count);
	size_t allowed = 0, kept = 0;

	for (size_t i = 0; i < summary->wait_count; i++) {
		size_t count = ++counts[summary->waits[i].vm];

		allowed = MAX(allowed, count / 2);
	}
	memset(counts, 0, summary->vm_count * sizeof(*counts));
	for (const struct wait *wait = summary->waits; allowed && wait < summary->waits + summary->wait_count;
	     wait++) {
		if (wait->kind != WAIT_OTHER && ++counts[wait->vm] < allowed)
			waits[kept++] = *wait;
		else if (wait->kind != WAIT_DEVICE)
			rests_ns[wait->vm] += wait->time_ns;
	}
	for (size_t i = 0; i < summary->vm_count; i++) {
		if (rests_ns[i])
			waits[kept++] = (struct wait){ rests_ns[i], "", i, WAIT_OTHER };
	}
	summary->waits = waits;
	summary->wait_count = kept;
}

/* Waits and slow exits go before samples do, if they outnumber the cells. Returns whether any went. */
static bool shed_causes(struct summary *summary, struct arena *arena)
{
	if (summary->wait_count > summary->cell_count)
		halve_waits(summary, arena);
	else if (summary->slow_sample_count > summary->cell_count)
		summary->slow_sample_count /= 2;
	else
		return false;
	return true;
}

bool summary_shed(struct summary *summary, struct arena *arena)
{
	struct fate *fates = ARENA_NEW(arena, struct fate, summary->vm_count);
	bool *stays = ARENA_NEW(arena, bool, summary->vm_count);

	for (size_t i = 0; i < summary->vm_count; i++)
		fates[i] = (struct fate){ &summary->vms[i], .stays = true };
	for (size_t i = 0; i < summary->cell_count; i++)
		fates[summary->cells[i].vm].cells_allowed++;
	if (summary->vm_count > SHED_CROWD_VMS)
		thin_crowd(summary, fates, arena);
	else if (shed_causes(summary, arena))
		return true;
	else if (summary->cell_count)
		halve_largest(summary, fates);
	else
		return false;
	for (size_t i = 0; i < summary->vm_count; i++)
		stays[i] = fates[i].stays;
	*summary = summary_subset(summary, stays, choose_cells(summary, fates, arena), arena);
	return true;
}
