/* review.c: makes findings, and gives each its state in every step. */
#include "aggregator/alerts/checks/usual/review.h"

#include <math.h>

#include "aggregator/alerts/checks/usual/learning.h"
#include "aggregator/alerts/checks/usual/overhead.h"
#include "aggregator/alerts/checks/usual/peers.h"

/* A finding whose ratio is still high is calm only once its excess is under this share of the rule's. */
#define NEGLIGIBLE 0.1
#define LONGEST_JOB_NS (12 * NS_PER_HOUR)

/* What a finding's scope did in this step. */
struct reading {
	struct figures figures;
	enum finding_state state;
};

/* Returns whether any of its series in the scope can be judged for the finding's trouble. */
static bool cover_series(struct baselines *self, const struct finding *finding,
			 const struct watched_host *host, struct watched_vm *vm, struct latency_sums *sum)
{
	enum trouble trouble = finding->scope.trouble;
	const char *ev_name = finding->scope.ev_name;
	bool can_judge = false;

	FOR_EACH_SERIES(series, vm) {
		struct latency_sums sums;

		if (ev_name && strcmp(ev_name, host->reasons.items[series->reason].name))
			continue;
		can_judge |= series_can_show(self, trouble, host, series);
		if (!vm->seconds)
			continue;
		if (finding->accepted)
			series_accept(self, vm, series, trouble);
		series->covered |= 1 << trouble;
		sums = series_sums(self, trouble, host, vm, series);
		sums_add(sum, &sums);
		if (sums.actual_ns > sums.expected_ns)
			vm->costs[COST_OVERHEAD].explained_ns +=
				series->time_ns * (1 - sums.expected_ns / sums.actual_ns);
	}
	return can_judge;
}

static enum finding_state latency_state(const struct rule *rule, const struct finding *finding,
					const struct latency_sums *sums, double seconds)
{
	double threshold =
		sums_threshold(rule, finding->scope.trouble, finding->shared ? WIDTH_GROUP : WIDTH_HOST);

	if (!sums->expected_ns && finding->scope.trouble != TROUBLE_SUDDEN)
		return FINDING_UNKNOWN;
	if (sums->actual_ns <= calm_ratio(threshold) * sums->expected_ns ||
	    sums->actual_ns - sums->expected_ns < NEGLIGIBLE * rule->excess_ns * seconds)
		return FINDING_CALM;
	return sums_is_bad(rule, sums, threshold, seconds) ? FINDING_BAD : FINDING_UNSURE;
}

/* Trouble that is still bad after so long is no daily job. A finding that is only slow to clear may be. */
static void forget_habits(const struct baselines *self, const struct finding *finding,
			  struct watched_host *host, uint64_t vm_key)
{
	enum trouble trouble = finding->scope.trouble;

	if (finding->onset_ns + LONGEST_JOB_NS >= self->step->end_ns ||
	    (trouble != TROUBLE_SUDDEN && !trouble_is_overhead(trouble)))
		return;
	FOR_EACH_VM(vm, host)
		if (!finding->scope.vm || vm->key == vm_key)
			habit_forget(&vm->habits[trouble == TROUBLE_SUDDEN ? HABIT_LATENCY
									   : trouble - TROUBLE_WAITING]);
}

static struct reading cover(struct baselines *self, const struct finding *finding, struct watched_host *host)
{
	enum trouble trouble = finding->scope.trouble;
	struct vm named = scope_vm(&finding->scope);
	uint64_t key = vm_hash(&named);
	struct reading reading = { .figures.seconds = host->seconds };
	struct figures *figures = &reading.figures;
	struct latency_sums sums = { 0 };
	bool has_left = true;

