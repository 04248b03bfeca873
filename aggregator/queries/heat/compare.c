/*
 * compare.c: fills a heat map. It reads the past, and then sets each summary of the window against it, as a
 * diff does: VM by VM and reason by reason, or against the host's past where its VMs have none.
 */
#include <stdlib.h>
#include <string.h>

#include "aggregator/queries/heat/recall.h"

/* A reason counts up to this many times its usual rate, so that a flood of fast exits hides nothing. */
#define MOST_RATE 2

static struct past_series *series_of(struct comparer *comparer, struct past_key key, uint32_t subject)
{
	key.subject = subject;
	return past_find(&comparer->past, key);
}

static struct past_level usual_level(struct comparer *comparer, struct past_key key, uint32_t subject)
{
	return past_usual(&comparer->past, series_of(comparer, key, subject), comparer->summary->start_ns,
			  subject >= SUBJECT_WORK && subject < FIRST_REASON);
}

static double usual(struct comparer *comparer, struct past_key key, uint32_t subject)
{
	return usual_level(comparer, key, subject).mean;
}

/* Finds the usual mean of each cell. Returns whether enough of the exits have one. */
static bool match_cells(struct comparer *comparer, bool by_vm)
{
	const struct summary *summary = comparer->summary;
	double all = 0, matched = 0;

	for (size_t i = 0; i < summary->vm_count; i++)
		comparer->vms.items[i].key = (struct past_key){ by_vm ? comparer->vms.items[i].stay
								      : PAST_OF_HOST | comparer->host,
								comparer->cpu };
	VECTOR_RESERVE(&comparer->usual, summary->cell_count + 1);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		uint32_t subject = comparer_subject_of(comparer, cell);
		struct past_key key = comparer->vms.items[cell->vm].key;

		if (subject == NOT_COMPARED)
			continue;
		comparer->usual.items[i] = usual_level(comparer, key, subject);
		matched += comparer->usual.items[i].mean > 0 ? cell->moments.count : 0;
		/* A flood of a reason that is new to the host does not make strangers of its VMs. */
		key.owner = PAST_OF_HOST | comparer->host;
		if (by_vm && (comparer->usual.items[i].mean > 0 || usual(comparer, key, subject) > 0))
			all += cell->moments.count;
	}
	return matched >= WORSE_LEAST_PAIRED_SHARE * all;
}

/*
 * A VM's figure over its usual one. Beside a mean of other VMs, one VM is merely large or small. So a VM that
 * is set against its host's past gets the figure of the whole host.
 */
static double load_of(struct comparer *comparer, const struct vm_figures *vm, uint32_t subject)
{
	struct sum sum = vm->figures[subject];

	if (comparer->by_vm && vm->key.owner & PAST_OF_HOST) {
		sum = (struct sum){ 0 };
		for (size_t i = 0; i < comparer->summary->vm_count; i++)
			sum_add(&sum, comparer->vms.items[i].figures[subject]);
	}
	return sum.time_ns / sum.count / usual(comparer, vm->key, subject);
}

static struct heat_row *find_row(struct comparer *comparer, const void *key, size_t key_bytes)
{
	struct heat_map *map = comparer->map;
	uint32_t number = keymap_add(&map->row_numbers, key, key_bytes);
	struct heat_row *row;

	if (number == map->rows.count) {
		row = ARENA_NEW(&map->arena, struct heat_row, 1);
		row->steps = ARENA_NEW(&map->arena, struct heat_step, map->step_count);
		*VECTOR_PUSH(&map->rows) = row;
	}
	row = map->rows.items[number];
	if (comparer->by_vm && !row->is_by_vm)
		memset(row->steps, 0, map->step_count * sizeof(*row->steps));
	row->is_by_vm = comparer->by_vm;
	return row;
}

static void set_name(const char **name, const char *text, struct arena *arena)
{
	if (!*name || strcmp(*name, text))
		*name = arena_strdup(arena, text);
}

