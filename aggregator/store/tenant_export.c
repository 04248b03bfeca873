/* tenant_export.c: checks that the selected VMs have one owner, and exports their part of each summary. */
#include "aggregator/store/tenant_export.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/vm_history.h"
#include "common/base/keymap.h"
#include "common/base/text.h"
#include "common/model/handover.h"
#include "common/model/vm_identity.h"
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

/* The owners that the VMs of a history had. */
struct owners {
	struct keymap items;	      /* each as the item of --vm-label that selects it */
	struct strings examples;      /* the options for the first few */
	struct keymap known_projects; /* the names of those that have an id */
	const char *key;	      /* of the last */
	bool keys_differ;
	struct arena arena; /* of `examples` and `key` */
};

static void add_owner(struct owners *owners, const struct vm *vm, struct arena *scratch)
{
	struct arena *arena = &owners->arena;
	const struct label *identity = vm_owner_identity(vm), *shown = vm_owner(vm);
	size_t count = keymap_count(&owners->items);
	const char *item = identity ? selection_label_literal(identity, scratch) : NULL;

	/* A project is no new owner for the time in which its id was not among the labels. */
	if (!item || keymap_find(&owners->known_projects, item, strlen(item)) != KEYMAP_NONE ||
	    keymap_add_text(&owners->items, item) < count)
		return;
	owners->keys_differ |= owners->key && strcmp(owners->key, identity->key);
	owners->key = arena_strdup(arena, identity->key);
	item = arena_strdup(arena, option_for_shell("vm-label", item, scratch));
	if (count < OWNERS_NAMED)
		strings_add(&owners->examples,
			    identity == shown ? item : arena_printf(arena, "%s (%s)", item, shown->value),
			    arena);
}

static void find_owners(struct owners *owners, const struct vm_history *history, struct arena *arena)
{
	/* Those with an id come first. */
	for (int pass = 0; pass < 2; pass++)
		for (const struct vm_life *life = history->vms; life < history->vms + history->count; life++)
			for (size_t i = 0; i < life->period_count; i++) {
				const struct vm vm = { .labels = life->periods[i].labels };
				bool has_id = vm_owner_identity(&vm) != vm_owner(&vm);

				if (has_id && !pass)
					keymap_add_text(&owners->known_projects,
							selection_label_literal(vm_owner(&vm), arena));
				if (pass)
					add_owner(owners, &vm, arena);
			}
}

static bool ever_had_owner(const struct vm_life *life)
{
	for (size_t i = 0; i < life->period_count; i++)
		if (vm_owner(&(struct vm){ .labels = life->periods[i].labels }))
			return true;
	return false;
}

/*
 * Whether --vm has its id or its name on the host, and not just a pattern or a name that a tenant can choose.
 */
static bool is_named_outright(const struct strings *patterns, struct vm vm, struct arena *arena)
{
	labels_set(&vm.labels, VM_LABEL_NAME, "", arena);
	for (size_t i = 0; i < patterns->count; i++) {
		const struct selection one = { .vms = { &patterns->items[i], 1 } };

		if (selection_names_one(&one, SELECT_VM_NAMES) && selection_has_vm(&one, &vm))
			return true;
	}
	return false;
}

/* The selected VMs that have been met. */
struct met_vms {
	struct keymap families;
	size_t count;	      /* in which namesakes that the history tells apart count each */
	char *first_unowned;  /* its name */
	bool some_match_only; /* not all are named outright */
};

/* Returns whether it cannot be any VM that was met before. */
static bool meet_vm(struct met_vms *met, const struct vm *vm, const char *host)
{
	size_t count = keymap_count(&met->families);

	return vm_family_number(&met->families, vm, host) == count;
}

static void count_vm(struct met_vms *met, const struct strings *patterns, const struct vm *vm, bool has_owner,
		     struct arena *arena)
{
	met->count++;
	if (!has_owner && !met->first_unowned)
		met->first_unowned = xstrdup(vm->name);
	met->some_match_only = met->some_match_only || !is_named_outright(patterns, *vm, arena);
}

/* A VM with no owner may be anybody's, so it goes with others only if the operator has picked each. */
static int refuse_unowned(const struct selection *selection, const struct met_vms *met,
			  const struct owners *owners, struct error *err)
{
	if (met->count < 2 || !met->first_unowned || !met->some_match_only)
		return 0;
	if (selection_names_one(selection, SELECT_VM_NAMES) &&
	    !selection_narrows(selection, SELECT_VM_LABELS))
		return error_set(err, -EUSAGE,
				 "%zu VMs had that name, and they are not known to have one owner; "
				 "`kvmstat-agg vms` with the same --vm lists them. "
				 "Select by their ids, or add --vm-label",
				 met->count);
	if (!owners->key)
		return 0;
	return error_set(
		err, -EUSAGE,
		"some of the selected VMs have an owner, but %.64s has none, and an export is one tenant's. "
		"Add %s, or list all the VMs by their ids",
		met->first_unowned, owners->examples.items[0]);
}

