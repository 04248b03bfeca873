/*
 * grouper.c: finds the row of each cell.
 *
 * A row is a scope (where and when) and a topic (which reason or class). Both are numbered once for each
 * summary, VM and reason, so that a cell costs an array lookup and a merge.
 */
#include <stdlib.h>
#include <string.h>

#include "common/report/internal.h"

#define SKIPPED UINT32_MAX
#define IDLE (UINT32_MAX - 1)
/* A scope keeps the rows of the first topics in an array. That is all of them, but for accesses. */
#define DIRECT_TOPICS 32

struct scope {
	struct row_scope shown;
	uint32_t rows_plus_1[DIRECT_TOPICS];
};

struct topic {
	struct reason *reason;
	const char *class_name;
};

struct grouper {
	struct report *report;
	unsigned by;
	struct keymap scope_numbers, topic_numbers, other_row_numbers;
	VECTOR(struct scope *) scopes;
	VECTOR(struct topic) topics;
	VECTOR(uint32_t) other_rows;

	/* Of the summary at hand. */
	const struct summary *summary;
	VECTOR(char) key;
	size_t host_key_bytes;
	VECTOR(uint32_t) scope_of_vm, topic_of_reason;
};

struct grouper *grouper_new(struct report *report)
{
	struct grouper *grouper = xcalloc(1, sizeof(*grouper));

	grouper->report = report;
	grouper->by = report->layout.by;
	return grouper;
}

void grouper_free(struct grouper *grouper)
{
	if (!grouper)
		return;
	keymap_release(&grouper->scope_numbers);
	keymap_release(&grouper->topic_numbers);
	keymap_release(&grouper->other_row_numbers);
	free(grouper->scopes.items);
	free(grouper->topics.items);
	free(grouper->other_rows.items);
	free(grouper->key.items);
	free(grouper->scope_of_vm.items);
	free(grouper->topic_of_reason.items);
	free(grouper);
}

static uint32_t find_topic(struct grouper *grouper, const struct reason *reason)
{
	const struct selection *selection = &grouper->report->query.selection;
	struct arena *arena = &grouper->report->arena;
	enum reason_class class = reason_class(reason);
	uint64_t key = grouper->by & BY_EV_NAME ? reason_key(reason) : class;
	struct reason *known;
	uint32_t number;

	if (!selection_has_reason(selection, reason))
		return SKIPPED;
	if (!(grouper->by & (BY_EV_NAME | BY_CLASS)))
		return class == CLASS_IDLE && !selection->ev_names.count ? IDLE : 0;
	number = keymap_add(&grouper->topic_numbers, &key, sizeof(key));
	if (number == grouper->topics.count) {
		known = grouper->by & BY_EV_NAME ? arena_copy(arena, reason, sizeof(*reason)) : NULL;
		if (known)
			known->name = arena_strdup(arena, reason->name);
		*VECTOR_PUSH(&grouper->topics) = (struct topic){ known, class_names[class] };
	}
	known = grouper->topics.items[number].reason;
	if (known && reason_better_name(known->name, reason->name) != known->name)
		known->name = arena_strdup(arena, reason->name);
	return number;
}

static void key_add(struct grouper *grouper, const void *data, size_t size_bytes)
{
	VECTOR_RESERVE(&grouper->key, grouper->key.count + size_bytes);
	memcpy(grouper->key.items + grouper->key.count, data, size_bytes);
	grouper->key.count += size_bytes;
}

static void key_add_text(struct grouper *grouper, const char *text)
{
	key_add(grouper, text, strlen(text) + 1);
}

static uint64_t quantum_of(const struct grouper *grouper)
{
	uint64_t quantum_ns = grouper->report->layout.needs.quantum_ns;

	return quantum_ns ? time_floor(grouper->summary->start_ns, quantum_ns) : 0;
}

/* Starts the key with what all cells of the summary share. */
static void key_start(struct grouper *grouper)
{
	const struct strings *label_keys = &grouper->report->layout.needs.label_keys;
	const struct summary *summary = grouper->summary;
	uint64_t quantum_ns = quantum_of(grouper);

	grouper->key.count = 0;
	key_add(grouper, &quantum_ns, sizeof(quantum_ns));
	if (grouper->by & BY_HOST_GROUP)
		key_add_text(grouper, summary->host_group);
	if (grouper->by & BY_HOST)
		key_add_text(grouper, summary->host);
	for (size_t i = 0; i < label_keys->count; i++)
		key_add_text(grouper, labels_get(&summary->labels, label_keys->items[i]) ?: "");
	grouper->host_key_bytes = grouper->key.count;
}

