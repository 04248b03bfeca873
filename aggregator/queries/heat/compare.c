/*
 * compare.c: fills a heat map. It reads the past, and then sets each summary of the window against it, as a
 * diff does: VM by VM and reason by reason, or against the host's past where its VMs have none.
 */
#include <stdlib.h>
#include <string.h>

#include "aggregator/queries/heat/map.h"
#include "aggregator/queries/heat/past.h"
#include "common/diff/worse.h"
#include "common/model/reason_index.h"
#include "common/model/vm_identity.h"

#define OPENING_NS (5 * NS_PER_MINUTE)
/* Each minute in which hosts were born costs a scan. The others have a past from their next hour on. */
#define MOST_OPENINGS 32
#define MOST_NAMED_HOSTS 64
#define NOT_COMPARED UINT32_MAX

/* The subjects of a past. Each is a time over a count, and the count of a figure is a time too. */
enum heat_subject {
	SPLIT_OVERHEAD,
	UNSPLIT_OVERHEAD,
	WAITING,
	WORK,	    /* working time, over the VM's time on its host */
	GUEST_TIME, /* the same without overhead */
	EXIT_COUNT, /* stands for the work where that is not measured */
	FIRST_REASON,
};

struct figure {
	double count, time_ns;
};

/* A VM of the summary at hand. */
struct vm_figures {
	bool is_selected;
	struct figure figures[FIRST_REASON];
	uint32_t stay;
	/* Only in the window. */
	struct past_key key;
	double cold_allowance;
	struct heat_row *row;
};

struct comparer {
	struct heat_map *map;
	const struct selection *selection;
	bool by_vm, judges_whole_vms;
	struct past past;
	struct keymap names; /* of hosts and CPU models */
	struct reason_index reasons;
	struct vm_stays *stays;
	uint32_t stay_count;
	const struct keymap *born; /* while openings are read: the hosts whose they are */

	/* Of the summary at hand. */
	const struct summary *summary;
	uint32_t host, cpu;
	VECTOR(struct reason) known_reasons; /* those of the last summary, which most share */
	VECTOR(uint32_t) subjects;	     /* of each reason, or NOT_COMPARED */
	VECTOR(struct working_time) times;
	VECTOR(struct vm_figures) vms;
	VECTOR(double) usual_ns; /* of each cell */
};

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
		if (!selection_has_reason(comparer->selection, reason) ||
		    (reason_is_idle(reason) && !selection_names(comparer->selection, SELECT_REASONS)))
			comparer->subjects.items[i] = NOT_COMPARED;
		else
			comparer->subjects.items[i] =
				FIRST_REASON + reason_index_add(&comparer->reasons, reason, 0);
	}
}

static uint32_t subject_of(const struct comparer *comparer, const struct cell *cell)
{
	if (!comparer->vms.items[cell->vm].is_selected ||
	    (cell->vcpu != VCPU_NONE && !selection_has_vcpu(comparer->selection, cell->vcpu)))
		return NOT_COMPARED;
	return comparer->subjects.items[cell->reason];
}

static void take_figures(const struct comparer *comparer, struct vm_figures *to, const struct vm *vm,
			 const struct working_time *time)
{
	enum overhead_basis basis = working_time_basis(time);
	double present_ns =
		(double)(measures_get(&vm->measures, MEASURE_PRESENT_NS) ?: comparer->summary->measured_ns);
	double working_ns = (double)working_time_ns(time),
	       overhead_ns = (double)working_time_overhead_ns(time);

	to->figures[basis == OVERHEAD_UNMEASURED ? EXIT_COUNT : WORK] =
		(struct figure){ present_ns, working_ns };
	if (!comparer->judges_whole_vms)
		return;
	if (basis == OVERHEAD_WITH_PARTS || basis == OVERHEAD_WITHOUT_PARTS) {
		to->figures[basis == OVERHEAD_WITH_PARTS ? SPLIT_OVERHEAD : UNSPLIT_OVERHEAD] =
			(struct figure){ working_ns, overhead_ns };
		to->figures[GUEST_TIME] = (struct figure){ present_ns, working_ns - overhead_ns };
	}
	if (measures_have(&vm->measures, MEASURE_RUNQ_NS))
		to->figures[WAITING] =
			(struct figure){ (double)measures_get(&vm->measures, MEASURE_WATCHED_NS),
					 (double)measures_get(&vm->measures, MEASURE_RUNQ_NS) };
}

