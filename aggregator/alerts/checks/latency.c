/* latency.c: the latency check: takes in summaries, and gives verdicts on the regressions it has found. */
#include "aggregator/alerts/checks/latency.h"

#include <stdlib.h>

/* A regression is not over because its guest is less busy, until it costs only this share of `excess`. */
#define NEGLIGIBLE 0.1

/* Which reasons and VMs of a summary an earlier rule takes for itself. */
struct claim {
	bool *reasons, *vms;
};

struct intake {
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

static struct intake intake_of(struct check *check, const struct summary *summary, struct arena *arena)
{
	struct claim own = claim_of(&check->rule->selection, summary, arena);
	struct intake intake = { ARENA_NEW(arena, int, summary->reason_count), own.vms,
				 ARENA_NEW(arena, struct claim, check->rules->list.count) };

	for (size_t i = 0; i < summary->reason_count; i++)
		intake.reasons[i] =
			own.reasons[i] ? baselines_reason(check->baselines, reason_key(&summary->reasons[i]),
							  summary->reasons[i].name)
				       : -1;
	for (const struct rule *earlier = check->rules->list.items; earlier < check->rule; earlier++)
		if (rule_overrides(earlier, check->rule, CHECK_LATENCY) &&
		    selection_has_host(&earlier->selection, summary->host_group, summary->host,
				       &summary->labels))
			intake.claims[intake.claim_count++] = claim_of(&earlier->selection, summary, arena);
	return intake;
}

static bool takes_cell(const struct intake *intake, const struct cell *cell)
{
	for (size_t i = 0; i < intake->claim_count; i++)
		if (intake->claims[i].reasons[cell->reason] && intake->claims[i].vms[cell->vm])
			return false;
	return intake->reasons[cell->reason] >= 0 && intake->vms[cell->vm];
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
	watched->seconds += vm->present_ns ? (double)vm->present_ns / NS_PER_S : host_seconds;
	watched->vcpu_seconds += (double)vm->vcpu_ns / NS_PER_S;
	watched->runq_ns += (double)vm->runq_ns;
	watched->watched_ns += (double)vm->watched_ns;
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
	struct intake intake;

	if (!has_vmexit)
		check->other_events |= summary->events;
	if (!seconds || !check_has_host(check, summary->host_group, summary->host, &summary->labels))
		return 0;
	arena_reset(arena);
	intake = intake_of(check, summary, arena);
	slots = arena_zero(arena, summary->vm_count * sizeof(*slots));
	host = baselines_host(check->baselines, summary->host, summary->host_group, &summary->labels,
			      summary->start_ns + summary->length_ns);
	host->seconds += seconds;
	/* The other kinds are parts of these exits, and would page for the same trouble again. */
	if (check->rule->stands_in && has_vmexit)
		return 0;
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		struct watched_vm *vm;
		struct series *series;

		if (!takes_cell(&intake, cell))
			continue;
		if (!slots[cell->vm].place) {
			vm = host_vm(host, &summary->vms[cell->vm], cell->vm);
			if (!vm)
				continue;
			add_presence(vm, &summary->vms[cell->vm], seconds);
			slots[cell->vm].place = vm - host->vms.items + 1;
		}
		vm = &host->vms.items[slots[cell->vm].place - 1];
		series = vm_series(vm, intake.reasons[cell->reason], slots[cell->vm].next);
		if (series) {
			add_cell(series, &cell->moments);
			slots[cell->vm].next = series - vm->series.items + 1;
		}
	}
	return 0;
}

/* What a finding's scope holds. */
struct reading {
	struct latency_sums sums;
	struct figures figures;
	bool any_present; /* a VM that has a baseline in the scope */
	bool any_stayed;  /* the same, or one that is not known to be elsewhere */
};

static void cover_vm(struct baselines *baselines, const struct finding *finding, struct watched_vm *vm,
		     struct reading *reading)
{
	const char *ev_name = finding->scope.ev_name;
	bool has_baseline = false;

	for (struct series *series = vm->series.items; series < END_OF(&vm->series); series++) {
		struct latency_sums sums;

		if (ev_name && strcmp(ev_name, baselines->reason_names.items[series->reason]))
			continue;
		has_baseline |= series->mean_ns;
		if (!vm->seconds)
			continue;
		if (finding->accepted)
			series_accept(baselines, vm, series);
		series->covered = true;
		sums = series_sums(baselines->rule, vm, series);
		sums_add(&reading->sums, &sums);
	}
	reading->any_present |= has_baseline && vm->seconds;
	reading->any_stayed |= has_baseline && !vm->moved;
	reading->figures.runq_ns += vm->runq_ns;
	reading->figures.watched_ns += vm->watched_ns;
}

