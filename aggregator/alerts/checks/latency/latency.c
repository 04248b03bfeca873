/* latency.c: the latency check: adds summaries to their series, and runs the parts of each step in order. */
#include "aggregator/alerts/checks/latency/latency.h"

#include <stdlib.h>

#include "aggregator/alerts/checks/latency/checkpoint.h"
#include "aggregator/alerts/checks/latency/moved_vms.h"
#include "aggregator/alerts/checks/latency/review.h"
#include "aggregator/alerts/checks/latency/search.h"
#include "aggregator/alerts/checks/latency/text.h"
#include "common/base/log.h"

struct latency_check {
	struct check check;
	struct baselines *baselines;
	struct search *search;
	struct arena arena; /* scratch */
};

struct baselines *latency_baselines(const struct check *check)
{
	return ((const struct latency_check *)check)->baselines;
}

/* The reasons and VMs of a summary that one rule selects. */
struct claim {
	bool *reasons, *vms;
};

/* Which cells of a summary this check takes: those that it selects, and no earlier rule claims. */
struct cell_filter {
	int *reasons; /* numbers, or -1 for those that are not selected */
	bool *vms;
	struct claim *claims;
	size_t claim_count;
};

static struct claim claim_of(const struct selection *selection, const struct summary *summary,
			     struct arena *arena)
{
	struct claim claim = { ARENA_NEW(arena, bool, summary->reason_count),
			       ARENA_NEW(arena, bool, summary->vm_count) };

	for (size_t i = 0; i < summary->reason_count; i++)
		claim.reasons[i] = selection_has_reason(selection, &summary->reasons[i]);
	for (size_t i = 0; i < summary->vm_count; i++)
		claim.vms[i] = selection_has_vm(selection, &summary->vms[i]);
	return claim;
}

static struct cell_filter filter_of(struct check *check, const struct summary *summary, struct arena *arena)
{
	struct claim own = claim_of(&check->rule->selection, summary, arena);
	struct cell_filter filter = { ARENA_NEW(arena, int, summary->reason_count), own.vms,
				      ARENA_NEW(arena, struct claim, check->rules->list.count) };

	for (size_t i = 0; i < summary->reason_count; i++)
		filter.reasons[i] = own.reasons[i] ? baselines_reason(latency_baselines(check),
								      reason_key(&summary->reasons[i]),
								      summary->reasons[i].name)
						   : -1;
	for (const struct rule *earlier = check->rules->list.items; earlier < check->rule; earlier++)
		if (rule_overrides(earlier, check->rule, check->tracker.kind) &&
		    selection_has_host(&earlier->selection, summary->host_group, summary->host,
				       &summary->labels))
			filter.claims[filter.claim_count++] = claim_of(&earlier->selection, summary, arena);
	return filter;
}

static bool takes_cell(const struct cell_filter *filter, const struct cell *cell)
{
	for (size_t i = 0; i < filter->claim_count; i++)
		if (filter->claims[i].reasons[cell->reason] && filter->claims[i].vms[cell->vm])
			return false;
	return filter->reasons[cell->reason] >= 0 && filter->vms[cell->vm];
}

static void add_cell(struct series *series, const struct moments *moments)
{
	double time_ns = moments->total_ns >> 64 ? (double)moments->total_ns : (uint64_t)moments->total_ns;

	series->exits += moments->count;
	series->time_ns += time_ns;
	if (moments->max_ns > LONG_EXIT_NS)
		series->long_squares += moments->m2 + time_ns * time_ns / moments->count;
}

static void add_presence(struct watched_vm *watched, const struct vm *vm, double host_seconds)
{
	watched->seconds += measures_get(&vm->measures, MEASURE_PRESENT_NS)
				    ? (double)measures_get(&vm->measures, MEASURE_PRESENT_NS) / NS_PER_S
				    : host_seconds;
	watched->vcpu_seconds += (double)measures_get(&vm->measures, MEASURE_VCPU_NS) / NS_PER_S;
	watched->runq_ns += (double)measures_get(&vm->measures, MEASURE_RUNQ_NS);
	watched->watched_ns += (double)measures_get(&vm->measures, MEASURE_WATCHED_NS);
}