/* Returns false if its host is not selected. */
static bool take_summary(struct comparer *comparer, const struct summary *summary)
{
	const struct selection *selection = comparer->selection;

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
		if (vm->is_selected)
			take_figures(comparer, vm, &summary->vms[i], &comparer->times.items[i]);
	}
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		if (comparer->vms.items[cell->vm].figures[EXIT_COUNT].count &&
		    subject_of(comparer, cell) != NOT_COMPARED)
			comparer->vms.items[cell->vm].figures[EXIT_COUNT].time_ns += cell->moments.count;
	return true;
}

static void remember(struct comparer *comparer, const struct vm_figures *vm, uint32_t subject,
		     struct figure figure)
{
	uint64_t start_ns = comparer->summary->start_ns;

	past_add(&comparer->past, (struct past_key){ PAST_OF_HOST | comparer->host, comparer->cpu, subject },
		 start_ns, comparer->born, figure.count, figure.time_ns);
	if (comparer->by_vm)
		past_add(&comparer->past, (struct past_key){ vm->stay, comparer->cpu, subject }, start_ns,
			 comparer->born, figure.count, figure.time_ns);
}

static int add_to_past(void *context, const struct summary *summary, struct error *err)
{
	struct comparer *comparer = context;

	if (comparer->born &&
	    keymap_find(comparer->born, summary->host, strlen(summary->host)) == KEYMAP_NONE)
		return 0;
	if (!take_summary(comparer, summary))
		return 0;
	for (size_t i = 0; i < summary->vm_count; i++) {
		struct vm_figures *vm = &comparer->vms.items[i];

		/* An opening is read again as a part of its hour. */
		if (vm->is_selected && comparer->by_vm) {
			vm->stay = (comparer->born ? vm_stays_find : vm_stays_add)(comparer->stays, summary,
										   &summary->vms[i], 0);
			comparer->stay_count = MAX(comparer->stay_count, vm->stay + 1);
		}
		for (uint32_t subject = 0; subject < FIRST_REASON; subject++)
			if (vm->figures[subject].count > 0)
				remember(comparer, vm, subject, vm->figures[subject]);
	}
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		uint32_t subject = subject_of(comparer, cell);

		if (subject != NOT_COMPARED)
			remember(comparer, &comparer->vms.items[cell->vm], subject,
				 (struct figure){ cell->moments.count, (double)cell->moments.total_ns });
	}
	return 0;
}

/* A VM's work follows from all of its exits, whichever are selected. */
static int scan(struct comparer *comparer, const struct strings *hosts, struct range range,
		uint64_t quantum_ns, summary_visitor *visit, struct error *err)
{
	struct selection selection = selection_without(comparer->selection, SELECT_REASONS);
	const struct report_needs needs = { .hosts = true,
					    .vms = comparer->by_vm,
					    .vcpus = selection_narrows(&selection, SELECT_VCPUS),
					    .all_events = true,
					    .cell_measures = true,
					    .quantum_ns = quantum_ns };

	selection.no_idle = false;
	if (hosts && hosts->count <= MOST_NAMED_HOSTS)
		selection.hosts = *hosts;
	return store_scan_widened(comparer->map->store, &selection, &needs, range, visit, comparer, err);
}

/* The minute in which a selected host began to report, if it did not before the past begins; else UINT64_MAX.
 */
static uint64_t birth_ns(const struct comparer *comparer, const struct timeline *line)
{
	for (const struct span *span = line->spans; span < line->spans + line->count; span++)
		if (span->until_ns > MAX(span->since_ns, comparer->past.since_ns) &&
		    selection_has_host(comparer->selection, span->profile->host_group, line->host,
				       &span->profile->labels))
			return span->since_ns < comparer->past.since_ns
				       ? UINT64_MAX
				       : time_floor(span->since_ns, NS_PER_MINUTE);
	return UINT64_MAX;
}

