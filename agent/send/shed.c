/* shed.c: see shed.h. */
#include "agent/send/shed.h"

#include <stdlib.h>

/* What becomes of a VM. */
struct fate {
	const struct vm *vm;
	bool stays;
	uint32_t new_index;
	size_t cells_allowed;
};

static int by_presence(const void *left, const void *right)
{
	const struct vm *a = (*(struct fate *const *)left)->vm, *b = (*(struct fate *const *)right)->vm;

	return COMPARE(b->present_ns, a->present_ns) ?: COMPARE(a, b);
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

static void keep_vms(struct summary *summary, struct fate *fates, struct arena *arena)
{
	struct vm *vms = ARENA_NEW(arena, struct vm, summary->vm_count);
	size_t kept = 0;

	for (size_t i = 0; i < summary->vm_count; i++) {
		fates[i].new_index = kept;
		if (fates[i].stays)
			vms[kept++] = summary->vms[i];
	}
	summary->vms = vms;
	summary->vm_count = kept;
}

static struct cell *keep_cells(struct summary *summary, struct fate *fates, struct arena *arena)
{
	struct cell *cells = ARENA_NEW(arena, struct cell, summary->cell_count);
	size_t kept = 0;

	for (enum event_kind event = EVENT_VMEXIT; event < EVENT_KIND_COUNT; event++) {
		for (size_t i = 0; i < summary->cell_count; i++) {
			const struct cell *cell = &summary->cells[i];
			struct fate *fate = &fates[cell->vm];

			if (summary->reasons[cell->reason].event != event)
				continue;
			if (!fate->cells_allowed) {
				summary->lost_events += cell->moments.count;
				continue;
			}
			fate->cells_allowed--;
			cells[kept] = *cell;
			cells[kept++].vm = fate->new_index;
		}
	}
	summary->cells = cells;
	summary->cell_count = kept;
	return cells;
}

static void keep_used_reasons(struct summary *summary, struct cell *cells, struct arena *arena)
{
	struct reason *reasons = ARENA_NEW(arena, struct reason, summary->reason_count);
	uint32_t *new_index_plus_1 = ARENA_NEW(arena, uint32_t, summary->reason_count);
	size_t kept = 0;

	for (struct cell *cell = cells; cell < cells + summary->cell_count; cell++) {
		if (!new_index_plus_1[cell->reason]) {
			reasons[kept++] = summary->reasons[cell->reason];
			new_index_plus_1[cell->reason] = kept;
		}
		cell->reason = new_index_plus_1[cell->reason] - 1;
	}
	summary->reasons = reasons;
	summary->reason_count = kept;
}

bool summary_shed(struct summary *summary, struct arena *arena)
{
	struct fate *fates = ARENA_NEW(arena, struct fate, summary->vm_count);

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
	keep_vms(summary, fates, arena);
	keep_used_reasons(summary, keep_cells(summary, fates, arena), arena);
	return true;
}