/* Grouped by id alone, a VM is followed from host to host. One without an id has only its name and host. */
static bool is_followed(const struct grouper *grouper, const struct vm *vm)
{
	return !(grouper->by & BY_VM) && *vm->id;
}

static struct scope *new_scope(struct grouper *grouper, const struct vm *vm, int32_t vcpu)
{
	const struct strings *label_keys = &grouper->report->layout.needs.label_keys;
	const struct summary *summary = grouper->summary;
	struct arena *arena = &grouper->report->arena;
	struct scope *scope = ARENA_NEW(arena, struct scope, 1);
	struct row_scope *shown = &scope->shown;

	shown->quantum_ns = quantum_of(grouper);
	shown->vcpu = vcpu;
	if (grouper->by & BY_HOST_GROUP)
		shown->host_group = arena_strdup(arena, summary->host_group);
	if (grouper->by & BY_HOST || (vm && !is_followed(grouper, vm)))
		shown->host = arena_strdup(arena, summary->host);
	for (size_t i = 0; i < label_keys->count; i++)
		labels_set(&shown->labels, label_keys->items[i],
			   arena_strdup(arena, labels_get(&summary->labels, label_keys->items[i]) ?: ""),
			   arena);
	if (vm) {
		shown->vm = arena_strdup(arena, vm->name);
		shown->vm_id = arena_strdup(arena, vm->id);
		shown->pid = *vm->id ? 0 : vm->pid;
	}
	return scope;
}

/* `vm` is NULL unless rows are grouped by it. */
static uint32_t find_scope(struct grouper *grouper, const struct vm *vm, int32_t vcpu)
{
	struct row_scope *shown;
	uint32_t number;

	grouper->key.count = grouper->host_key_bytes;
	if (vm) {
		key_add(grouper, &vcpu, sizeof(vcpu));
		key_add_text(grouper, vm->id);
		if (!is_followed(grouper, vm))
			key_add_text(grouper, vm->name);
		if (!*vm->id) {
			key_add_text(grouper, grouper->summary->host);
			key_add(grouper, &vm->pid, sizeof(vm->pid));
		}
	}
	number = keymap_add(&grouper->scope_numbers, grouper->key.items, grouper->key.count);
	if (number == grouper->scopes.count) {
		struct scope *scope = new_scope(grouper, vm, vcpu);

		*VECTOR_PUSH(&grouper->scopes) = scope;
	}
	/* Of a renamed VM's names, one that does not depend on the order of the summaries. */
	shown = &grouper->scopes.items[number]->shown;
	if (vm && is_followed(grouper, vm) && strcmp(vm->name, shown->vm) < 0)
		shown->vm = arena_strdup(&grouper->report->arena, vm->name);
	return number;
}

static void expose(struct exposure *exposure, const struct vm *vm)
{
	exposure->vm_ns += measures_get(&vm->measures, MEASURE_PRESENT_NS);
	exposure->vcpu_ns += measures_get(&vm->measures, MEASURE_VCPU_NS);
	exposure->watched_ns += measures_get(&vm->measures, MEASURE_WATCHED_NS);
	exposure->runq_ns += measures_get(&vm->measures, MEASURE_RUNQ_NS);
	exposure->host_cpu_ns += measures_get(&vm->measures, MEASURE_HOST_CPU_NS);
}

static void find_scopes_by_vm(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;

	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct vm *vm = &summary->vms[i];
		uint32_t *number = &grouper->scope_of_vm.items[i];

		*number = selection_has_vm(&grouper->report->query.selection, vm) ? 0 : SKIPPED;
		/* A vCPU's scope follows from its cell, and /proc's times are not kept for it. */
		if (*number == SKIPPED || grouper->by & BY_VCPU)
			continue;
		*number = find_scope(grouper, vm, VCPU_NONE);
		grouper->scopes.items[*number]->shown.exposure.host_ns +=
			measures_get(&vm->measures, MEASURE_PRESENT_NS);
		expose(&grouper->scopes.items[*number]->shown.exposure, vm);
	}
}