static int add(struct check *check, const struct summary *summary, struct error *err)
{
	struct arena *arena = &((struct latency_check *)check)->arena;
	double seconds = (double)summary->measured_ns / NS_PER_S;
	bool has_vmexit = summary->events & 1u << EVENT_VMEXIT;
	/* For each VM of the summary: its place on the host plus 1, and the place of its next series. */
	struct {
		size_t place, next;
	} * slots;
	struct watched_host *host;
	struct cell_filter filter;

	if (!has_vmexit)
		check->other_events |= summary->events;
	if (!seconds || !check_has_host(check, summary->host_group, summary->host, &summary->labels))
		return 0;
	arena_reset(arena);
	filter = filter_of(check, summary, arena);
	slots = arena_zero(arena, summary->vm_count * sizeof(*slots));
	host = baselines_host(latency_baselines(check), summary->host, summary->host_group, &summary->labels,
			      summary->start_ns + summary->length_ns);
	host->seconds += seconds;
	/* A stand-in's events are parts of this host's vmexits, and would page for the same trouble again. */
	if (check->rule->stands_in && has_vmexit)
		return 0;
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		struct watched_vm *vm;
		struct series *series;

		if (!takes_cell(&filter, cell))
			continue;
		if (!slots[cell->vm].place) {
			vm = host_vm(host, &summary->vms[cell->vm], cell->vm);
			if (!vm)
				continue;
			add_presence(vm, &summary->vms[cell->vm], seconds);
			slots[cell->vm].place = vm - host->vms.items + 1;
		}
		vm = &host->vms.items[slots[cell->vm].place - 1];
		series = vm_series(vm, filter.reasons[cell->reason], slots[cell->vm].next);
		if (series) {
			add_cell(series, &cell->moments);
			slots[cell->vm].next = series - vm->series.items + 1;
		}
	}
	return 0;
}

static void read_gauges(struct check *check, struct arena *arena)
{
	const struct baselines *baselines = latency_baselines(check);
	size_t group_count = keymap_count(&baselines->group_numbers);
	struct latency_sums *groups = ARENA_NEW(arena, struct latency_sums, group_count);

	check->gauges.count = 0;
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		const struct watched_host *host = &baselines->hosts.items[i];
		struct latency_sums sums =
			part_sums(check->rule, host, (struct host_part){ NULL, ALL_REASONS }, true);

		sums_add(&groups[host->group], &sums);
		if (sums.expected_ns)
			*VECTOR_PUSH(&check->gauges) =
				(struct gauge){ check->rule->name,
						keymap_key(&baselines->group_numbers, host->group),
						host->name, sums.actual_ns / sums.expected_ns };
	}
	for (size_t i = 0; i < group_count; i++)
		if (groups[i].expected_ns)
			*VECTOR_PUSH(&check->gauges) =
				(struct gauge){ check->rule->name, keymap_key(&baselines->group_numbers, i),
						NULL, groups[i].actual_ns / groups[i].expected_ns };
}

static void judge(struct check *check, const struct step *step)
{
	struct latency_check *self = (struct latency_check *)check;

	arena_reset(&self->arena);
	check->unsaved |= baselines_begin_step(self->baselines, step->start_ns, step->end_ns);
	moved_vms_follow(self->baselines, step->end_ns);
	for (size_t i = 0; i < check->tracker.findings.count; i++)
		latency_review(check, self->baselines, &check->tracker.findings.items[i], step);
	search_step(self->search, step);
	if (step->live)
		read_gauges(check, &self->arena);
}

static void describe(struct check *check, struct alert *alert, struct finding **findings, size_t count,
		     struct arena *arena)
{
	latency_describe(check, latency_baselines(check), alert, findings, count, arena);
}

static void learn(struct check *check, const struct step *step)
{
	check->unsaved |= baselines_end_step(latency_baselines(check), step->end_ns);
}

static void save(const struct check *check, uint8_t **data, size_t *size_bytes)
{
	checkpoint_save(latency_baselines(check), data, size_bytes);
}

static int load(struct check *check, const uint8_t *data, size_t size_bytes, uint64_t *until_ns,
		struct error *err)
{
	struct baselines *baselines = latency_baselines(check);
	int ret = checkpoint_load(baselines, data, size_bytes, err);

	/* Baselines that were saved from an empty store must not hide history that was imported since. */
	*until_ns = baselines->hosts.count ? baselines->learned_until_ns : 0;
	return ret;
}

static void warn_unused(const struct check *check)
{
	const struct rule *rule = check->rule;

	log_warning("rule %s judged no latency: it selects no exits, or none with over %s of history",
		    rule->name, duration_exact(rule->warm_up_ns + rule->lag_ns).text);
}

static void release(struct check *check)
{
	struct latency_check *self = (struct latency_check *)check;

	search_free(self->search);
	baselines_free(self->baselines);
	arena_release(&self->arena);
}

struct check *latency_check_new(const struct rule *rule, size_t index)
{
	static const struct check_ops ops = { add, judge, describe, release, learn, save, load, warn_unused };
	struct latency_check *self;

	if (index || !rule->latency)
		return NULL;
	self = xcalloc(1, sizeof(*self));
	self->baselines = baselines_new(rule);
	self->search = search_new(&self->check, self->baselines);
	self->check = (struct check){ &ops, event_names[rule->selection.event], .needs.vms = true,
				      .history_ns = (SLOTS + 1) * self->baselines->slot_ns };
	return &self->check;
}
