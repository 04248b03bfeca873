/* host_time.c: for how long a summary's host had one of some VMs, and how sure that is. */
#include "common/model/vm_identity.h"
#include "common/report/internal.h"

/* The VMs of one row within one summary. */
struct company {
	u128 all_ns, longest_ns; /* of the presence of each */
};

bool report_counts_hosts_of_vms(const struct report *report)
{
	const struct layout *layout = &report->layout;

	return layout->counts_hosts && !(layout->by & (BY_VM | BY_VM_ID)) &&
	       (layout->by & BY_VM_LABEL || selection_names(&report->query.selection, SELECT_VMS));
}

static uint32_t number_row(struct keymap *rows, const struct strings *keys, const struct vm *vm)
{
	uint32_t number = keymap_add(rows, "", 1);

	/* Each step numbers the values so far, with one more. */
	for (size_t i = 0; i < keys->count; i++) {
		const uint32_t step[] = {
			0, number, keymap_add_text(rows, labels_get(&vm->labels, keys->items[i]) ?: "")
		};

		number = keymap_add(rows, step, sizeof(step));
	}
	return number;
}

uint64_t report_host_time_doubt_ns(const struct report *report, const struct summary *summary,
				   struct arena *arena)
{
	struct company *companies = ARENA_NEW(arena, struct company, summary->vm_count);
	u128 *members_ns = ARENA_NEW(arena, u128, summary->vm_count), doubt_ns = 0;
	struct keymap values = { 0 }, rows = { 0 }, vms = { 0 }, members = { 0 };

	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		u128 present_ns = measures_get(&vm->measures, MEASURE_PRESENT_NS), *member_ns;
		uint32_t member[2];

		if (!selection_has_vm(&report->query.selection, vm))
			continue;
		member[0] = number_row(&values, &report->layout.needs.vm_label_keys, vm);
		member[0] = keymap_add(&rows, member, sizeof(member[0]));
		/* A VM whose labels changed has several entries, which never overlap. */
		member[1] = vm_number(&vms, vm);
		member_ns = &members_ns[keymap_add(&members, member, sizeof(member))];
		*member_ns += present_ns;
		companies[member[0]].all_ns += present_ns;
		companies[member[0]].longest_ns = MAX(companies[member[0]].longest_ns, *member_ns);
	}
	for (const struct company *company = companies; company < companies + keymap_count(&rows); company++)
		doubt_ns = MAX(doubt_ns, MIN(company->all_ns, summary->measured_ns) -
						 MIN(company->longest_ns, summary->measured_ns));
	keymap_release(&values);
	keymap_release(&rows);
	keymap_release(&vms);
	keymap_release(&members);
	return MIN(doubt_ns, UINT64_MAX);
}
