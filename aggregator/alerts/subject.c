/*
 * subject.c: the hosts and VMs that an alert is about, held as the JSON in which they are stored:
 * {"host-group": [...], "host": [...], "label": [...], "vm": [...], "places": {HOST: [VM, ...]}}.
 * The lists are those of a selection. A host with no VMs is meant whole.
 */
#include "aggregator/alerts/subject.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/model/subset.h"

/* A selection tries each name against each of its items, so its lists stay short. */
#define MAX_LISTED 200

struct subject {
	json_t *document, *places;
};

static json_t *encode_list(const struct strings *list)
{
	struct arena arena = { 0 };
	json_t *array = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(array, json_string(text_to_utf8(&arena, list->items[i],
								      strlen(list->items[i]), SIZE_MAX)));
	arena_release(&arena);
	return array;
}

static void append_list(struct strings *list, const json_t *array, struct arena *arena)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		strings_add(list, arena_strdup(arena, json_string_value(json_array_get(array, i)) ?: ""),
			    arena);
}

/* Another VM of the host may have the name, so an id goes with it. */
static const char *vm_literal(const char *vm, const char *vm_id, struct arena *arena)
{
	return selection_literal(vm_id ? arena_printf(arena, "%s@%s", vm, vm_id) : vm, arena);
}

static struct subject *subject_of_document(json_t *document)
{
	struct subject *self = xcalloc(1, sizeof(*self));

	*self = (struct subject){ document, json_object_get(document, "places") };
	return self;
}

struct subject *subject_new(const struct selection *scope)
{
	return subject_of_document(json_pack("{so so so so s{}}", "host-group",
					     encode_list(&scope->host_groups), "host",
					     encode_list(&scope->hosts), "label", encode_list(&scope->labels),
					     "vm", encode_list(&scope->vms), "places"));
}

struct subject *subject_of_alert(const struct alert *alert)
{
	json_t *document = json_loads(alert->subject ?: "", 0, NULL);
	struct selection scope = { 0 };
	struct arena arena = { 0 };
	struct subject *self;

	if (json_is_object(json_object_get(document, "places")))
		return subject_of_document(document);
	json_decref(document);
	if (alert->host_group)
		scope.host_groups = strings_of(selection_literal(alert->host_group, &arena), &arena);
	self = subject_new(&scope);
	if (alert->host)
		subject_add(self, alert->host, alert->vm, alert->vm_id);
	arena_release(&arena);
	return self;
}

void subject_free(struct subject *self)
{
	if (self)
		json_decref(self->document);
	free(self);
}

void subject_add(struct subject *self, const char *host, const char *vm, const char *vm_id)
{
	json_t *vms = json_object_get(self->places, host);
	struct arena arena = { 0 };
	struct strings known = { 0 };
	const char *literal;

	if (!vm) {
		json_object_set_new(self->places, host, json_array());
		return;
	}
	literal = vm_literal(vm, vm_id, &arena);
	append_list(&known, vms, &arena);
	if (!vms)
		json_object_set_new(self->places, host, json_pack("[s]", literal));
	else if (known.count && !strings_contain(&known, literal))
		json_array_append_new(vms, json_string(literal));
	arena_release(&arena);
}

const char *subject_encode(const struct subject *self, struct arena *arena)
{
	char *json = json_dumps(self->document, JSON_COMPACT);
	const char *copy = arena_strdup(arena, json);

	free(json);
	return copy;
}

struct selection subject_selection(const struct subject *self, struct arena *arena)
{
	struct selection scope = { 0 }, places = { 0 };
	bool has_whole_host = false;
	const char *host;
	json_t *vms;

	append_list(&scope.host_groups, json_object_get(self->document, "host-group"), arena);
	append_list(&scope.hosts, json_object_get(self->document, "host"), arena);
	append_list(&scope.labels, json_object_get(self->document, "label"), arena);
	append_list(&scope.vms, json_object_get(self->document, "vm"), arena);
	if (json_object_size(self->places) > MAX_LISTED)
		return scope;
	json_object_foreach(self->places, host, vms)
	{
		strings_add(&places.hosts, selection_literal(host, arena), arena);
		append_list(&places.vms, vms, arena);
		has_whole_host |= !json_array_size(vms);
	}
	if (has_whole_host || places.vms.count > MAX_LISTED)
		places = selection_without(&places, SELECT_VMS);
	return selection_override(&scope, &places, arena);
}

struct subject_filter {
	const struct subject *subject;
	summary_visitor *visit;
	void *context;
	struct arena arena;
};

static int filter_summary(void *context, const struct summary *summary, struct error *err)
{
	struct subject_filter *filter = context;
	const json_t *vms = json_object_get(filter->subject->places, summary->host);
	struct selection slow = { 0 };
	struct summary subset;
	bool *keep;

	if (!vms && json_object_size(filter->subject->places))
		return 0;
	if (!json_array_size(vms))
		return filter->visit(filter->context, summary, err);
	arena_reset(&filter->arena);
	append_list(&slow.vms, vms, &filter->arena);
	keep = ARENA_NEW(&filter->arena, bool, summary->vm_count);
	for (size_t i = 0; i < summary->vm_count; i++)
		keep[i] = selection_has_vm(&slow, &summary->vms[i]);
	subset = summary_subset(summary, keep, NULL, &filter->arena);
	return filter->visit(filter->context, &subset, err);
}

int subject_scan(const struct subject *self, struct store *store, const struct selection *selection,
		 const struct report_needs *needs, uint64_t since_ns, uint64_t until_ns,
		 summary_visitor *visit, void *context, struct error *err)
{
	struct subject_filter filter = { self, visit, context };
	int ret = store_scan(store, selection, needs, since_ns, until_ns, filter_summary, &filter, err);

	arena_release(&filter.arena);
	return ret;
}
