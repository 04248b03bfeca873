/* silent.c: the check for hosts that have stopped reporting. */
#include "aggregator/alerts/checks/silent.h"

#include "aggregator/alerts/checks/describe.h"
#include "aggregator/store/host_state.h"

static bool is_expected(const struct check *check, const struct host *host)
{
	return host->live && check_has_host(check, host->group, host->name, &host->labels);
}

static void judge_silence(struct check *check, const struct step *step)
{
	struct tracker *tracker = &check->tracker;
	struct silence_limits limits = { step->listening_since_ns, check->rule->silent_ns,
					 check->rule->grace_ns };
	bool any_is_new = false;

	for (size_t i = 0; i < step->host_count && !any_is_new; i++) {
		const struct host *host = &step->hosts[i];

		any_is_new = is_expected(check, host) && host_is_silent(host, &limits, step->now_ns) &&
			     !tracker_find(tracker, &(struct scope){ host->group, host->name });
	}
	/*
	 * Hosts that went down together last reported up to a quantum apart. So once one is newly silent,
	 * those that would be by the next step count too, and share its alert.
	 */
	limits.early_ns = any_is_new ? check->rule->step_ns : 0;
	for (size_t i = 0; i < step->host_count; i++) {
		const struct host *host = &step->hosts[i];
		struct scope scope = { host->group, host->name };
		bool is_silent = host_is_silent(host, &limits, step->now_ns);
		struct finding *finding;

		if (!is_expected(check, host))
			continue;
		finding = is_silent ? tracker_raise(tracker, &scope, host->last_seen_ns)
				    : tracker_find(tracker, &scope);
		if (!finding)
			continue;
		if (is_silent)
			finding->onset_ns = host->last_seen_ns;
		finding->state = host->last_seen_ns > finding->onset_ns ? FINDING_CALM : FINDING_BAD;
		if (finding->state == FINDING_BAD)
			finding->figures.value = step->now_ns - MIN(step->now_ns, host->last_seen_ns);
	}
}

static const char *show_duration(const struct check *check, double duration_ns, struct arena *arena)
{
	return arena_strdup(arena, duration_scaled(duration_ns).text);
}

static void describe_silence(struct check *check, struct alert *alert, struct finding **findings,
			     size_t count, struct arena *arena)
{
	alert->summary = arena_printf(arena, "%s stopped reporting", alert_place(alert, arena));
	alert->description = arena_printf(
		arena,
		"Silent: %s. Check the agent and the network; `kvmstat-agg hosts --forget NAME` retires a "
		"host.",
		findings_list(&(struct alert){ 0 }, findings, count, show_duration, check, arena));
}

struct check *silent_check_new(const struct rule *rule, size_t index)
{
	static const struct check_ops ops = { .judge = judge_silence, .describe = describe_silence };
	struct check *check;

	if (index || !rule->silent_ns)
		return NULL;
	check = xcalloc(1, sizeof(*check));
	*check = (struct check){ &ops, "hosts" };
	return check;
}
