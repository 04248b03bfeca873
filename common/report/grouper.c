/*
 * grouper.c: finds the row of each cell.
 *
 * A row is a scope (where and when) and a topic (which reason or class). Both are numbered once for each
 * summary, VM and reason, so that a cell costs an array lookup and a merge.
 */
#include "common/report/grouper.h"

#include <stdlib.h>
#include <string.h>

/* In the place of the topic of idle exits, where they have no rows and are only counted. */
#define IDLE (UINT32_MAX - 1)
#define CACHE_LINE_BYTES 64

struct grouper *grouper_new(struct report *report)
{
	struct grouper *grouper = xcalloc(1, sizeof(*grouper));
	unsigned by = report->layout.by;

	grouper->report = report;
	grouper->by = by;
	grouper->idle_is_asked_for = selection_names(&report->query.selection, SELECT_REASONS);
	grouper->has_all_vms = !selection_narrows(&report->query.selection, SELECT_VMS);
	if (layout_follows_vms(&report->layout))
		grouper->stays = vm_stays_new();
	for (int i = 0; !(by & (BY_EV_NAME | BY_WAIT_KIND)) && i < CLASS_COUNT; i++)
		*VECTOR_PUSH(&grouper->topics) = (struct topic){ by & BY_CLASS ? class_names[i] : NULL };
	return grouper;
}

void grouper_free(struct grouper *grouper)
{
	if (!grouper)
		return;
	keymap_release(&grouper->vm_numbers);
	keymap_release(&grouper->vm_label_numbers);
	free(grouper->vm_label_values.items);
	vm_stays_free(grouper->stays);
	keymap_release(&grouper->scope_numbers);
	reason_index_release(&grouper->reasons);
	keymap_release(&grouper->other_row_numbers);
	keymap_release(&grouper->wait_numbers);
	free(grouper->working_of_vm.items);
	free(grouper->scopes.items);
	free(grouper->topics.items);
	free(grouper->other_rows.items);
	free(grouper->row_keys.items);
	free(grouper->scope_of_vm.items);
	free(grouper->topic_of_reason.items);
	free(grouper);
}

static uint32_t find_topic(struct grouper *grouper, const struct reason *reason)
{
	enum reason_class class;
	uint32_t number;
	bool is_idle;

	if (!selection_has_reason(&grouper->report->query.selection, reason))
		return SKIPPED;
	is_idle = !grouper->idle_is_asked_for && reason_is_idle(reason);
	if (!(grouper->by & (BY_EV_NAME | BY_CLASS)))
		return is_idle ? IDLE : 0;
	class = reason_class(reason);
	/* One reason can fall into several classes. No row mixes idle exits with others. */
	number = grouper->by & BY_EV_NAME ? reason_index_add(&grouper->reasons, reason,
							     grouper->by & BY_CLASS ? class : is_idle)
					  : class;
	if (number == grouper->topics.count)
		*VECTOR_PUSH(&grouper->topics) = (struct topic){ class_names[class] };
	if (grouper->topics.items[number].class_name != class_names[class])
		grouper->topics.items[number].class_name = NULL;
	grouper->topics.items[number].is_idle = is_idle;
	return number;
}

/* Numbers the VM's values of the labels that rows are grouped by. The key is each value with its NUL. */
static uint32_t find_vm_labels(struct grouper *grouper, const struct vm *vm)
{
	const struct strings *keys = &grouper->report->layout.needs.vm_label_keys;
	size_t size_bytes = 0;

	for (size_t i = 0; i < keys->count; i++) {
		const char *value = labels_get(&vm->labels, keys->items[i]) ?: "";
		size_t value_bytes = strlen(value) + 1;

		if (*value)
			grouper->report->unmet_vm_labels &= ~(UINT64_C(1) << i);
		VECTOR_RESERVE(&grouper->vm_label_values, size_bytes + value_bytes);
		memcpy(grouper->vm_label_values.items + size_bytes, value, value_bytes);
		size_bytes += value_bytes;
	}
	return size_bytes ? keymap_add(&grouper->vm_label_numbers, grouper->vm_label_values.items, size_bytes)
			  : 0;
}

