/* tracker.c: when findings fire and clear, and when their alerts end. */
#include "aggregator/alerts/engine/tracker.h"

#include <stdlib.h>
#include <string.h>

/* A VM that is only paused or restarted is back sooner. */
#define LEFT_STEPS 2
#define RELAPSE_FACTOR 3
#define DIP 0.8
#define UNHEARD_STEPS 15

bool same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

void tracker_release(struct tracker *tracker)
{
	free(tracker->findings.items);
	free(tracker->cleared.items);
	arena_release(&tracker->arena);
	keymap_release(&tracker->index);
}

/* The separator is not UTF-8, so no name has it. */
static char *scope_key(const struct scope *scope)
{
	return xasprintf("%s\xff%s\xff%s\xff%s\xff%s\xff%u", scope->host_group ?: "", scope->host ?: "",
			 scope->vm ?: "", scope->vm_id ?: "", scope->ev_name ?: "", scope->pid);
}

struct finding *tracker_find(struct tracker *tracker, const struct scope *scope)
{
	uint32_t number;
	char *key;

	if (!tracker->findings.count)
		return NULL;
	key = scope_key(scope);
	number = keymap_find(&tracker->index, key, strlen(key));
	free(key);
	return number == KEYMAP_NONE ? NULL : &tracker->findings.items[number];
}

static struct finding finding_copy(const struct finding *finding, struct arena *arena)
{
	struct finding copy = *finding;
	const char **texts[] = { &copy.scope.host_group, &copy.scope.host,    &copy.scope.vm,
				 &copy.scope.vm_id,	 &copy.scope.ev_name, &copy.change };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(arena, *texts[i]);
	return copy;
}

static struct finding *find_or_add(struct tracker *tracker, const struct finding *finding)
{
	char *key = scope_key(&finding->scope);
	uint32_t number = keymap_add(&tracker->index, key, strlen(key));

	free(key);
	if (number == tracker->findings.count)
		*VECTOR_PUSH(&tracker->findings) = finding_copy(finding, &tracker->arena);
	return &tracker->findings.items[number];
}

struct finding *tracker_raise(struct tracker *tracker, const struct scope *scope, uint64_t onset_ns)
{
	return find_or_add(tracker, &(struct finding){ *scope, .onset_ns = onset_ns, .alert = NO_ALERT });
}

/* The step in which trouble ends is only partly bad, and would leave an ended alert understating it. */
void finding_note(struct finding *finding, const struct figures *figures)
{
	finding->dipped =
		finding->fired_ns && !finding->dipped && figures->value < DIP * finding->figures.value;
	if (!finding->dipped)
		finding->figures = *figures;
}

void tracker_compact(struct tracker *tracker)
{
	struct findings old = tracker->findings;
	struct alerts firing = tracker->firing, ended = tracker->ended;
	struct arena old_arena = tracker->arena, *arena = &tracker->arena;
	int *moved_to = ARENA_NEW(&old_arena, int, firing.count);

	*arena = (struct arena){ 0 };
	tracker->findings = (struct findings){ 0 };
	tracker->firing = tracker->ended = (struct alerts){ 0 };
	keymap_reset(&tracker->index);
	for (size_t i = 0; i < firing.count + ended.count; i++) {
		bool was_firing = i < firing.count;
		struct alert copy =
			alert_copy(was_firing ? &firing.items[i] : &ended.items[i - firing.count], arena);

		if (was_firing)
			moved_to[i] = copy.end_ns ? NO_ALERT : (int)tracker->firing.count;
		alerts_add(copy.end_ns ? &tracker->ended : &tracker->firing, &copy, arena);
	}
	for (struct finding *finding = old.items; finding < END_OF(&old); finding++) {
		if (finding->alert != NO_ALERT)
			finding->alert = moved_to[finding->alert];
		find_or_add(tracker, finding);
	}
	for (size_t i = 0; i < tracker->cleared.count; i++)
		tracker->cleared.items[i] = finding_copy(&tracker->cleared.items[i], arena);
	free(old.items);
	arena_release(&old_arena);
}

void tracker_end(struct tracker *tracker, const char *id, bool accepted)
{
	struct alert *alert = alerts_find(&tracker->firing, id);

	if (!alert)
		return;
	for (size_t i = 0; i < tracker->findings.count; i++) {
		struct finding *finding = &tracker->findings.items[i];

		if (accepted && finding->alert == alert - tracker->firing.items) {
			finding->accepted = true;
			finding->calm_steps = 0;
			finding->clear_steps = tracker->clear_steps;
		}
	}
	alert->end_ns = alert->start_ns;
	tracker_compact(tracker);
}

bool finding_has_cleared(const struct finding *finding)
{
	return finding->fired_ns && finding->calm_steps >= finding->clear_steps;
}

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

/* Trouble that comes and goes must stay away longer each time, or it would page at each return. */
static void fire_ripe_findings(struct tracker *tracker, uint64_t now_ns)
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

/* Missing data ends no alert. But a few hosts that died in an incident do not keep it open for the rest. */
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

/* Ends those with no finding left that goes on: with `outcome`, or if that is NULL with their findings'. */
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

	/* An hour is the longest quantum. */
	if (!finding->fired_ns)
		return finding->bad_steps && finding->judged_ns + NS_PER_HOUR >= now_ns;
	if (!outcome_of(finding))
		return true;
	/* It stays in its alert for a while, so that a host near the threshold gets none of its own. */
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

static void describe_alerts(struct tracker *tracker, alert_describer *describe, void *context)
{
	struct finding **members = ARENA_NEW(&tracker->arena, struct finding *, tracker->findings.count);

	for (size_t alert = 0; alert < tracker->firing.count; alert++) {
		bool has_news = !tracker->firing.items[alert].summary;
		size_t count = 0;

		for (size_t i = 0; i < tracker->findings.count; i++) {
			struct finding *finding = &tracker->findings.items[i];

			if (finding->alert == (int)alert && !finding_has_cleared(finding)) {
				members[count++] = finding;
				has_news |= finding->state == FINDING_BAD;
			}
		}
		if (count && has_news)
			describe(context, &tracker->firing.items[alert], members, count, &tracker->arena);
	}
}

void tracker_settle(struct tracker *tracker, uint64_t now_ns, alert_describer *describe, void *context)
{
	tracker->ended = (struct alerts){ 0 };
	tracker->judged_until_ns = now_ns;
	for (size_t i = 0; i < tracker->findings.count; i++)
		count_state(&tracker->findings.items[i], now_ns);
	give_up_on_unheard_hosts(tracker, now_ns);
	end_finished_alerts(tracker, now_ns, NULL);
	drop_finished_findings(tracker, now_ns);
	fire_ripe_findings(tracker, now_ns);
	tracker_place(tracker, now_ns);
	end_finished_alerts(tracker, now_ns, "widened");
	drop_finished_findings(tracker, now_ns);
	describe_alerts(tracker, describe, context);
	for (size_t i = 0; i < tracker->findings.count; i++)
		tracker->findings.items[i].state = FINDING_UNKNOWN;
	tracker_compact(tracker);
}
