/* review.c: makes latency findings, and gives each its state in every step. */
#include "aggregator/alerts/checks/latency/review.h"

#include "aggregator/alerts/checks/latency/text.h"

/* A finding whose ratio is still high is calm only once its excess is under this share of the rule's. */
#define NEGLIGIBLE 0.1

/* What the series within a finding's scope did in this step. */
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

/* Sums the finding's series, and marks them as covered: they are then neither learned from nor found again.
 */
static struct reading cover(struct baselines *baselines, const struct finding *finding,
			    struct watched_host *host)
{
	const struct scope *scope = &finding->scope;
	struct vm vm = scope_vm(scope);
	uint64_t key = vm_hash(&vm);
	struct reading reading = { 0 };

	for (size_t i = 0; i < host->vms.count; i++)
		if (!scope->vm || host->vms.items[i].key == key)
			cover_vm(baselines, finding, &host->vms.items[i], &reading);
	reading.figures.value =
		reading.sums.expected_ns ? reading.sums.actual_ns / reading.sums.expected_ns : 0;
	reading.figures.actual_ns = reading.sums.actual_ns;
	reading.figures.expected_ns = reading.sums.expected_ns;
	reading.figures.exits = reading.sums.exits;
	reading.figures.seconds = host->seconds;
	return reading;
}

static enum finding_state state_of(const struct rule *rule, const struct finding *finding,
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

void latency_review(struct check *check, struct baselines *baselines, struct finding *finding,
		    const struct step *step)
{
	struct watched_host *host = baselines_find_host(baselines, finding->scope.host ?: "");
	struct reading reading;

	if (!host)
		return;
	reading = cover(baselines, finding, host);
	check->unsaved |= finding->accepted;
	if (step->only_learn)
		return;
	finding->state = state_of(check->rule, finding, host, &reading);
	if (finding->state == FINDING_BAD)
		finding_note(finding, &reading.figures);
}

void latency_raise(struct check *check, struct baselines *baselines, struct watched_host *host,
		   struct host_part part, bool shared, const struct step *step)
{
	struct tracker *tracker = &check->tracker;
	struct scope scope = { keymap_key(&baselines->group_numbers, host->group), host->name };
	uint64_t lasted_ns = tracker->for_steps * MAX(check->rule->step_ns, host->seconds * NS_PER_S);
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
	check->unsaved |= finding->accepted;
}