/* The latest come first, since those hosts have no other past. */
static int read_openings(struct comparer *comparer, uint64_t until_ns, struct error *err)
{
	const struct heat_map *map = comparer->map;
	struct arena arena = { 0 };
	uint64_t *births_ns = ARENA_NEW(&arena, uint64_t, map->timeline_count);
	int ret = 0;

	for (size_t i = 0; i < map->timeline_count; i++)
		births_ns[i] = birth_ns(comparer, &map->timelines[i]);
	for (int round = 0; round < MOST_OPENINGS && ret >= 0; round++) {
		struct keymap born = { 0 };
		struct strings names = { 0 };
		uint64_t latest_ns = 0;

		for (size_t i = 0; i < map->timeline_count; i++)
			latest_ns = births_ns[i] < until_ns ? MAX(latest_ns, births_ns[i]) : latest_ns;
		if (!latest_ns)
			break;
		for (size_t i = 0; i < map->timeline_count; i++) {
			if (births_ns[i] != latest_ns)
				continue;
			keymap_add_text(&born, map->timelines[i].host);
			strings_add(&names, selection_literal(map->timelines[i].host, &arena), &arena);
		}
		comparer->born = &born;
		ret = scan(comparer, &names, (struct range){ latest_ns, latest_ns + OPENING_NS }, 0,
			   add_to_past, err);
		comparer->born = NULL;
		keymap_release(&born);
		until_ns = latest_ns;
	}
	arena_release(&arena);
	return ret;
}

static uint32_t first_stay(void *context, uint32_t stay)
{
	struct comparer *comparer = context;

	/* A VM may have come while the store was being read. */
	return stay < comparer->stay_count ? vm_stays_first(comparer->stays, stay) : stay;
}

static int read_past(struct comparer *comparer, uint64_t until_ns, struct error *err)
{
	const struct past *past = &comparer->past;
	/* The last period is nobody's past, but VMs are told apart by all of their time. */
	struct range range = { past->since_ns,
			       comparer->by_vm ? until_ns : time_floor(until_ns - 1, past->period_ns) };
	int ret = scan(comparer, NULL, range, past->period_ns, add_to_past, err);

	if (ret >= 0)
		ret = read_openings(comparer, until_ns, err);
	if (ret >= 0 && comparer->by_vm) {
		vm_stays_settle(comparer->stays);
		past_join_stays(&comparer->past, first_stay, comparer);
	}
	return ret;
}

static struct past_series *series_of(const struct comparer *comparer, struct past_key key, uint32_t subject)
{
	key.subject = subject;
	return past_find(&comparer->past, key);
}

static double usual(const struct comparer *comparer, struct past_key key, uint32_t subject)
{
	return past_usual(&comparer->past, series_of(comparer, key, subject), comparer->summary->start_ns,
			  subject >= WORK && subject < FIRST_REASON);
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
	VECTOR_RESERVE(&comparer->usual_ns, summary->cell_count + 1);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		uint32_t subject = subject_of(comparer, cell);
		struct past_key key = comparer->vms.items[cell->vm].key;

		if (subject == NOT_COMPARED)
			continue;
		comparer->usual_ns.items[i] = usual(comparer, key, subject);
		matched += comparer->usual_ns.items[i] > 0 ? cell->moments.count : 0;
		/* A flood of a reason that is new to the host does not make strangers of its VMs. */
		key.owner = PAST_OF_HOST | comparer->host;
		if (by_vm && (comparer->usual_ns.items[i] > 0 || usual(comparer, key, subject) > 0))
			all += cell->moments.count;
	}
	return matched >= WORSE_LEAST_PAIRED_SHARE * all;
}

/* A VM's figure over its usual one. A stranger is merely large or small, so there it is that of its whole
 * host. */