/* Tenants may use one name, and a VM may have changed hands. */
static int refuse_several(const struct owners *owners, struct arena *arena, struct error *err)
{
	size_t count = keymap_count(&owners->items);

	if (count <= 1)
		return 0;
	return error_set(err, -EUSAGE,
			 "the selected VMs had %zu owners, and an export is one tenant's. Add "
			 "--vm-label '%s=*'%s to export them all, or choose one: %s%s",
			 count, owners->key,
			 owners->keys_differ ? arena_printf(arena, " --vm-label %s=", owners->key) : "",
			 text_join(arena, &owners->examples, ", "), count > OWNERS_NAMED ? ", ..." : "");
}

struct tenant_filter {
	const struct selection *selection;
	export_visitor *visit;
	void *context;
	bool is_for_one_owner;
	struct strings wanted; /* what --vm asks for */
	struct owners owners;
	struct met_vms met;
	struct arena arena; /* of one line */
};

static int check_met(struct tenant_filter *filter, struct error *err)
{
	return refuse_several(&filter->owners, &filter->arena, err)
		       ?: refuse_unowned(filter->selection, &filter->met, &filter->owners, err);
}

static int check_history(struct tenant_filter *filter, const struct vm_history *history, struct arena *arena,
			 struct error *err)
{
	find_owners(&filter->owners, history, arena);
	for (const struct vm_life *life = history->vms; life < history->vms + history->count; life++) {
		meet_vm(&filter->met, &life->vm, life->stays->host);
		count_vm(&filter->met, &filter->wanted, &life->vm, ever_had_owner(life), arena);
	}
	return check_met(filter, err);
}

/* A line may name a VM or an owner that the history lacks, since slow samples are stored apart. */
static int check_line(struct tenant_filter *filter, const struct summary *summary, const bool *keep,
		      struct error *err)
{
	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct vm *vm = &summary->vms[i];

		if (!keep[i])
			continue;
		add_owner(&filter->owners, vm, &filter->arena);
		if (meet_vm(&filter->met, vm, summary->host))
			count_vm(&filter->met, &filter->wanted, vm, vm_owner(vm), &filter->arena);
	}
	return check_met(filter, err);
}

static int filter_line(void *context, const struct summary *summary, const struct provenance *provenance,
		       struct error *err)
{
	struct tenant_filter *filter = context;
	bool *keep, has_any = false;
	struct summary own;
	int ret;

	/* A group's rollup has the sums of all tenants as one nameless VM, which a negation would select. */
	if (provenance->level.detail != DETAIL_VMS)
		return 0;
	arena_reset(&filter->arena);
	keep = ARENA_NEW(&filter->arena, bool, summary->vm_count);
	for (size_t i = 0; i < summary->vm_count; i++)
		has_any |= keep[i] = selection_has_vm(filter->selection, &summary->vms[i]);
	if (!has_any)
		return 0;
	if (filter->is_for_one_owner && (ret = check_line(filter, summary, keep, err)) < 0)
		return ret;
	own = summary_for_handover(summary, keep, &filter->arena);
	return filter->visit(filter->context, &own, provenance, err);
}

/* A damaged rollup hides VMs, and their owners, that the export would still find in finer data. */
static int find_history(struct store *store, const struct selection *selection, struct range window,
			struct arena *arena, struct vm_history *history, struct error *err)
{
	int ret =
		store_vm_history(store, selection, window.since_ns, window.until_ns, 0, arena, history, err);

	if (ret < 0 || !store->damage.found.count)
		return ret;
	damage_list_reset(&store->damage);
	return store_vm_history(store, selection, window.since_ns, window.until_ns, VM_HISTORY_FINEST_DATA,
				arena, history, err);
}

static int export_vms(struct store *store, struct tenant_filter *filter, struct range window,
		      struct arena *arena, struct error *err)
{
	struct selection narrowed = *filter->selection;
	struct vm_history history;
	int ret = find_history(store, &narrowed, window, arena, &history, err);

	filter->is_for_one_owner = !asks_for_several_owners(&narrowed, arena);
	filter->wanted = selection_wanted(&narrowed, SELECT_VM_NAMES, arena);
	if (ret >= 0 && filter->is_for_one_owner)
		ret = check_history(filter, &history, arena, err);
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
	keymap_release(&filter.owners.items);
	keymap_release(&filter.owners.known_projects);
	arena_release(&filter.owners.arena);
	keymap_release(&filter.met.families);
	free(filter.met.first_unowned);
	arena_release(&filter.arena);
	arena_release(&arena);
	return ret;
}
