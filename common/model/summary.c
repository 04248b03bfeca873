/* summary.c: deep copies of summaries, and their size in memory. */
#include "common/model/summary.h"

const char *const wait_kind_names[WAIT_KIND_COUNT] = { "other", "process", "vm",    "own_threads",
						       "quota", "sleep",   "device" };

static const struct wait *copy_waits(const struct summary *summary, struct arena *arena)
{
	struct wait *waits = arena_copy(arena, summary->waits, summary->wait_count * sizeof(*waits));

	for (size_t i = 0; i < summary->wait_count; i++)
		waits[i].name = arena_strdup(arena, waits[i].name);
	return waits;
}

static const struct slow_sample *copy_slow_samples(const struct summary *summary, struct arena *arena)
{
	struct slow_sample *samples =
		arena_copy(arena, summary->slow_samples, summary->slow_sample_count * sizeof(*samples));

	for (struct slow_sample *slow = samples; slow < samples + summary->slow_sample_count; slow++) {
		slow->reason.name = arena_strdup(arena, slow->reason.name);
		slow->access.name = arena_strdup(arena, slow->access.name);
		slow->measures = measures_copy(&slow->measures, arena);
		slow->holder = arena_strdup(arena, slow->holder);
		slow->stack = arena_strdup(arena, slow->stack);
	}
	return samples;
}

struct summary *summary_copy(const struct summary *summary, struct arena *arena)
{
	struct summary *copy = arena_copy(arena, summary, sizeof(*copy));
	struct reason *reasons =
		arena_copy(arena, summary->reasons, summary->reason_count * sizeof(*reasons));
	struct vm *vms = arena_copy(arena, summary->vms, summary->vm_count * sizeof(*vms));
	struct cell *cells = arena_copy(arena, summary->cells, summary->cell_count * sizeof(*cells));

	for (size_t i = 0; i < summary->reason_count; i++)
		reasons[i].name = arena_strdup(arena, reasons[i].name);
	for (size_t i = 0; i < summary->vm_count; i++) {
		vms[i].name = arena_strdup(arena, vms[i].name);
		vms[i].id = arena_strdup(arena, vms[i].id);
		vms[i].labels = labels_copy(&vms[i].labels, arena);
		vms[i].measures = measures_copy(&vms[i].measures, arena);
	}
	for (size_t i = 0; i < summary->cell_count; i++) {
		struct histogram *histogram = &cells[i].histogram;

		histogram->buckets =
			arena_copy(arena, histogram->buckets, histogram->length * sizeof(uint16_t));
		histogram->counts =
			arena_copy(arena, histogram->counts, histogram->length * sizeof(uint64_t));
		cells[i].measures = measures_copy(&cells[i].measures, arena);
	}
	copy->host = arena_strdup(arena, summary->host);
	copy->host_group = arena_strdup(arena, summary->host_group);
	copy->labels = labels_copy(&summary->labels, arena);
	copy->reasons = reasons;
	copy->vms = vms;
	copy->cells = cells;
	copy->waits = copy_waits(summary, arena);
	copy->slow_samples = copy_slow_samples(summary, arena);
	return copy;
}

size_t summary_unpacked_histogram_bytes(const struct summary *summary)
{
	size_t buckets = 0;

	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct histogram *histogram = &summary->cells[i].histogram;

		if (histogram->length)
			buckets += histogram->buckets[histogram->length - 1] - histogram->buckets[0] + 1;
	}
	return buckets * sizeof(uint64_t);
}