static struct heat_row *row_of_machine(struct comparer *comparer, size_t index)
{
	const struct summary *summary = comparer->summary;
	struct heat_map *map = comparer->map;
	uint32_t stay = comparer->vms.items[index].stay;
	struct heat_row *row = map->level == HEAT_OF_VMS
				       ? find_row(comparer, &stay, sizeof(stay))
				       : find_row(comparer, summary->host, strlen(summary->host));

	if (row->host && summary->start_ns <= row->last_ns)
		return row;
	row->last_ns = summary->start_ns;
	set_name(&row->host, summary->host, &map->arena);
	set_name(&row->host_group, summary->host_group, &map->arena);
	if (map->level == HEAT_OF_VMS) {
		set_name(&row->vm.name, summary->vms[index].name, &map->arena);
		set_name(&row->vm.id, summary->vms[index].id, &map->arena);
		if (stay >= comparer->spans.count || !vm_stays_restarted(comparer->stays, stay))
			row->vm.pid = vm_identity(&summary->vms[index]).pid;
	}
	return row;
}

static struct heat_row *row_of_reason(struct comparer *comparer, uint32_t subject)
{
	const char *name = comparer->reasons.reasons.items[subject - FIRST_REASON].name;
	struct heat_row *row = find_row(comparer, name, strlen(name));

	set_name(&row->ev_name, name, &comparer->map->arena);
	return row;
}

/* A summary that is longer than a step is shared out among all that it covers. */
static void add_to_row(const struct comparer *comparer, struct heat_row *row, enum heat_measure measure,
		       struct sum now, double usual_mean, double allowance)
{
	const struct heat_map *map = comparer->map;
	uint64_t start_ns = comparer->summary->start_ns, length_ns = comparer->summary->length_ns;
	uint64_t last_ns = length_ns > map->step_ns ? start_ns + length_ns - 1 : start_ns;
	double share = length_ns > map->step_ns ? (double)map->step_ns / length_ns : 1;
	double expected_ns = share * now.count * fmax(usual_mean, WORSE_LEAST_LEVEL);

	if (isnan(usual_mean) || now.count <= 0 || last_ns < map->since_ns)
		return;
	for (size_t i = (start_ns - MIN(start_ns, map->since_ns)) / map->step_ns;
	     i < map->step_count && map->since_ns + i * map->step_ns <= last_ns; i++) {
		struct heat_sums *sums = &row->steps[i].of[measure];

		sums->actual_ns += (float)(share * now.time_ns);
		sums->expected_ns += (float)expected_ns;
		sums->allowed_ns += (float)(expected_ns * allowance);
		sums->base_ns += (float)(share * now.count);
		sums->stranger_ns += comparer->has_strangers ? (float)expected_ns : 0;
	}
}

static enum subject overhead_subject(const struct vm_figures *vm)
{
	return vm->figures[SUBJECT_OVERHEAD_WITH_PARTS].count > 0 ? SUBJECT_OVERHEAD_WITH_PARTS
								  : SUBJECT_OVERHEAD_WITHOUT_PARTS;
}

static void compare_vm(struct comparer *comparer, size_t index)
{
	struct vm_figures *vm = &comparer->vms.items[index];
	enum subject overhead = overhead_subject(vm);

	vm->cold_allowance = worse_cold_allowance(
		load_of(comparer, vm, vm->figures[SUBJECT_WORK].count ? SUBJECT_WORK : EXIT_COUNT));
	if (comparer->map->level == HEAT_OF_REASONS) {
		vm->overhead_past = series_of(comparer, vm->key, overhead);
		return;
	}
	vm->row = row_of_machine(comparer, index);
	if (vm->figures[overhead].count > 0)
		add_to_row(comparer, vm->row, HEAT_OVERHEAD, vm->figures[overhead],
			   usual(comparer, vm->key, overhead), vm->cold_allowance);
	if (vm->figures[SUBJECT_WAITING].count > 0)
		add_to_row(comparer, vm->row, HEAT_WAITING, vm->figures[SUBJECT_WAITING],
			   usual(comparer, vm->key, SUBJECT_WAITING),
			   worse_busy_allowance(load_of(comparer, vm, SUBJECT_GUEST_TIME)));
}