static struct labels vm_labels_of_number(struct grouper *grouper, uint32_t number)
{
	const struct strings *keys = &grouper->report->layout.needs.vm_label_keys;
	const char *value = keymap_key(&grouper->vm_label_numbers, number);
	struct labels labels = { 0 };

	for (size_t i = 0; i < keys->count; i++, value += strlen(value) + 1)
		labels_set(&labels, keys->items[i], value, &grouper->report->arena);
	return labels;
}

static struct grouped_scope *new_scope(struct grouper *grouper, struct scope_key key, const struct vm *vm)
{
	const struct report_needs *needs = &grouper->report->layout.needs;
	const struct summary *summary = grouper->summary;
	struct arena *arena = &grouper->report->arena;
	struct grouped_scope *scope = ARENA_NEW(arena, struct grouped_scope, 1);
	struct row_scope *shown = &scope->shown;

	scope->key = key;
	shown->quantum_ns = needs->quantum_ns ? time_floor(summary->start_ns, needs->quantum_ns) : 0;
	shown->vcpu = key.vcpu;
	if (grouper->by & BY_HOST_GROUP)
		shown->host_group = arena_strdup(arena, summary->host_group);
	if (grouper->by & (BY_HOST | BY_VM))
		shown->host = arena_strdup(arena, summary->host);
	for (size_t i = 0; i < needs->label_keys.count; i++) {
		const char *label = needs->label_keys.items[i];

		labels_set(&shown->labels, label,
			   arena_strdup(arena, labels_get(&summary->labels, label) ?: ""), arena);
	}
	if (grouper->by & BY_VM_LABEL)
		shown->vm_labels = vm_labels_of_number(grouper, key.vm_labels);
	if (vm) {
		struct vm known = vm_of_number(&grouper->vm_numbers, vm_number(&grouper->vm_numbers, vm));

		shown->vm = known.name;
		shown->vm_id = known.id;
		shown->pid = known.pid;
	}
	if (grouper->stays) {
		scope->host_group = arena_strdup(arena, summary->host_group);
		scope->host = arena_strdup(arena, summary->host);
	}
	return scope;
}

/* `vm` is NULL unless rows are grouped by it. */
static uint32_t find_scope(struct grouper *grouper, struct scope_key key, const struct vm *vm)
{
	uint32_t number = keymap_add(&grouper->scope_numbers, &key, sizeof(key));

	if (number == grouper->scopes.count) {
		struct grouped_scope *scope = new_scope(grouper, key, vm);

		*VECTOR_PUSH(&grouper->scopes) = scope;
	}
	return number;
}

static uint32_t find_vm(struct grouper *grouper, const struct vm *vm)
{
	return grouper->stays ? vm_stays_add(grouper->stays, grouper->summary, vm, 0)
			      : vm_number(&grouper->vm_numbers, vm);
}

/* A host lists its VMs in much the same order each time, so the next scope mostly spares two hashes. */
static uint32_t find_scope_of_vm(struct grouper *grouper, const struct vm *vm)
{
	uint32_t number = grouper->next_scope, labels = find_vm_labels(grouper, vm);
	const struct grouped_scope *guess =
		number < grouper->scopes.count ? grouper->scopes.items[number] : NULL;
	struct vm guessed = guess ? vm_of_scope(guess) : *vm;

	if (!guess || grouper->stays || guess->key.place != grouper->place ||
	    guess->key.vm_labels != labels || !vm_same(&guessed, vm))
		number = find_scope(
			grouper,
			(struct scope_key){ grouper->place, find_vm(grouper, vm), VCPU_NONE, labels }, vm);
	grouper->next_scope = number + 1;
	return number;
}

