/* usual.c: adds summaries to their series, and runs the parts of each step in order. */
#include "aggregator/alerts/checks/usual/usual.h"

#include "aggregator/alerts/checks/usual/checkpoint.h"
#include "aggregator/alerts/checks/usual/learning.h"
#include "aggregator/alerts/checks/usual/moved_vms.h"
#include "aggregator/alerts/checks/usual/review.h"
#include "aggregator/alerts/checks/usual/search.h"
#include "aggregator/alerts/checks/usual/text.h"
#include "common/model/working_time.h"

/* An exit this long may be a pause of the VM rather than work. */
#define LONG_EXIT_NS (10 * NS_PER_MS)

/* The reasons and VMs of a summary that one rule selects. */
struct claim {
	bool *reasons, *vms;
	bool has_overhead; /* that is of whole VMs, so a rule that names reasons has none */
};

/* The claim of this check's rule, and then those of earlier rules, which go before it. */
struct claims {
	struct claim *items;
	size_t count;
};

/* What is known of one VM of a summary, once a cell of it has been taken. */
struct found_vm {
	struct watched_vm *vm;
	size_t next; /* the index of the series that is likely to come next */
};

static struct claim claim_of(const struct rule *rule, const struct summary *summary, struct arena *arena)
{
	struct claim claim = { ARENA_NEW(arena, bool, summary->reason_count),
			       ARENA_NEW(arena, bool, summary->vm_count), rule_has_whole_vms(rule) };

	for (size_t i = 0; i < summary->reason_count; i++)
		claim.reasons[i] = selection_has_reason(&rule->selection, &summary->reasons[i]);
	for (size_t i = 0; i < summary->vm_count; i++)
		claim.vms[i] = selection_has_vm(&rule->selection, &summary->vms[i]);
	return claim;
}

static struct claims claims_of(const struct check *check, const struct summary *summary, struct arena *arena)
{
	struct claims claims = { ARENA_NEW(arena, struct claim, check->rules->list.count), 1 };

	claims.items[0] = claim_of(check->rule, summary, arena);
	for (const struct rule *earlier = check->rules->list.items; earlier < check->rule; earlier++)
		if (rule_overrides(earlier, check->rule, check->tracker.kind) &&
		    selection_has_host(&earlier->selection, summary->host_group, summary->host,
				       &summary->labels))
			claims.items[claims.count++] = claim_of(earlier, summary, arena);
	return claims;
}

/* Whether the check takes the cell; or without one, the overhead of the VM. */
static bool takes(const struct claims *claims, uint32_t vm, const struct cell *cell)
{
	for (const struct claim *claim = claims->items; claim < END_OF(claims); claim++)
		if ((claim->vms[vm] && (cell ? claim->reasons[cell->reason] : claim->has_overhead)) !=
		    (claim == claims->items))
			return false;
	return true;
}

static void add_cell(struct series *series, const struct moments *moments)
{
	double time_ns = moments->total_ns >> 64 ? (double)moments->total_ns : (uint64_t)moments->total_ns;

	series->exits += moments->count;
	series->time_ns += time_ns;
	if (moments->max_ns > LONG_EXIT_NS)
		series->long_squares += moments->m2 + time_ns * time_ns / moments->count;
}

static void add_vm(struct watched_vm *vm, const struct measures *measures, const struct working_time *time,
		   double host_seconds)
{
	enum overhead_basis basis = working_time_basis(time);

	vm->seconds += (double)measures_get(measures, MEASURE_PRESENT_NS) / NS_PER_S ?: host_seconds;
	vm->vcpu_seconds += (double)measures_get(measures, MEASURE_VCPU_NS) / NS_PER_S;
	vm->costs[COST_WAITING].time_ns += (double)measures_get(measures, MEASURE_RUNQ_NS);
	vm->costs[COST_WAITING].whole_ns += (double)measures_get(measures, MEASURE_WATCHED_NS);
	vm->guest_ns += (double)(working_time_ns(time) - working_time_overhead_ns(time));
	if (basis == OVERHEAD_UNMEASURED || basis == OVERHEAD_MIXED)
		return;
	/* Overhead with parts cannot be compared with overhead without. */
	if (basis != vm->overhead_basis)
		vm->costs[COST_OVERHEAD] = (struct vm_cost){ 0 };
	vm->overhead_basis = basis;
	vm->costs[COST_OVERHEAD].time_ns += (double)working_time_overhead_ns(time);
	vm->costs[COST_OVERHEAD].whole_ns += (double)working_time_ns(time);
}