static void find_scope_of_host(struct grouper *grouper)
{
	const struct selection *selection = &grouper->report->query.selection;
	const struct summary *summary = grouper->summary;
	uint32_t number = find_scope(grouper, NULL, VCPU_NONE);
	struct exposure *exposure = &grouper->scopes.items[number]->shown.exposure;
	u128 present_ns = 0;

	for (size_t i = 0; i < summary->vm_count; i++) {
		bool selected = selection_has_vm(selection, &summary->vms[i]);

		grouper->scope_of_vm.items[i] = selected ? number : SKIPPED;
		if (selected) {
			expose(exposure, &summary->vms[i]);
			present_ns += measures_get(&summary->vms[i].measures, MEASURE_PRESENT_NS);
		}
	}
	/* With --vm, a host counts only while such a VM is on it. */
	exposure->host_ns +=
		selection->vms.count ? MIN(present_ns, summary->measured_ns) : summary->measured_ns;
}

static struct row *find_row(struct grouper *grouper, uint32_t scope_number, uint32_t topic_number)
{
	struct scope *scope = grouper->scopes.items[scope_number];
	struct report *report = grouper->report;
	uint32_t *row_plus_1;

	if (topic_number < DIRECT_TOPICS) {
		row_plus_1 = &scope->rows_plus_1[topic_number];
	} else {
		const uint32_t key[] = { scope_number, topic_number };
		uint32_t number = keymap_add(&grouper->other_row_numbers, key, sizeof(key));

		if (number == grouper->other_rows.count)
			*VECTOR_PUSH(&grouper->other_rows) = 0;
		row_plus_1 = &grouper->other_rows.items[number];
	}
	if (!*row_plus_1) {
		struct topic topic =
			grouper->topics.count ? grouper->topics.items[topic_number] : (struct topic){ 0 };

		*VECTOR_PUSH(&report->rows) = (struct row){ .scope = &scope->shown,
							    .reason = topic.reason,
							    .class_name = topic.class_name,
							    .report = report };
		*row_plus_1 = report->rows.count;
	}
	return &report->rows.items[*row_plus_1 - 1];
}

static void add_cells(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;
	struct report *report = grouper->report;
	const struct report_needs *needs = &report->layout.needs;

	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		uint32_t topic = grouper->topic_of_reason.items[cell->reason];
		uint32_t scope = grouper->scope_of_vm.items[cell->vm];

		if (topic == SKIPPED || scope == SKIPPED || !cell->moments.count)
			continue;
		report->vcpu_unknown |= needs->vcpus && cell->vcpu == VCPU_NONE;
		if (needs->vcpus && !selection_has_vcpu(&report->query.selection, cell->vcpu))
			continue;
		if (topic == IDLE) {
			report->idle_samples += cell->moments.count;
			continue;
		}
		if (grouper->by & BY_VCPU)
			scope = find_scope(grouper, &summary->vms[cell->vm], cell->vcpu);
		stats_merge(&find_row(grouper, scope, topic)->stats, &cell->moments,
			    needs->histograms ? &cell->histogram : NULL, &report->arena);
	}
}

int grouper_add(struct grouper *grouper, const struct summary *summary, struct error *err)
{
	size_t max_rows = grouper->report->max_rows;

	grouper->summary = summary;
	VECTOR_RESERVE(&grouper->scope_of_vm, summary->vm_count);
	VECTOR_RESERVE(&grouper->topic_of_reason, summary->reason_count);
	for (size_t i = 0; i < summary->reason_count; i++)
		grouper->topic_of_reason.items[i] = find_topic(grouper, &summary->reasons[i]);
	key_start(grouper);
	if (grouper->by & (BY_VM | BY_VM_ID))
		find_scopes_by_vm(grouper);
	else
		find_scope_of_host(grouper);
	add_cells(grouper);
	if (MAX(grouper->report->rows.count, grouper->scopes.count) <= max_rows)
		return 0;
	return error_set(
		err, -E2BIG,
		"the report has more than %zu rows; select less, group by fewer keys, or use a longer "
		"--time-quantum",
		max_rows);
}