	FOR_EACH_VM(vm, host) {
		if (finding->scope.vm && vm->key != key)
			continue;
		/* The VMs of a host that is not heard from have stayed, unless they were seen elsewhere. */
		if (trouble_is_overhead(trouble)
			    ? overhead_review(self, trouble, host, vm, &reading.state, figures)
			    : cover_series(self, finding, host, vm, &sums))
			has_left &= host->seconds ? !vm->seconds : vm->moved;
		/* Whatever is accepted changes what its VMs are expected to lose. */
		if (finding->accepted)
			vm->costs[COST_WAITING].trend = vm->costs[COST_OVERHEAD].trend = host->waiting =
				(struct load_trend){ 0 };
		figures->runq_ns += vm->costs[COST_WAITING].time_ns;
		figures->watched_ns += vm->costs[COST_WAITING].whole_ns;
	}
	if (!trouble_is_overhead(trouble)) {
		reading.state = trouble == TROUBLE_UNLIKE_PEERS
					? peers_judge(self, host, &sums)
					: latency_state(self->rule, finding, &sums, host->seconds);
		figures->actual_ns = sums.actual_ns;
		figures->expected_ns = sums.expected_ns;
		figures->exits = sums.exits;
	}
	/* What is left of a host's trouble in one VM is found anew, as that VM's own. */
	if (figures->vms == 1 && !finding->scope.vm && !finding->shared)
		reading.state = FINDING_CALM;
	if (reading.state == FINDING_BAD)
		forget_habits(self, finding, host, key);
	figures->value = figures->expected_ns ? figures->actual_ns / figures->expected_ns : 0;
	if (finding->accepted && trouble == TROUBLE_UNLIKE_PEERS && figures->value)
		host->standing += logf(figures->value);
	if (finding->accepted && !finding->scope.vm) {
		host->newcomers.trend.y += host->newcomers.drift;
		host->newcomers.drift = 0;
	}
	if (has_left || !host->seconds || finding->accepted)
		reading.state = has_left ? FINDING_LEFT : host->seconds ? FINDING_CALM : FINDING_UNKNOWN;
	self->check.unsaved |= finding->accepted;
	return reading;
}

void review_finding(struct baselines *self, struct finding *finding)
{
	struct watched_host *host = baselines_find_host(self, finding->scope.host ?: "");
	bool is_on = trouble_is_overhead(finding->scope.trouble) ? self->rule->overhead : self->rule->latency;
	struct reading reading = { .state = is_on ? FINDING_UNKNOWN : FINDING_WITHDRAWN };

	if (host && is_on)
		reading = cover(self, finding, host);
	if (self->step->only_learn)
		return;
	finding->state = reading.state;
	if (finding->state == FINDING_BAD)
		finding_note(finding, &reading.figures);
}

struct finding *review_raise(struct baselines *self, enum trouble trouble, struct watched_host *host,
			     struct host_part part, bool shared)
{
	struct tracker *tracker = &self->check.tracker;
	struct scope scope = { keymap_key(&self->group_numbers, host->group), host->name,
			       .trouble = trouble };
	uint64_t now_ns = self->step->end_ns;
	uint64_t lasted_ns = tracker->for_steps * MAX(self->rule->step_ns, host->seconds * NS_PER_S);
	struct finding *finding;

	if (part.vm) {
		scope.vm = part.vm->name;
		scope.vm_id = *part.vm->id ? part.vm->id : NULL;
		scope.pid = part.vm->pid;
	}
	if (part.reason != ALL_REASONS)
		scope.ev_name = host->reasons.items[part.reason].name;
	if (trouble == TROUBLE_ROLLOUT)
		lasted_ns = now_ns - MIN(now_ns, host->changed_ns) + self->rule->step_ns;
	else if (trouble == TROUBLE_DRIFT)
		lasted_ns = DRIFT_HOURS * NS_PER_HOUR;
	finding = tracker_raise(tracker, &scope, now_ns - MIN(now_ns, lasted_ns));
	finding->shared = shared;
	/* A step that is too small to be sudden takes up to two days to show as a drift. */
	finding->change = arena_strdup(
		&tracker->arena,
		baselines_change(self, host,
				 (trouble == TROUBLE_DRIFT ? 4 : 1) * lasted_ns + self->rule->baseline_ns));
	finding->bad_steps = tracker->for_steps;
	finding->state = FINDING_BAD;
	finding->figures = cover(self, finding, host).figures;
	return finding;
}