static int add(struct check *check, const struct summary *summary, struct error *err)
{
	struct baselines *self = usual_baselines(check);
	double seconds = (double)summary->measured_ns / NS_PER_S;
	bool has_vmexit = summary->events & 1u << EVENT_VMEXIT;
	struct found_vm *found;
	struct working_time *times;
	struct watched_host *host;
	struct claims claims;

	if (!has_vmexit)
		check->other_events |= summary->events;
	if (!seconds || !check_has_host(check, summary->host_group, summary->host, &summary->labels))
		return 0;
	host = baselines_host(self, summary->host, summary->host_group, &summary->labels,
			      summary->start_ns + summary->length_ns);
	host->seconds += seconds;
	/* A stand-in's events are parts of this host's vmexits, and would page for the same trouble again. */
	if (check->rule->stands_in && has_vmexit)
		return 0;
	arena_reset(&self->scratch);
	claims = claims_of(check, summary, &self->scratch);
	found = ARENA_NEW(&self->scratch, struct found_vm, summary->vm_count);
	times = ARENA_NEW(&self->scratch, struct working_time, summary->vm_count);
	if (rule_has_whole_vms(check->rule))
		working_times_of(summary, times);
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		const struct reason *reason = &summary->reasons[cell->reason];
		struct watched_vm *vm = found[cell->vm].vm;
		struct series *series;

		if (!takes(&claims, cell->vm, cell))
			continue;
		if (!vm && (vm = found[cell->vm].vm = host_vm(host, &summary->vms[cell->vm]))) {
			if (!vm->seconds)
				*VECTOR_PUSH(&host->running) = vm;
			add_vm(vm, &summary->vms[cell->vm].measures, &times[cell->vm], seconds);
			vm->has_overhead = takes(&claims, cell->vm, NULL);
		}
		series = vm ? vm_series(host, vm, reason_key(reason), reason->name, found[cell->vm].next)
			    : NULL;
		if (series) {
			add_cell(series, &cell->moments);
			found[cell->vm].next = series - vm->series.items + 1;
		}
	}
	return 0;
}

static void add_gauge(struct baselines *self, uint32_t group, const char *host,
		      const struct latency_sums *sums)
{
	if (sums->expected_ns)
		*VECTOR_PUSH(&self->check.gauges) =
			(struct gauge){ self->rule->name, keymap_key(&self->group_numbers, group), host,
					sums->actual_ns / sums->expected_ns };
}

static void read_gauges(struct baselines *self)
{
	size_t group_count = keymap_count(&self->group_numbers);
	struct latency_sums *groups = ARENA_NEW(&self->scratch, struct latency_sums, group_count);

	self->check.gauges.count = 0;
	FOR_EACH_HOST(host, self) {
		struct latency_sums sums =
			part_sums(self, TROUBLE_SUDDEN, host, (struct host_part){ NULL, ALL_REASONS }, true);

		sums_add(&groups[host->group], &sums);
		add_gauge(self, host->group, host->name, &sums);
	}
	for (size_t i = 0; i < group_count; i++)
		add_gauge(self, i, NULL, &groups[i]);
}

static void judge(struct check *check, const struct step *step)
{
	struct baselines *self = usual_baselines(check);

	arena_reset(&self->scratch);
	self->step = step;
	learning_begin_step(self);
	moved_vms_follow(self);
	FOR_EACH_HOST(host, self)
		FOR_EACH_RUNNING_VM(vm, host)
			sums_prepare(self, vm);
	for (size_t i = 0; i < check->tracker.findings.count; i++)
		review_finding(self, &check->tracker.findings.items[i]);
	if (self->rule->latency)
		search_latency(self);
	for (enum trouble trouble = TROUBLE_WAITING; self->rule->overhead && trouble <= TROUBLE_OVERHEAD;
	     trouble++)
		search_overhead(self, trouble);
	if (step->live && self->rule->latency)
		read_gauges(self);
}

static void learn(struct check *check, const struct step *step)
{
	learning_end_step(usual_baselines(check));
}

static void release(struct check *check)
{
	baselines_release(usual_baselines(check));
}

struct check *usual_check_new(const struct rule *rule, size_t index)
{
	static const struct check_ops ops = {
		.add = add,
		.judge = judge,
		.describe = text_describe,
		.release = release,
		.learn = learn,
		.save = checkpoint_save,
		.load = checkpoint_load,
	};
	struct baselines *self;

	if (index || !(rule->latency || rule->overhead))
		return NULL;
	self = xcalloc(1, sizeof(*self));
	baselines_init(self, rule);
	self->check = (struct check){ &ops, event_names[rule->selection.event],
				      .needs = { .vms = true, .all_events = rule_has_whole_vms(rule) },
				      .history_ns = (SLOTS + 1) * self->slot_ns,
				      .days_ns = TREND_YOUTH_HOURS * NS_PER_HOUR };
	self->check.if_unused = arena_printf(
		&self->arena, "rule %s judged no %s: it selects no exits, or none with over %s of history",
		rule->name, rule->latency ? "latency" : "overhead",
		duration_exact(rule->warm_up_ns + rule->lag_ns).text);
	return &self->check;
}