/* Keeps the finding's series from being learned, or found again, and sums them. */
static struct reading cover(struct baselines *baselines, const struct finding *finding,
			    struct watched_host *host)
{
	const struct scope *scope = &finding->scope;
	uint64_t key = scope->vm ? vm_key(scope->vm, scope->vm_id ?: "", scope->pid) : 0;
	struct reading reading = { 0 };

	for (size_t i = 0; i < host->vms.count; i++)
		if (!scope->vm || host->vms.items[i].key == key)
			cover_vm(baselines, finding, &host->vms.items[i], &reading);
	baselines->unsaved |= finding->accepted;
	reading.figures.value =
		reading.sums.expected_ns ? reading.sums.actual_ns / reading.sums.expected_ns : 0;
	reading.figures.actual_ns = reading.sums.actual_ns;
	reading.figures.expected_ns = reading.sums.expected_ns;
	reading.figures.exits = reading.sums.exits;
	reading.figures.seconds = host->seconds;
	return reading;
}

static enum finding_state state_on(const struct rule *rule, const struct finding *finding,
				   const struct watched_host *host, const struct reading *reading)
{
	double threshold = finding->shared ? rule->group_ratio : rule->ratio;
	const struct latency_sums *sums = &reading->sums;

	if (!host->seconds)
		return reading->any_stayed ? FINDING_UNKNOWN : FINDING_LEFT;
	if (!reading->any_present)
		return FINDING_LEFT;
	if (finding->accepted || reading->figures.value < calm_ratio(threshold) ||
	    sums->actual_ns - sums->expected_ns < NEGLIGIBLE * rule->excess_ns * host->seconds)
		return FINDING_CALM;
	return sums_is_bad(rule, sums, threshold, host->seconds) ? FINDING_BAD : FINDING_UNSURE;
}

static void review(struct check *check, struct finding *finding, const struct step *step)
{
	struct watched_host *host = baselines_find_host(check->baselines, finding->scope.host ?: "");
	struct reading reading;

	if (!host)
		return;
	reading = cover(check->baselines, finding, host);
	if (step->only_learn)
		return;
	finding->state = state_on(check->rule, finding, host, &reading);
	if (finding->state == FINDING_BAD)
		finding_note(finding, &reading.figures);
}

void latency_raise(struct latency_check *self, struct watched_host *host, struct host_part part, bool shared,
		   const struct step *step)
{
	struct baselines *baselines = self->check.baselines;
	struct tracker *tracker = &self->check.tracker;
	struct scope scope = { keymap_key(&baselines->group_numbers, host->group), host->name };
	uint64_t lasted_ns = tracker->for_steps * MAX(self->check.rule->step_ns, host->seconds * NS_PER_S);
	struct finding *finding;

	if (part.vm) {
		scope.vm = part.vm->name;
		scope.vm_id = *part.vm->id ? part.vm->id : NULL;
		scope.pid = part.vm->pid;
	}
	if (part.reason != ALL_REASONS)
		scope.ev_name = baselines->reason_names.items[part.reason];
	finding = tracker_raise(tracker, &scope, step->end_ns - MIN(step->end_ns, lasted_ns));
	finding->shared = shared;
	finding->change = latency_label_change(baselines, host, step->end_ns, &tracker->arena);
	finding->bad_steps = tracker->for_steps;
	finding->state = FINDING_BAD;
	finding->figures = cover(baselines, finding, host).figures;
}

static void read_gauges(struct check *check, struct arena *arena)
{
	const struct baselines *baselines = check->baselines;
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
	baselines_begin_step(check->baselines, step->start_ns, step->end_ns);
	for (size_t i = 0; i < check->tracker.findings.count; i++)
		review(check, &check->tracker.findings.items[i], step);
	latency_find_regressions(self, step);
	if (step->live)
		read_gauges(check, &self->arena);
}

static void learn(struct check *check, const struct step *step)
{
	baselines_end_step(check->baselines, step->end_ns);
}

static void release(struct check *check)
{
	struct latency_check *self = (struct latency_check *)check;

	baselines_free(check->baselines);
	keymap_release(&self->group_keys);
	free(self->groups.items);
	free(self->by_reason.items);
	free(self->reasons_seen.items);
	free(self->ripe_hosts.items);
	arena_release(&self->arena);
}

struct check *latency_check_new(const struct rule *rule)
{
	static const struct check_ops ops = { add, judge, latency_describe, release, learn };
	struct latency_check *self = xcalloc(1, sizeof(*self));
	struct check *check = &self->check;

	check->ops = &ops;
	check->needs.vms = true;
	check->baselines = baselines_new(rule);
	check->history_ns = (SLOTS + 1) * check->baselines->slot_ns;
	return check;
}