/* Adds only those of `from` that are in the set, so that a measure costs nothing until it is asked for. */
static inline void add_measures(struct measures *into, const struct measures *from, uint64_t set,
				struct arena *arena)
{
	u128 values[MEASURE_COUNT];
	struct measures some = { from->measured & set, values };
	size_t count = 0;

	/* Mostly they are the first ones, whose values can be used where they are. */
	if (!((from->measured ^ some.measured) & (UINT64_MAX >> __builtin_clzll(some.measured | 1))))
		some.values = from->values;
	else
		FOR_EACH_MEASURE(id, some.measured)
			values[count++] = measures_get(from, id);
	measures_merge(into, &some, arena);
}

static void note_measures(struct report *report, uint64_t asked, uint64_t measured)
{
	report->measures_found |= asked & measured;
	report->measures_lacked |= asked & ~measured;
}

static void weigh_vm(struct exposure *exposure, const struct vm *vm, u128 weight)
{
	exposure->weighted_ns[POPULATION_VMS] += measures_get(&vm->measures, MEASURE_PRESENT_NS) * weight;
	exposure->weighted_ns[POPULATION_VCPUS] += measures_get(&vm->measures, MEASURE_VCPU_NS) * weight;
}

static void expose_vm(struct grouper *grouper, struct exposure *exposure, const struct vm *vm)
{
	struct report *report = grouper->report;
	uint64_t asked = report->layout.measures & MEASURES_OF_VM;

	add_measures(&exposure->vms, &vm->measures, MEASURES_OF_VM_TIMES | asked, &report->arena);
	note_measures(report, asked, vm->measures.measured);
	if (measures_have(&vm->measures, MEASURE_STOPPED_NS))
		report->has_stops |= measures_get(&vm->measures, MEASURE_STOPPED_NS) > 0;
	if (report->layout.needs.rates)
		weigh_vm(exposure, vm, grouper->weight);
}

static void expose_host(struct grouper *grouper, struct exposure *exposure, u128 time_ns)
{
	exposure->host_ns += time_ns;
	exposure->weighted_ns[POPULATION_HOSTS] += time_ns * grouper->weight;
}

static inline bool has_vm(const struct grouper *grouper, const struct vm *vm)
{
	return grouper->has_all_vms || selection_has_vm(&grouper->report->query.selection, vm);
}

static void find_scopes_by_vm(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;

	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct vm *vm = &summary->vms[i];
		uint32_t *number = &grouper->scope_of_vm.items[i];
		struct exposure *exposure;

		if (!has_vm(grouper, vm)) {
			*number = SKIPPED;
		} else if (grouper->by & BY_VCPU) {
			/* A VM's measures are not kept for each vCPU, so these rows have no exposure. */
			*number = find_vm(grouper, vm);
		} else {
			*number = find_scope_of_vm(grouper, vm);
			exposure = &grouper->scopes.items[*number]->shown.exposure;
			expose_host(grouper, exposure, measures_get(&vm->measures, MEASURE_PRESENT_NS));
			expose_vm(grouper, exposure, vm);
		}
	}
}

/* A host counts for a row as it would if --vm-label had selected the row's VMs. */
static void find_scopes_by_vm_labels(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;
	uint32_t *numbers = grouper->scope_of_vm.items;

	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct vm *vm = &summary->vms[i];
		struct grouped_scope *scope;

		numbers[i] = SKIPPED;
		if (!has_vm(grouper, vm))
			continue;
		numbers[i] = find_scope(
			grouper,
			(struct scope_key){ grouper->place, NO_VM, VCPU_NONE, find_vm_labels(grouper, vm) },
			NULL);
		scope = grouper->scopes.items[numbers[i]];
		scope->present_ns += measures_get(&vm->measures, MEASURE_PRESENT_NS);
		expose_vm(grouper, &scope->shown.exposure, vm);
	}
	for (size_t i = 0; i < summary->vm_count; i++) {
		struct grouped_scope *scope =
			numbers[i] == SKIPPED ? NULL : grouper->scopes.items[numbers[i]];

		if (scope && scope->present_ns) {
			expose_host(grouper, &scope->shown.exposure,
				    MIN(scope->present_ns, summary->measured_ns));
			scope->present_ns = 0;
		}
	}
}

