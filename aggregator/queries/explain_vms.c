/* explain_vms.c: resolves a name to VMs, and tells an explanation their moves and their neighbours' names. */
#include "aggregator/queries/explain_vms.h"

#include <string.h>

#include "common/model/vm_identity.h"
#include "common/model/vm_labels.h"

/* How far from the window a name is looked for. */
#define SEARCH_NS (30 * NS_PER_DAY)
#define MAX_NAMESAKES 32
#define MAX_NAMED_FINDINGS 32
#define MAX_NOTED_CHANGES 5

/* Returns false, and leaves the selection alone, unless a given name has matched and all VMs have ids. */
static bool select_identities(struct selection *selection, const struct vm_history *history,
			      struct arena *arena)
{
	const struct selection by_name = { .vms = selection->vms };
	struct strings identities = { 0 };
	bool is_given = false;

	for (size_t i = 0; i < history->count; i++) {
		struct vm vm = vm_identity(&history->vms[i].vm);

		if (!vm_can_be_followed(&vm) || i == MAX_NAMESAKES)
			return false;
		is_given |= vm_given_name(&history->vms[i].vm) && !selection_has_vm(&by_name, &vm);
		strings_add(&identities, selection_vm_literal(&vm, arena), arena);
	}
	if (is_given)
		selection->vms = identities;
	return is_given;
}

int named_vms_find(struct named_vms *named, struct store *store, struct selection *selection, uint64_t now_ns,
		   struct arena *arena, struct error *err)
{
	struct vm_history bearers;
	struct range window;
	int ret;

	if (!selection_names_one(selection, SELECT_VM_NAMES))
		return 0;
	named->is_one_name = true;
	ret = selection_window(selection, now_ns, &window.since_ns, &window.until_ns, err);
	if (ret >= 0)
		ret = store_vm_history(store, selection, window.since_ns, window.until_ns,
				       VM_HISTORY_EXACT_TIMES, arena, &named->history, err);
	bearers = named->history;
	named->is_name_of_other_time = !bearers.count;
	if (ret >= 0 && !bearers.count)
		ret = store_vm_history_of_days(
			store, selection,
			(struct range){ window.since_ns - MIN(window.since_ns, SEARCH_NS),
					MIN(window.until_ns, END_OF_TIME_NS) + SEARCH_NS },
			arena, &bearers, err);
	if (ret < 0 || !select_identities(selection, &bearers, arena))
		return ret;
	return store_vm_history(store, selection, window.since_ns, window.until_ns, VM_HISTORY_EXACT_TIMES,
				arena, &named->history, err);
}

/* Labels that only appear or vanish are no news: they may reach a host a little after the VM. */
static void note_changes(const struct vm_life *life, struct explanation *explanation, struct arena *arena)
{
	size_t count, noted = 0;
	const struct vm_change *changes = vm_life_changes(life, &count, arena);

	for (const struct vm_change *change = changes; change < changes + count; change++)
		if (change->from && change->to &&
		    (!strcmp(change->key, VM_LABEL_NAME) || vm_label_tells_owner(change->key)) &&
		    noted++ < MAX_NOTED_CHANGES)
			explanation_note(explanation, "Its %s changed from %s to %s at %s.", change->key,
					 change->from, change->to, time_local(change->time_ns).text);
}

void named_vms_tell(const struct named_vms *named, struct explanation *explanation, struct arena *arena)
{
	const struct vm_life *life = named->history.vms;

	if (named->history.count && named->is_name_of_other_time)
		explanation_note(explanation,
				 "No VM had that name in this window, so this is of %s it before or since.",
				 named->history.count == 1 ? "the one that had" : "those that had");
	if (named->history.count != 1)
		return;
	/* Both hosts have a VM while it migrates, and the guest crosses over at the end of that. */
	for (const struct vm_period *stay = life->stays + 1; stay < life->stays + life->stay_count; stay++)
		explanation_add_move(
			explanation,
			&(struct explain_move){ MAX(stay->since_ns, MIN(stay[-1].until_ns, stay->until_ns)),
						stay[-1].host, stay->host });
	if (life->stay_count > 1 && named->history.error_ns)
		explanation_note(explanation, "%s", vm_history_notes(&named->history, arena).items[0]);
	note_changes(life, explanation, arena);
}

int name_blamed_neighbours(struct store *store, struct explanation *explanation, struct range range,
			   struct arena *arena, struct error *err)
{
	size_t count;
	const struct explain_finding *findings = explanation_findings(explanation, &count);
	struct selection blamed = { 0 };
	struct vm_history history;
	int ret;

	for (size_t i = 0; i < MIN(count, MAX_NAMED_FINDINGS); i++) {
		if (!explain_finding_blames_vm(&findings[i]))
			continue;
		strings_add(&blamed.hosts, selection_literal(findings[i].host, arena), arena);
		strings_add(&blamed.vms, selection_literal(findings[i].culprit, arena), arena);
	}
	if (!blamed.vms.count)
		return 0;
	ret = store_vm_history(store, &blamed, range.since_ns, range.until_ns, 0, arena, &history, err);
	for (size_t i = 0; ret >= 0 && i < history.count; i++)
		for (size_t j = 0; j < history.vms[i].stay_count; j++) {
			const struct vm_period *stay = &history.vms[i].stays[j];
			struct vm vm = history.vms[i].vm;

			vm.labels = stay->labels;
			explanation_name_neighbour(explanation, stay->host, &vm);
		}
	return ret;
}