static double load_of(const struct comparer *comparer, const struct vm_figures *vm, uint32_t subject)
{
	struct figure sum = vm->figures[subject];

	if (comparer->by_vm && vm->key.owner & PAST_OF_HOST) {
		sum = (struct figure){ 0 };
		for (size_t i = 0; i < comparer->summary->vm_count; i++) {
			sum.count += comparer->vms.items[i].figures[subject].count;
			sum.time_ns += comparer->vms.items[i].figures[subject].time_ns;
		}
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
		if (stay >= comparer->stay_count || !vm_stays_restarted(comparer->stays, stay))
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
		       struct figure now, double usual_level, double allowance)
{
	const struct heat_map *map = comparer->map;
	uint64_t start_ns = comparer->summary->start_ns, length_ns = comparer->summary->length_ns;
	uint64_t last_ns = length_ns > map->step_ns ? start_ns + length_ns - 1 : start_ns;
	double share = length_ns > map->step_ns ? (double)map->step_ns / length_ns : 1;
	double expected_ns = share * now.count * fmax(usual_level, WORSE_LEAST_LEVEL);

	if (isnan(usual_level) || now.count <= 0 || last_ns < map->since_ns)
		return;
	for (size_t i = (start_ns - MIN(start_ns, map->since_ns)) / map->step_ns;
	     i < map->step_count && map->since_ns + i * map->step_ns <= last_ns; i++) {
		struct heat_sums *sums = &row->steps[i].of[measure];

		sums->actual_ns += (float)(share * now.time_ns);
		sums->expected_ns += (float)expected_ns;
		sums->allowed_ns += (float)(expected_ns * allowance);
		sums->base_ns += (float)(share * now.count);
	}
}

static enum heat_subject overhead_subject(const struct vm_figures *vm)
{
	return vm->figures[SPLIT_OVERHEAD].count > 0 ? SPLIT_OVERHEAD : UNSPLIT_OVERHEAD;
}

static void compare_vm(struct comparer *comparer, size_t index)
{
	struct vm_figures *vm = &comparer->vms.items[index];
	enum heat_subject overhead = overhead_subject(vm);

	vm->cold_allowance =
		worse_cold_allowance(load_of(comparer, vm, vm->figures[WORK].count ? WORK : EXIT_COUNT));
	if (comparer->map->level == HEAT_OF_REASONS)
		return;
	vm->row = row_of_machine(comparer, index);
	if (vm->figures[overhead].count > 0)
		add_to_row(comparer, vm->row, HEAT_OVERHEAD, vm->figures[overhead],
			   usual(comparer, vm->key, overhead), vm->cold_allowance);
	if (vm->figures[WAITING].count > 0)
		add_to_row(comparer, vm->row, HEAT_WAITING, vm->figures[WAITING],
			   usual(comparer, vm->key, WAITING),
			   worse_busy_allowance(load_of(comparer, vm, GUEST_TIME)));
}

/* The overhead of a reason is the share of its VM's working time that it took. */
static void compare_cell(struct comparer *comparer, const struct cell *cell, uint32_t subject,
			 double usual_ns)
{
	const struct vm_figures *vm = &comparer->vms.items[cell->vm];
	struct heat_row *row = vm->row ?: row_of_reason(comparer, subject);
	struct figure exits = { cell->moments.count, (double)cell->moments.total_ns };
	enum heat_subject overhead = overhead_subject(vm);

	if (usual_ns > 0)
		add_to_row(comparer, row, HEAT_LATENCY, exits, usual_ns, vm->cold_allowance);
	if (!vm->row && vm->figures[overhead].count > 0)
		add_to_row(comparer, row, HEAT_OVERHEAD,
			   (struct figure){ vm->figures[overhead].count, exits.time_ns },
			   past_usual_share(&comparer->past, series_of(comparer, vm->key, subject),
					    series_of(comparer, vm->key, overhead),
					    comparer->summary->start_ns),
			   vm->cold_allowance);
}

static int add_to_map(void *context, const struct summary *summary, struct error *err)
{
	struct comparer *comparer = context;

	if (!take_summary(comparer, summary))
		return 0;
	for (size_t i = 0; i < summary->vm_count && comparer->by_vm; i++)
		if (comparer->vms.items[i].is_selected)
			comparer->vms.items[i].stay = first_stay(
				comparer, vm_stays_find(comparer->stays, summary, &summary->vms[i], 0));
	if (!match_cells(comparer, comparer->by_vm))
		match_cells(comparer, false);
	for (size_t i = 0; i < summary->vm_count; i++)
		if (comparer->vms.items[i].is_selected)
			compare_vm(comparer, i);
	for (size_t i = 0; i < summary->cell_count; i++) {
		uint32_t subject = subject_of(comparer, &summary->cells[i]);

		if (subject != NOT_COMPARED)
			compare_cell(comparer, &summary->cells[i], subject, comparer->usual_ns.items[i]);
	}
	return 0;
}

int heat_compare(struct heat_map *map, const struct selection *selection, bool by_vm, struct error *err)
{
	struct range window = { map->since_ns, map->since_ns + map->step_count * map->step_ns };
	struct comparer comparer = { map, selection, by_vm, worse_judges_whole_vms(selection),
				     .stays = vm_stays_new() };
	int ret;

	past_init(&comparer.past, window.since_ns, window.until_ns, map->step_ns);
	ret = read_past(&comparer, window.until_ns, err);
	if (ret >= 0)
		ret = scan(&comparer, NULL, window, map->step_ns, add_to_map, err);
	past_release(&comparer.past);
	keymap_release(&comparer.names);
	reason_index_release(&comparer.reasons);
	vm_stays_free(comparer.stays);
	free(comparer.known_reasons.items);
	free(comparer.subjects.items);
	free(comparer.times.items);
	free(comparer.vms.items);
	free(comparer.usual_ns.items);
	return ret;
}