static void find_scope_of_host(struct grouper *grouper)
{
	const struct selection *selection = &grouper->report->query.selection;
	const struct summary *summary = grouper->summary;
	uint32_t number = find_scope(grouper, (struct scope_key){ grouper->place, NO_VM, VCPU_NONE }, NULL);
	struct exposure *exposure = &grouper->scopes.items[number]->shown.exposure;

	for (size_t i = 0; i < summary->vm_count; i++) {
		bool selected = has_vm(grouper, &summary->vms[i]);

		grouper->scope_of_vm.items[i] = selected ? number : SKIPPED;
		if (selected)
			expose_vm(grouper, exposure, &summary->vms[i]);
	}
	expose_host(grouper, exposure, report_selected_ns(selection, summary));
}

u128 report_selected_ns(const struct selection *selection, const struct summary *summary)
{
	u128 present_ns = 0;

	if (!selection_names(selection, SELECT_VMS))
		return summary->measured_ns;
	for (size_t i = 0; i < summary->vm_count; i++)
		if (selection_has_vm(selection, &summary->vms[i]))
			present_ns += measures_get(&summary->vms[i].measures, MEASURE_PRESENT_NS);
	return MIN(present_ns, summary->measured_ns);
}

/* Where the number of the row is kept, plus 1; it holds 0 until there is such a row. */
static inline uint32_t *row_slot(struct grouper *grouper, struct row_key key)
{
	uint32_t number;

	if (key.topic < DIRECT_TOPICS)
		return &grouper->scopes.items[key.scope]->rows_plus_1[key.topic];
	number = keymap_add(&grouper->other_row_numbers, &key, sizeof(key));
	if (number == grouper->other_rows.count)
		*VECTOR_PUSH(&grouper->other_rows) = 0;
	return &grouper->other_rows.items[number];
}

/* Returns the new row's number plus 1, as row_slot keeps it. */
static uint32_t add_row(struct grouper *grouper, struct row_key key)
{
	struct report *report = grouper->report;
	struct row row = { .stats.has_short_counts = true, .report = report };

	if (report->layout.needs.rates || report->layout.needs.waits)
		row.extras = ARENA_NEW(&report->arena, struct row_extras, 1);
	*VECTOR_PUSH(&report->rows) = row;
	*VECTOR_PUSH(&grouper->row_keys) = key;
	return report->rows.count;
}

static inline __attribute__((always_inline)) struct row *find_row(struct grouper *grouper, struct row_key key)
{
	uint32_t *row_plus_1 = row_slot(grouper, key);

	if (!*row_plus_1)
		*row_plus_1 = add_row(grouper, key);
	return &grouper->report->rows.items[*row_plus_1 - 1];
}

struct row *grouper_find_row(struct grouper *grouper, struct row_key key)
{
	return find_row(grouper, key);
}

/* The parts of an exit add up to its time, so a rollup with less of them holds exits that have none. */
static bool lacks_some_parts(const struct cell *cell)
{
	return measures_have(&cell->measures, MEASURE_KERNEL_TIME) &&
	       measures_total(&cell->measures, MEASURES_OF_PARTS) < cell->moments.total_ns;
}

static void add_cell_measures(struct report *report, struct row *row, const struct cell *cell)
{
	uint64_t asked = report->layout.measures & MEASURES_OF_CELL, measured = cell->measures.measured;

	note_measures(report, asked, measured);
	if (!measured)
		return;
	if (!row->extras)
		row->extras = ARENA_NEW(&report->arena, struct row_extras, 1);
	add_measures(&row->extras->cells, &cell->measures, report->layout.cell_measures, &report->arena);
	if (asked && lacks_some_parts(cell))
		report->measures_lacked |= asked & MEASURES_OF_PARTS;
	if (report->layout.shows_shares && measured & MEASURES_OF_PARTS) {
		report->split_ns += measures_total(&cell->measures, MEASURES_OF_PARTS);
		report->parts_lacked |= MEASURES_OF_PARTS & ~measured;
	}
}

