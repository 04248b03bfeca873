/* comparer.c: scans the store, and takes from each summary what is compared. */
#include "aggregator/queries/heat/comparer.h"

#include <string.h>

#include "aggregator/queries/damage_notes.h"

#define MOST_NAMED_HOSTS 64

static void find_subjects(struct comparer *comparer)
{
	const struct summary *summary = comparer->summary;

	for (size_t i = 0; i < summary->reason_count; i++) {
		const struct reason *reason = &summary->reasons[i];
		struct reason *known;

		if (i == comparer->subjects.count) {
			*VECTOR_PUSH(&comparer->subjects) = NOT_COMPARED;
			*VECTOR_PUSH(&comparer->known_reasons) = (struct reason){ .event = EVENT_KIND_COUNT };
		}
		known = &comparer->known_reasons.items[i];
		if (known->code == reason->code && known->event == reason->event &&
		    known->isa == reason->isa && known->stated_class == reason->stated_class)
			continue;
		*known = *reason;
		if (!worse_compares_reason(&comparer->selection, reason))
			comparer->subjects.items[i] = NOT_COMPARED;
		else
			comparer->subjects.items[i] =
				FIRST_REASON + reason_index_add(&comparer->reasons, reason, 0);
	}
}

/* Where reasons are selected, a VM's overhead is the share of its working time that they took. */
static void take_overhead_of_reasons(struct comparer *comparer)
{
	const struct summary *summary = comparer->summary;

	for (struct vm_figures *vm = comparer->vms.items; vm < comparer->vms.items + summary->vm_count; vm++)
		vm->figures[SUBJECT_OVERHEAD_WITHOUT_PARTS].count = vm->figures[SUBJECT_WORK].time_ns;
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		if (comparer_subject_of(comparer, cell) != NOT_COMPARED &&
		    !reason_is_idle(&summary->reasons[cell->reason]))
			comparer->vms.items[cell->vm].figures[SUBJECT_OVERHEAD_WITHOUT_PARTS].time_ns +=
				(double)cell->moments.total_ns;
}

bool comparer_take(struct comparer *comparer, const struct summary *summary)
{
	const struct selection *selection = &comparer->selection;

	if (!selection_has_host(selection, summary->host_group, summary->host, &summary->labels))
		return false;
	comparer->summary = summary;
	comparer->host = keymap_add_text(&comparer->names, summary->host);
	comparer->cpu = keymap_add_text(&comparer->names, labels_get(&summary->labels, "cpu") ?: "");
	find_subjects(comparer);
	VECTOR_RESERVE(&comparer->times, summary->vm_count + 1);
	VECTOR_RESERVE(&comparer->vms, summary->vm_count + 1);
	if (selection_narrows(selection, SELECT_VCPUS))
		memset(comparer->times.items, 0, summary->vm_count * sizeof(struct working_time));
	else
		working_times_of(summary, comparer->times.items);
	for (size_t i = 0; i < summary->vm_count; i++) {
		struct vm_figures *vm = &comparer->vms.items[i];

		*vm = (struct vm_figures){ selection_has_vm(selection, &summary->vms[i]) };
		if (!vm->is_selected)
			continue;
		vm->present_ns = figures_present_ns(summary, &summary->vms[i]);
		figures_take(vm->figures, summary, &summary->vms[i], &comparer->times.items[i],
			     comparer->judges_whole_vms);
		vm->figures[EXIT_COUNT].count = vm->figures[SUBJECT_WORK].count ? 0 : vm->present_ns;
	}
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		if (comparer->vms.items[cell->vm].figures[EXIT_COUNT].count &&
		    comparer_subject_of(comparer, cell) != NOT_COMPARED)
			comparer->vms.items[cell->vm].figures[EXIT_COUNT].time_ns += cell->moments.count;
	if (!comparer->judges_whole_vms && selection->event == EVENT_VMEXIT)
		take_overhead_of_reasons(comparer);
	return true;
}

int comparer_scan(struct comparer *comparer, const struct strings *hosts, struct range range,
		  uint64_t quantum_ns, summary_visitor *visit, struct error *err)
{
	struct selection selection = figures_selection(&comparer->selection);
	const struct report_needs needs = { .hosts = true,
					    .vms = comparer->by_vm,
					    .vcpus = selection_narrows(&selection, SELECT_VCPUS),
					    .all_events = true,
					    .cell_measures = true,
					    .quantum_ns = quantum_ns };
	struct heat_map *map = comparer->map;
	int ret;

	if (hosts && hosts->count <= MOST_NAMED_HOSTS)
		selection.hosts = *hosts;
	ret = store_scan_widened(map->store, &selection, &needs, range, visit, comparer, err);
	damage_notes_add(&map->notes, map->store, &selection, &map->arena);
	return ret;
}
