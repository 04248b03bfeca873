/* shed.c: chooses the VMs and cells that a summary which is too large must do without. */
#include "agent/send/shed.h"

#include <stdlib.h>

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

/* Marks the cells that each VM is allowed, `vmexit` ones first, and counts the samples of the others as lost.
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
	else if (summary->cell_count)
		halve_largest(summary, fates);
	else
		return false;
	for (size_t i = 0; i < summary->vm_count; i++)
		stays[i] = fates[i].stays;
	*summary = summary_subset(summary, stays, choose_cells(summary, fates, arena), arena);
	return true;
}
