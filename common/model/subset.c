/* subset.c: drops parts of a summary, and numbers what is left anew. */
#include "common/model/subset.h"

#define DROPPED UINT32_MAX

/* Returns the new index of each VM, or DROPPED. */
static const uint32_t *keep_marked_vms(struct summary *summary, const bool *keep, struct arena *arena)
{
	struct vm *vms = ARENA_NEW(arena, struct vm, summary->vm_count);
	uint32_t *indexes = ARENA_NEW(arena, uint32_t, summary->vm_count);
	size_t kept = 0;

	for (size_t i = 0; i < summary->vm_count; i++) {
		indexes[i] = !keep || keep[i] ? kept : DROPPED;
		if (indexes[i] != DROPPED)
			vms[kept++] = summary->vms[i];
	}
	summary->vms = vms;
	summary->vm_count = kept;
	return indexes;
}

/* Replaces an array of the summary, whose items have a member `vm`, and yields the new one. */
#define KEEP_ITEMS(type, items, count, keep, vm_indexes, arena)                                 \
	({                                                                                      \
		typeof(type) *kept = ARENA_NEW(arena, type, count);                             \
		size_t kept_count = 0;                                                          \
		const bool *wanted = (keep);                                                    \
                                                                                                \
		for (size_t i = 0; i < (count); i++) {                                          \
			kept[kept_count] = (items)[i];                                          \
			kept[kept_count].vm = (vm_indexes)[(items)[i].vm];                      \
			kept_count += kept[kept_count].vm != DROPPED && (!wanted || wanted[i]); \
		}                                                                               \
		(count) = kept_count;                                                           \
		(items) = kept;                                                                 \
		kept;                                                                           \
	})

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

struct summary summary_subset(const struct summary *summary, const bool *keep_vms, const bool *keep_cells,
			      struct arena *arena)
{
	struct summary subset = *summary;
	const uint32_t *vm_indexes = keep_marked_vms(&subset, keep_vms, arena);
	struct cell *cells =
		KEEP_ITEMS(struct cell, subset.cells, subset.cell_count, keep_cells, vm_indexes, arena);

	KEEP_ITEMS(struct wait, subset.waits, subset.wait_count, NULL, vm_indexes, arena);
	KEEP_ITEMS(struct slow_sample, subset.slow_samples, subset.slow_sample_count, NULL, vm_indexes,
		   arena);
	keep_used_reasons(&subset, cells, arena);
	return subset;
}

struct summary summary_of_slow_samples(const struct summary *summary, struct arena *arena)
{
	bool *is_slow = ARENA_NEW(arena, bool, summary->vm_count);
	struct summary slow = *summary;

	for (size_t i = 0; i < summary->slow_sample_count; i++)
		is_slow[summary->slow_samples[i].vm] = true;
	slow.measured_ns = slow.lost_events = slow.unpaired = slow.cell_count = slow.wait_count = 0;
	slow = summary_subset(&slow, is_slow, NULL, arena);
	for (size_t i = 0; i < slow.vm_count; i++)
		((struct vm *)slow.vms)[i].measures = (struct measures){ 0 };
	return slow;
}
