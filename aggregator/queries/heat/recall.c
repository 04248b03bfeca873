/* recall.c: reads the periods before a window, the openings of young hosts, and where VMs have come from. */
#include "aggregator/queries/heat/recall.h"

#include <string.h>

#define OPENING_NS (5 * NS_PER_MINUTE)
/* Each minute in which hosts were born costs a scan. The others have a past from their next hour on. */
#define MOST_OPENINGS 32
/* VMs that have moved in are looked for on other hosts, unless there are more than this. */
#define MOST_ARRIVALS 32
#define SELECT_OF_HOSTS (SELECT_HOST_GROUPS | SELECT_HOSTS | SELECT_LABELS)

static void remember(struct comparer *comparer, const struct vm_figures *vm, uint32_t subject,
		     struct sum figure)
{
	struct past_sums sums = { figure.count, figure.time_ns, vm->present_ns };
	struct past_key key = { PAST_OF_HOST | comparer->host, comparer->cpu, subject };

	if (!comparer->follows_arrivals)
		past_add(&comparer->past, key, comparer->summary->start_ns, comparer->born, sums);
	key.owner = vm->stay;
	if (comparer->by_vm)
		past_add(&comparer->past, key, comparer->summary->start_ns, comparer->born, sums);
}

static void extend_stay(struct comparer *comparer, uint32_t stay, const struct vm *vm)
{
	const struct summary *summary = comparer->summary;
	struct stay_span *span;

	if (stay == comparer->spans.count)
		*VECTOR_PUSH(&comparer->spans) = (struct stay_span){
			vm_can_be_followed(vm) ? selection_vm_literal(vm, &comparer->arena) : NULL, UINT64_MAX
		};
	span = &comparer->spans.items[stay];
	span->since_ns = MIN(span->since_ns, summary->start_ns);
	span->until_ns = MAX(span->until_ns, summary->start_ns + summary->length_ns);
}

static int add_to_past(void *context, const struct summary *summary, struct error *err)
{
	struct comparer *comparer = context;

	if (comparer->born &&
	    keymap_find(comparer->born, summary->host, strlen(summary->host)) == KEYMAP_NONE)
		return 0;
	if (comparer->follows_arrivals &&
	    selection_has_host(comparer->shown, summary->host_group, summary->host, &summary->labels))
		return 0;
	if (!comparer_take(comparer, summary))
		return 0;
	for (size_t i = 0; i < summary->vm_count; i++) {
		struct vm_figures *vm = &comparer->vms.items[i];

		/* An opening is read again as a part of its hour. */
		if (vm->is_selected && comparer->by_vm) {
			vm->stay = (comparer->born ? vm_stays_find : vm_stays_add)(comparer->stays, summary,
										   &summary->vms[i], 0);
			extend_stay(comparer, vm->stay, &summary->vms[i]);
		}
		for (uint32_t subject = 0; subject < FIRST_REASON; subject++)
			if (vm->figures[subject].count > 0)
				remember(comparer, vm, subject, vm->figures[subject]);
	}
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		uint32_t subject = comparer_subject_of(comparer, cell);

		if (subject != NOT_COMPARED)
			remember(comparer, &comparer->vms.items[cell->vm], subject,
				 (struct sum){ cell->moments.count, (double)cell->moments.total_ns });
	}
	return 0;
}

/* The minute in which a selected host began to report; UINT64_MAX if that was before the past begins. */
static uint64_t birth_ns(const struct comparer *comparer, const struct timeline *line)
{
	for (const struct span *span = line->spans; span < line->spans + line->count; span++)
		if (span->until_ns > MAX(span->since_ns, comparer->past.since_ns) &&
		    selection_has_host(&comparer->selection, span->profile->host_group, line->host,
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
		ret = comparer_scan(comparer, &names, (struct range){ latest_ns, latest_ns + OPENING_NS }, 0,
				    add_to_past, err);
		comparer->born = NULL;
		keymap_release(&born);
		until_ns = latest_ns;
	}
	arena_release(&arena);
	return ret;
}

/* The past of a VM that has moved to a selected host lies on others. */
static int read_arrivals(struct comparer *comparer, struct range range, struct error *err)
{
	const struct heat_map *map = comparer->map;
	struct selection own = comparer->selection;
	struct strings arrivals = { 0 };
	uint64_t first_ns = UINT64_MAX;
	int ret;

	for (const struct timeline *line = map->timelines; line < map->timelines + map->timeline_count;
	     line++)
		first_ns = line->count ? MIN(first_ns, MAX(line->spans->since_ns, range.since_ns)) : first_ns;
	for (const struct stay_span *span = comparer->spans.items; span < END_OF(&comparer->spans); span++)
		if (span->literal && span->until_ns > map->since_ns &&
		    time_floor(span->since_ns, comparer->past.period_ns) > first_ns)
			strings_add(&arrivals, span->literal, &comparer->arena);
	if (!arrivals.count || arrivals.count > MOST_ARRIVALS)
		return 0;
	comparer->selection = selection_without(&own, SELECT_OF_HOSTS | SELECT_VMS);
	comparer->selection.vms = arrivals;
	comparer->follows_arrivals = true;
	ret = comparer_scan(comparer, NULL, range, comparer->past.period_ns, add_to_past, err);
	comparer->follows_arrivals = false;
	comparer->selection = own;
	return ret;
}

uint32_t recall_first_stay(void *context, uint32_t stay)
{
	struct comparer *comparer = context;

	/* A VM may have come while the store was being read. */
	return stay < comparer->spans.count ? vm_stays_first(comparer->stays, stay) : stay;
}

int recall_past(struct comparer *comparer, uint64_t until_ns, struct error *err)
{
	const struct past *past = &comparer->past;
	/* The last period is no step's past. It is read only where VMs must be told apart. */
	struct range range = { past->since_ns,
			       comparer->by_vm ? until_ns : time_floor(until_ns - 1, past->period_ns) };
	int ret = comparer_scan(comparer, NULL, range, past->period_ns, add_to_past, err);

	if (ret >= 0 && comparer->by_vm && selection_narrows(comparer->shown, SELECT_OF_HOSTS))
		ret = read_arrivals(comparer, range, err);
	if (ret >= 0)
		ret = read_openings(comparer, until_ns, err);
	if (ret >= 0 && comparer->by_vm) {
		vm_stays_settle(comparer->stays);
		past_join_stays(&comparer->past, recall_first_stay, comparer);
	}
	return ret;
}