/* The overhead of a reason is the share of its VM's working time that it took. */
static void compare_cell(struct comparer *comparer, const struct cell *cell, uint32_t subject,
			 struct past_level usual)
{
	const struct vm_figures *vm = &comparer->vms.items[cell->vm];
	struct heat_row *row = vm->row ?: row_of_reason(comparer, subject);
	struct sum exits = { cell->moments.count, (double)cell->moments.total_ns };
	enum subject overhead = overhead_subject(vm);
	double weight =
		comparer->has_strangers ? 1 : fmin(1, MOST_RATE * usual.rate * vm->present_ns / exits.count);

	if (usual.mean > 0)
		add_to_row(comparer, row, HEAT_LATENCY,
			   (struct sum){ weight * exits.count, weight * exits.time_ns }, usual.mean,
			   vm->cold_allowance);
	if (!vm->row && vm->figures[overhead].count > 0)
		add_to_row(comparer, row, HEAT_OVERHEAD,
			   (struct sum){ vm->figures[overhead].count, exits.time_ns },
			   past_usual_share(&comparer->past, series_of(comparer, vm->key, subject),
					    vm->overhead_past, comparer->summary->start_ns),
			   vm->cold_allowance);
}

static int add_to_map(void *context, const struct summary *summary, struct error *err)
{
	struct comparer *comparer = context;

	if (!comparer_take(comparer, summary))
		return 0;
	for (size_t i = 0; i < summary->vm_count && comparer->by_vm; i++)
		if (comparer->vms.items[i].is_selected)
			comparer->vms.items[i].stay = recall_first_stay(
				comparer, vm_stays_find(comparer->stays, summary, &summary->vms[i], 0));
	comparer->has_strangers = !match_cells(comparer, comparer->by_vm);
	if (comparer->has_strangers)
		match_cells(comparer, false);
	for (size_t i = 0; i < summary->vm_count; i++) {
		comparer->vms.items[i].is_selected &= selection_has_vm(comparer->shown, &summary->vms[i]);
		if (comparer->vms.items[i].is_selected)
			compare_vm(comparer, i);
	}
	for (size_t i = 0; i < summary->cell_count; i++) {
		uint32_t subject = comparer_subject_of(comparer, &summary->cells[i]);

		if (subject != NOT_COMPARED)
			compare_cell(comparer, &summary->cells[i], subject, comparer->usual.items[i]);
	}
	return 0;
}

int heat_compare(struct heat_map *map, const struct selection *selection, bool by_vm, struct error *err)
{
	struct range window = { map->since_ns, map->since_ns + map->step_count * map->step_ns };
	struct comparer comparer = {
		map, selection, *selection, by_vm, worse_judges_whole_vms(selection), .stays = vm_stays_new()
	};
	int ret;

	if (selection_names(selection, SELECT_HOSTS))
		comparer.selection = selection_without(selection, SELECT_VMS);
	past_init(&comparer.past, window.since_ns, window.until_ns, map->step_ns);
	ret = recall_past(&comparer, window.until_ns, err);
	if (ret >= 0)
		ret = comparer_scan(&comparer, NULL, window, map->step_ns, add_to_map, err);
	past_release(&comparer.past);
	keymap_release(&comparer.names);
	reason_index_release(&comparer.reasons);
	vm_stays_free(comparer.stays);
	free(comparer.known_reasons.items);
	free(comparer.subjects.items);
	free(comparer.times.items);
	free(comparer.vms.items);
	free(comparer.usual.items);
	free(comparer.spans.items);
	arena_release(&comparer.arena);
	return ret;
}