/* Rows by VM fit no cache. This asks for the memory of all at once, and not for each when its turn comes. */
static void prefetch_rows(const struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;
	uint32_t last_plus_1 = 0;

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		uint32_t topic = grouper->topic_of_reason.items[cell->reason];
		uint32_t scope = grouper->scope_of_vm.items[cell->vm], row_plus_1;
		const struct row *row;

		if (topic >= DIRECT_TOPICS || scope == SKIPPED)
			continue;
		row_plus_1 = grouper->scopes.items[scope]->rows_plus_1[topic];
		if (!row_plus_1 || row_plus_1 == last_plus_1)
			continue;
		row = &grouper->report->rows.items[(last_plus_1 = row_plus_1) - 1];
		for (size_t at = 0, end = stats_counts_bytes(&row->stats); at < end; at += CACHE_LINE_BYTES)
			__builtin_prefetch((const char *)row->stats.counts + at);
		if (row->extras)
			__builtin_prefetch(row->extras->cells.values);
	}
}

static void add_cells(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;
	struct report *report = grouper->report;
	const struct report_needs *needs = &report->layout.needs;
	/* A cell that lacks a measure matters only if a column asks for its sum. */
	const uint64_t wanted = report->layout.cell_measures,
		       asked = report->layout.measures & MEASURES_OF_CELL;

	if (grouper->by & (BY_VM | BY_VM_ID) && !(grouper->by & BY_VCPU) && summary->cell_count &&
	    summary->cells->histogram.length)
		prefetch_rows(grouper);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		uint32_t topic = grouper->topic_of_reason.items[cell->reason];
		uint32_t scope = grouper->scope_of_vm.items[cell->vm];
		struct row *row;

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
			scope = find_scope(
				grouper,
				(struct scope_key){ grouper->place, scope, cell->vcpu,
						    find_vm_labels(grouper, &summary->vms[cell->vm]) },
				&summary->vms[cell->vm]);
		row = find_row(grouper, (struct row_key){ scope, topic });
		stats_merge(&row->stats, &cell->moments, needs->histograms ? &cell->histogram : NULL,
			    &report->arena);
		if (needs->rates)
			row->extras->weighted_samples += (u128)cell->moments.count * grouper->weight;
		if ((cell->measures.measured & wanted) | asked)
			add_cell_measures(report, row, cell);
	}
}

/* A VM's working time is not kept for each vCPU. A hint is not worth a pass over the cells. */
static void add_working_times(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;
	struct report *report = grouper->report;

	if (!report->layout.needs.working_time && !working_times_are_stated(summary)) {
		report->layout.hints_at_working_time = false;
		return;
	}
	VECTOR_RESERVE(&grouper->working_of_vm, summary->vm_count);
	working_times_of(summary, grouper->working_of_vm.items);
	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct working_time *time = &grouper->working_of_vm.items[i];
		struct exposure *exposure;

		if (grouper->scope_of_vm.items[i] == SKIPPED)
			continue;
		exposure = &grouper->scopes.items[grouper->scope_of_vm.items[i]]->shown.exposure;
		if (!exposure->working)
			exposure->working = ARENA_NEW(&report->arena, struct working_time, 1);
		working_time_merge(exposure->working, time);
		working_time_merge(&report->working, time);
		report->lacks_working_time |=
			!time->followed_ns && !measures_have(&summary->vms[i].measures, MEASURE_WORKING_NS);
	}
}

