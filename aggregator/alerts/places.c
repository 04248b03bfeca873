/* places.c: lists of places, and the selections and scans that follow from them. */
#include "aggregator/alerts/places.h"

#include <inttypes.h>

#include "common/base/arena_list.h"
#include "common/model/subset.h"
#include "common/model/vm_identity.h"

/* A selection tries each name against each of its items, so its lists stay short. */
#define MAX_LISTED 200

void places_add(struct places *list, const struct place *place, struct arena *arena)
{
	struct place *copy = ARENA_PUSH(arena, list);
	const char **texts[] = { &copy->host_group, &copy->host, &copy->vm, &copy->vm_id };

	*copy = *place;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(arena, *texts[i]);
	copy->labels = labels_copy(&place->labels, arena);
	copy->vm_labels = labels_copy(&place->vm_labels, arena);
}

bool place_is_selected(const struct place *place, const struct selection *selection)
{
	struct selection known = selection_without(
		selection, (place->host_group ? 0 : SELECT_HOST_GROUPS) | (place->host ? 0 : SELECT_LABELS) |
				   (place->vm		     ? 0
				    : place->vm_labels.count ? SELECT_VM_NAMES
							     : SELECT_VMS));
	struct vm vm = place_vm(place);

	return selection_has_host(&known, place->host_group ?: "", place->host ?: "", &place->labels) &&
	       selection_has_vm(&known, &vm);
}

/* A place that has no such name, or one name too many, leaves the list as the scope has it. */
static void narrow(struct strings *items, const char **literals, size_t count, struct arena *arena)
{
	struct strings distinct = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (!literals[i] || distinct.count > MAX_LISTED)
			return;
		if (!strings_contain(&distinct, literals[i]))
			strings_add(&distinct, literals[i], arena);
	}
	*items = distinct;
}

struct selection places_selection(const struct places *list, const struct selection *scope,
				  struct arena *arena)
{
	struct selection selection = selection_without(scope, SELECT_REASONS);
	const char **groups = ARENA_NEW(arena, const char *, 3 * list->count);
	const char **hosts = groups + list->count, **vms = hosts + list->count;

	for (size_t i = 0; i < list->count; i++) {
		const struct place *place = &list->items[i];
		struct vm vm = place_vm(place);

		groups[i] = place->host_group ? selection_literal(place->host_group, arena) : NULL;
		hosts[i] = place->host ? selection_literal(place->host, arena) : NULL;
		vms[i] = place->vm ? selection_vm_literal(&vm, arena) : NULL;
	}
	narrow(&selection.host_groups, groups, list->count, arena);
	narrow(&selection.hosts, hosts, list->count, arena);
	narrow(&selection.vms, vms, list->count, arena);
	selection.event = EVENT_VMEXIT;
	selection.no_idle = false;
	return selection;
}

/* The separator is not UTF-8, so no name has it. */
const char *place_key(const struct place *place, struct arena *arena)
{
	struct vm vm = place_vm(place);

	return arena_printf(arena, "%s\xff%s\xff%" PRIx64, place->host_group ?: "", place->host ?: "",
			    vm_hash(&vm));
}

struct place_filter {
	summary_visitor *visit;
	void *context;
	struct keymap keys;
	struct arena arena;
};

static bool is_listed(struct place_filter *filter, struct place place)
{
	const char *key = place_key(&place, &filter->arena);

	return keymap_find(&filter->keys, key, strlen(key)) != KEYMAP_NONE;
}

static int filter_summary(void *context, const struct summary *summary, struct error *err)
{
	struct place_filter *filter = context;
	const char *group = summary->host_group, *host = summary->host;
	struct summary subset;
	bool *keep;

	arena_reset(&filter->arena);
	if (is_listed(filter, (struct place){ group }) || is_listed(filter, (struct place){ group, host }))
		return filter->visit(filter->context, summary, err);
	keep = ARENA_NEW(&filter->arena, bool, summary->vm_count);
	for (size_t i = 0; i < summary->vm_count; i++)
		keep[i] = is_listed(filter,
				    (struct place){ group, host, summary->vms[i].name, summary->vms[i].id });
	subset = summary_subset(summary, keep, NULL, &filter->arena);
	return subset.vm_count ? filter->visit(filter->context, &subset, err) : 0;
}

int places_scan(const struct places *list, struct store *store, const struct selection *selection,
		const struct report_needs *needs, uint64_t since_ns, uint64_t until_ns,
		summary_visitor *visit, void *context, struct error *err)
{
	struct place_filter filter = { visit, context };
	int ret;

	for (size_t i = 0; i < list->count; i++)
		keymap_add_text(&filter.keys, place_key(&list->items[i], &filter.arena));
	ret = store_scan(store, selection, needs, since_ns, until_ns, filter_summary, &filter, err);
	keymap_release(&filter.keys);
	arena_release(&filter.arena);
	return ret;
}
