/* tenant_export.c: checks that the selected VMs have one owner, and exports their part of each summary. */
#include "aggregator/store/tenant_export.h"

#include <string.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/vm_history.h"
#include "common/base/keymap.h"
#include "common/base/text.h"
#include "common/model/handover.h"
#include "common/model/vm_labels.h"

#define OWNERS_NAMED 3

static bool asks_for_several_owners(const struct selection *selection, struct arena *arena)
{
	struct strings keys = selection_vm_label_keys(selection, arena);

	for (size_t i = 0; i < keys.count; i++) {
		const char *prefix = arena_printf(arena, "%s=", keys.items[i]);
		struct selection of_key = { 0 };

		for (size_t j = 0; j < selection->vm_labels.count; j++)
			if (!strncmp(selection->vm_labels.items[j], prefix, strlen(prefix)))
				strings_add(&of_key.vm_labels, selection->vm_labels.items[j], arena);
		if (vm_label_tells_owner(keys.items[i]) && !selection_names_one(&of_key, SELECT_VM_LABELS))
			return true;
	}
	return false;
}

/* Tenants may use one name, and a VM may have changed hands. */
static int check_owners(const struct vm_history *history, struct arena *arena, struct error *err)
{
	struct strings named = { 0 };
	struct keymap owners = { 0 };
	const char *key = NULL;
	size_t count;

	for (size_t i = 0; i < history->count; i++)
		for (size_t j = 0; j < history->vms[i].period_count; j++) {
			const struct vm vm = { .labels = history->vms[i].periods[j].labels };
			const struct label *owner = vm_owner_identity(&vm);
			const char *item = owner ? selection_label_literal(owner, arena) : NULL;

			if (!item || keymap_add_text(&owners, item) != named.count ||
			    named.count == OWNERS_NAMED)
				continue;
			key = owner->key;
			item = option_for_shell("vm-label", item, arena);
			strings_add(&named,
				    owner == vm_owner(&vm)
					    ? item
					    : arena_printf(arena, "%s (%s)", item, vm_owner(&vm)->value),
				    arena);
		}
	count = keymap_count(&owners);
	keymap_release(&owners);
	if (count <= 1)
		return 0;
	return error_set(
		err, -EUSAGE,
		"the selected VMs had %zu owners, and an export is one tenant's. Add --vm-label '%s=*' to "
		"export them all, or choose one: %s%s",
		count, key, text_join(arena, &named, ", "), count > named.count ? ", ..." : "");
}

/* Whoever gave a VM that name may be a stranger to its namesake, and without labels of owners nobody can
 * tell. */
static int check_namesakes(const struct selection *selection, const struct vm_history *history,
			   struct error *err)
{
	bool has_given_name = false, lacks_owner = false;

	for (size_t i = 0; i < history->count; i++) {
		has_given_name |= vm_given_name(&history->vms[i].vm) != NULL;
		lacks_owner |= !vm_owner(&history->vms[i].vm);
	}
	if (history->count < 2 || !has_given_name || !lacks_owner ||
	    !selection_names_one(selection, SELECT_VM_NAMES) ||
	    selection_narrows(selection, SELECT_VM_LABELS))
		return 0;
	return error_set(
		err, -EUSAGE,
		"%zu VMs had that name, and they are not known to have one owner; `kvmstat-agg vms` with the "
		"same --vm lists them. Select by their ids, or add --vm-label",
		history->count);
}

struct tenant_filter {
	const struct selection *selection;
	export_visitor *visit;
	void *context;
	struct arena arena;
};

static int filter_line(void *context, const struct summary *summary, const struct provenance *provenance,
		       struct error *err)
{
	struct tenant_filter *filter = context;
	bool *keep, has_any = false;
	struct summary own;

	arena_reset(&filter->arena);
	keep = ARENA_NEW(&filter->arena, bool, summary->vm_count);
	for (size_t i = 0; i < summary->vm_count; i++)
		has_any |= keep[i] = selection_has_vm(filter->selection, &summary->vms[i]);
	if (!has_any)
		return 0;
	own = summary_for_handover(summary, keep, &filter->arena);
	return filter->visit(filter->context, &own, provenance, err);
}

static int export_vms(struct store *store, struct tenant_filter *filter, struct range window,
		      struct arena *arena, struct error *err)
{
	struct selection narrowed = *filter->selection;
	struct vm_history history;
	int ret =
		store_vm_history(store, &narrowed, window.since_ns, window.until_ns, 0, arena, &history, err);

	if (ret >= 0 && !asks_for_several_owners(&narrowed, arena))
		ret = check_owners(&history, arena, err) ?: check_namesakes(&narrowed, &history, err);
	if (ret < 0 || !history.count)
		return ret;
	vm_history_narrow(&history, &narrowed, arena);
	return store_export(store, &narrowed, window.since_ns, window.until_ns, filter_line, filter, err);
}

int store_export_tenant(struct store *store, const struct selection *selection, uint64_t since_ns,
			uint64_t until_ns, export_visitor *visit, void *context, struct error *err)
{
	struct tenant_filter filter = { selection, visit, context };
	struct arena arena = { 0 };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = export_vms(store, &filter, (struct range){ since_ns, until_ns }, &arena, err);
	store_end_read(store);
	arena_release(&filter.arena);
	arena_release(&arena);
	return ret;
}