/* Looks for exits that might have been selected, or classed otherwise, had their source known more. */
static void find_vague_cells(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;
	struct report *report = grouper->report;
	const struct selection *selection = &report->query.selection;
	const struct selection any_class = selection_without(selection, SELECT_CLASSES);

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		const struct reason *reason = &summary->reasons[cell->reason];

		if (reason->event != selection->event || grouper->scope_of_vm.items[cell->vm] == SKIPPED)
			continue;
		report->has_folded_accesses |=
			reason->code == CODE_OTHER && !selection_has_reason(&any_class, reason);
		report->has_fallback_classes |=
			report->layout.needs.classes && !report->has_fallback_classes &&
			reason_class_is_fallback(reason) && selection_has_reason(&any_class, reason);
	}
}

static bool may_have_vague_cells(const struct report *report)
{
	const struct selection *selection = &report->query.selection;

	if (event_is_access(selection->event))
		return !report->has_folded_accesses && selection_names(selection, SELECT_EV_NAMES);
	return report->layout.needs.classes && !report->has_fallback_classes;
}

static void begin_summary(struct grouper *grouper, const struct summary *summary)
{
	grouper->summary = summary;
	grouper->place = places_find(grouper->report->places, summary);
	VECTOR_RESERVE(&grouper->scope_of_vm, summary->vm_count);
	VECTOR_RESERVE(&grouper->topic_of_reason, summary->reason_count);
	for (size_t i = 0; i < summary->reason_count && !(grouper->by & BY_WAIT_KIND); i++)
		grouper->topic_of_reason.items[i] = find_topic(grouper, &summary->reasons[i]);
}

/* The summary has been counted with a weight of 1. What is added may be negative, and then wraps around. */
void grouper_add_weights(struct grouper *grouper, const struct summary *summary)
{
	u128 more = (u128)places_weight(grouper->report->places, summary) - WEIGHT_ONE;
	struct exposure *exposure;
	uint32_t scope;

	if (!more)
		return;
	begin_summary(grouper, summary);
	scope = find_scope(grouper, (struct scope_key){ grouper->place, NO_VM, VCPU_NONE }, NULL);
	exposure = &grouper->scopes.items[scope]->shown.exposure;
	exposure->weighted_ns[POPULATION_HOSTS] += summary->measured_ns * more;
	for (size_t i = 0; i < summary->vm_count; i++)
		weigh_vm(exposure, &summary->vms[i], more);
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		struct row_key key = { scope, grouper->topic_of_reason.items[cell->reason] };
		uint32_t row_plus_1 = key.topic == SKIPPED || key.topic == IDLE ? 0 : *row_slot(grouper, key);

		if (row_plus_1)
			grouper->report->rows.items[row_plus_1 - 1].extras->weighted_samples +=
				cell->moments.count * more;
	}
}

int grouper_add(struct grouper *grouper, const struct summary *summary, struct error *err)
{
	struct report *report = grouper->report;

	begin_summary(grouper, summary);
	grouper->weight = report->postpones_weights ? WEIGHT_ONE : places_weight(report->places, summary);
	if (grouper->by & (BY_VM | BY_VM_ID))
		find_scopes_by_vm(grouper);
	else if (grouper->by & BY_VM_LABEL)
		find_scopes_by_vm_labels(grouper);
	else
		find_scope_of_host(grouper);
	if (grouper->by & BY_WAIT_KIND)
		grouper_add_waits(grouper);
	else
		add_cells(grouper);
	if ((report->layout.needs.working_time ||
	     (report->layout.hints_at_working_time && !report->defers_details)) &&
	    !(grouper->by & BY_VCPU))
		add_working_times(grouper);
	if (may_have_vague_cells(report))
		find_vague_cells(grouper);
	if (MAX(report->rows.count, grouper->scopes.count) <= report->max_rows)
		return 0;
	return error_set(
		err, -E2BIG,
		"the report has more than %zu rows; select less, group by fewer keys, or use a longer "
		"--time-quantum",
		report->max_rows);
}
