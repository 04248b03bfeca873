/* version_1.c: a summary as an aggregator of version 1 of the wire understands it. */
#include "common/model/reason_names.h"
#include "common/model/subset.h"
#include "common/wire/codec.h"

/*
 * Leaves out wake-ups and stops. A reader of version 1 refuses a whole summary for a kind of event that it
 * does not know, and counts a stop as latency.
 */
static struct summary without_new_cells(const struct summary *summary, struct arena *arena)
{
	bool *keep = ARENA_NEW(arena, bool, summary->cell_count);
	struct summary known;

	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct reason *reason = &summary->reasons[summary->cells[i].reason];

		keep[i] = EVENTS_OF_KVM >> reason->event & 1 && reason->code != CODE_STOPPED;
	}
	known = summary_subset(summary, NULL, keep, arena);
	known.events &= EVENTS_OF_KVM;
	return known;
}

/*
 * A reader of version 1 knows a halt only by its bare code, and would count one with flags as latency. Two
 * cells may then have the same reason, which is harmless: the reader adds them up.
 */
static void drop_flags_of_idle_reasons(struct summary *summary, struct arena *arena)
{
	struct reason *reasons = ARENA_NEW(arena, struct reason, summary->reason_count);

	for (size_t i = 0; i < summary->reason_count; i++) {
		const struct reason *reason = &summary->reasons[i];

		reasons[i] = reason_is_idle(reason) ? reason_without_flags(reason, arena) : *reason;
	}
	summary->reasons = reasons;
}

Kvmstat__Summary *summary_encode_version_1(const struct summary *summary, struct arena *arena)
{
	struct summary known = without_new_cells(summary, arena);
	Kvmstat__Summary *out;
	uint64_t any_high = 0;

	drop_flags_of_idle_reasons(&known, arena);
	out = summary_encode_common(&known, arena);
	WIRE_MAKE_ARRAY(out, vm_times_ns, known.vm_count * VM_TIME_COUNT, arena);
	WIRE_MAKE_ARRAY(out, vm_times_ns_high, known.vm_count * VM_TIME_COUNT, arena);
	for (size_t i = 0; i < out->n_vm_times_ns; i++) {
		u128 time_ns = measures_get(&known.vms[i / VM_TIME_COUNT].measures, i % VM_TIME_COUNT);

		out->vm_times_ns[i] = (uint64_t)time_ns;
		any_high |= out->vm_times_ns_high[i] = time_ns >> 64;
	}
	if (!any_high)
		out->n_vm_times_ns_high = 0;
	return out;
}
