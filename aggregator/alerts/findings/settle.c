/* settle.c: decides when findings fire and clear, and when their alerts end. */
#include "aggregator/alerts/findings/settle.h"

#include "aggregator/alerts/findings/incidents.h"

/* A VM has left after this many steps without exits. One that was paused or restarted is back sooner. */
#define LEFT_STEPS 2
/* See fire_lasting_findings. */
#define RELAPSE_FACTOR 3
/* A finding with no data for this many steps is unheard. */
#define UNHEARD_STEPS 15

static void count_state(struct finding *finding, uint64_t now_ns)
{
	enum finding_state state = finding->state;

	if (state == FINDING_UNKNOWN)
		return;
	finding->judged_ns = now_ns;
	finding->left_steps = state == FINDING_LEFT ? finding->left_steps + 1 : 0;
	finding->bad_steps = state == FINDING_BAD ? finding->bad_steps + 1 : 0;
	if (state == FINDING_CALM || (state != FINDING_BAD && finding_has_cleared(finding)))
		finding->calm_steps++;
	else if (state != FINDING_LEFT)
		finding->calm_steps = 0;
}

/*
 * Fires the findings that have been bad for long enough. One on a host that cleared lately needs
 * RELAPSE_FACTOR times as many calm steps to clear, or trouble that comes and goes would page at each return.
 */
static void fire_lasting_findings(struct tracker *tracker, uint64_t now_ns)
{
	unsigned most_steps = MAX(rule_steps(tracker->rule, tracker->related_ns), tracker->clear_steps);
	uint32_t *took_steps = ARENA_NEW(&tracker->arena, uint32_t, tracker->cleared.count);
	struct keymap hosts = { 0 };
	size_t kept = 0;

	for (size_t i = 0; i < tracker->cleared.count; i++) {
		const struct finding *old = &tracker->cleared.items[i];
		const char *name = old->scope.host ?: old->scope.host_group;

		if (old->judged_ns + tracker->related_ns < now_ns)
			continue;
		took_steps[keymap_add(&hosts, name, strlen(name))] = old->clear_steps;
		tracker->cleared.items[kept++] = *old;
	}
	tracker->cleared.count = kept;
	for (size_t i = 0; i < tracker->findings.count; i++) {
		struct finding *finding = &tracker->findings.items[i];
		const char *name = finding->scope.host ?: finding->scope.host_group;
		uint32_t known;

		if (finding->fired_ns || finding->bad_steps < tracker->for_steps)
			continue;
		known = keymap_find(&hosts, name, strlen(name));
		finding->fired_ns = now_ns;
		finding->clear_steps = known == KEYMAP_NONE
					       ? tracker->clear_steps
					       : MIN(RELAPSE_FACTOR * took_steps[known], most_steps);
	}
	keymap_release(&hosts);
}

/* Why the finding is over, or NULL. */
static const char *outcome_of(const struct finding *finding)
{
	if (finding->state == FINDING_WITHDRAWN)
		return "withdrawn";
	if (finding->left_steps >= LEFT_STEPS)
		return "left";
	return finding_has_cleared(finding) ? "recovered" : NULL;
}

/*
 * Missing data ends no alert. But if all of an alert's findings have cleared except for a minority that is
 * unheard, those are cleared too: hosts that died in an incident must not keep it open.
 */
static void give_up_on_unheard_hosts(struct tracker *tracker, uint64_t now_ns)
{
	struct {
		size_t cleared, unheard, others;
	} *counts = arena_zero(&tracker->arena, tracker->firing.count * sizeof(*counts));
	struct finding *findings = tracker->findings.items;

	for (size_t i = 0; i < tracker->findings.count; i++) {
		if (findings[i].alert == NO_ALERT)
			continue;
		if (outcome_of(&findings[i]))
			counts[findings[i].alert].cleared++;
		else if (findings[i].judged_ns + UNHEARD_STEPS * tracker->rule->step_ns < now_ns)
			counts[findings[i].alert].unheard++;
		else
			counts[findings[i].alert].others++;
	}
	for (size_t i = 0; i < tracker->findings.count; i++) {
		int alert = findings[i].alert;

		if (alert != NO_ALERT && !outcome_of(&findings[i]) && !counts[alert].others &&
		    counts[alert].cleared > counts[alert].unheard)
			findings[i].calm_steps = findings[i].clear_steps;
	}
}

/* Ends each alert whose findings are all over: with `outcome`, or if that is NULL with that of a finding. */
static void end_finished_alerts(struct tracker *tracker, uint64_t now_ns, const char *outcome)
{
	bool *goes_on = ARENA_NEW(&tracker->arena, bool, tracker->firing.count);
	const char **outcomes = ARENA_NEW(&tracker->arena, const char *, tracker->firing.count);

	for (size_t i = 0; i < tracker->findings.count; i++) {
		const struct finding *finding = &tracker->findings.items[i];

		if (finding->alert != NO_ALERT) {
			outcomes[finding->alert] = outcome_of(finding);
			goes_on[finding->alert] |= !outcome_of(finding);
		}
	}
	for (size_t i = 0; i < tracker->firing.count; i++) {
		if (!goes_on[i] && !tracker->firing.items[i].end_ns) {
			tracker->firing.items[i].end_ns = now_ns;
			tracker->firing.items[i].outcome = outcome ?: outcomes[i] ?: "withdrawn";
		}
	}
}

static bool is_worth_keeping(const struct tracker *tracker, const struct finding *finding, uint64_t now_ns)
{
	const struct alert *alert =
		finding->alert == NO_ALERT ? NULL : &tracker->firing.items[finding->alert];

	/* One that has not fired waits for its next step with data for up to an hour, the longest quantum. */
	if (!finding->fired_ns)
		return finding->bad_steps && finding->judged_ns + NS_PER_HOUR >= now_ns;
	if (!outcome_of(finding))
		return true;
	/* A cleared one stays in its alert for a while, so that a relapse does not open a new alert. */
	return alert && !alert->end_ns && finding->state != FINDING_WITHDRAWN && !finding->left_steps &&
	       finding->calm_steps < finding->clear_steps + rule_steps(tracker->rule, tracker->related_ns);
}

static void drop_finished_findings(struct tracker *tracker, uint64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < tracker->findings.count; i++) {
		const struct finding *finding = &tracker->findings.items[i];

		if (is_worth_keeping(tracker, finding, now_ns))
			tracker->findings.items[kept++] = *finding;
		else if (finding_has_cleared(finding) && !finding->accepted)
			*VECTOR_PUSH(&tracker->cleared) = *finding;
	}
	tracker->findings.count = kept;
}

void tracker_settle(struct tracker *tracker, uint64_t now_ns)
{
	tracker->ended = (struct alerts){ 0 };
	tracker->judged_until_ns = now_ns;
	for (size_t i = 0; i < tracker->findings.count; i++)
		count_state(&tracker->findings.items[i], now_ns);
	give_up_on_unheard_hosts(tracker, now_ns);
	end_finished_alerts(tracker, now_ns, NULL);
	drop_finished_findings(tracker, now_ns);
	fire_lasting_findings(tracker, now_ns);
	incidents_place(tracker, now_ns);
	end_finished_alerts(tracker, now_ns, "widened");
	drop_finished_findings(tracker, now_ns);
	for (size_t i = 0; i < tracker->findings.count; i++)
		tracker->findings.items[i].state = FINDING_UNKNOWN;
	tracker_compact(tracker);
}
