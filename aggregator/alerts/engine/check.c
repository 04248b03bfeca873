/* check.c: makes the checks that rules ask for, and ends their steps. */
#include "aggregator/alerts/engine/check.h"

#include <stdlib.h>
#include <string.h>

#define RELATED_STEPS 60

static void add_check(struct checks *checks, const struct rules *rules, const struct rule *rule,
		      enum check_kind kind, struct check *check, const char *detail)
{
	struct tracker *tracker = &check->tracker;

	check->rules = rules;
	check->rule = tracker->rule = rule;
	check->needs.hosts = true;
	check->needs.quantum_ns = rule->step_ns;
	tracker->kind = kind;
	tracker->name = arena_printf(options_arena(rule->options), "%s/%s/%s/", rule->name,
				     check_kind_names[kind], detail);
	tracker->for_steps = tracker->for_steps ?: rule_steps(rule, rule->for_ns);
	tracker->clear_steps = tracker->clear_steps ?: rule_steps(rule, rule->clear_ns);
	tracker->related_ns = tracker->related_ns ?: RELATED_STEPS * rule->step_ns;
	*VECTOR_PUSH(&checks->list) = check;
}

struct checks checks_new(const struct rules *rules)
{
	struct checks checks = { 0 };
	const struct check *original = NULL;

	for (size_t i = 0; i < rules->list.count; i++) {
		const struct rule *rule = &rules->list.items[i];
		const char *event = event_names[rule->selection.event];

		if (rule->claims[CHECK_LATENCY] && rule->latency) {
			struct check *check = latency_check_new(rule);

			add_check(&checks, rules, rule, CHECK_LATENCY, check, event);
			if (rule->stands_in)
				check->woken_by = original;
			else
				original = check;
		}
		for (const struct limit *limit = rule->limits; limit; limit = limit->next)
			add_check(&checks, rules, rule, CHECK_LIMIT, limit_check_new(rule, limit),
				  arena_printf(options_arena(rule->options), "%s/%s/%s", event,
					       limit->column->name, limit->below ? "below" : "above"));
		if (rule->claims[CHECK_SILENT] && rule->silent_ns)
			add_check(&checks, rules, rule, CHECK_SILENT, silent_check_new(rule), "hosts");
		if (rule->claims[CHECK_LOSSY] && rule->lossy)
			add_check(&checks, rules, rule, CHECK_LOSSY, lossy_check_new(rule), "hosts");
	}
	return checks;
}

void checks_release(struct checks *checks)
{
	for (size_t i = 0; i < checks->list.count; i++) {
		struct check *check = checks->list.items[i];

		if (check->ops->release)
			check->ops->release(check);
		tracker_release(&check->tracker);
		free(check->gauges.items);
		free(check);
	}
	free(checks->list.items);
	*checks = (struct checks){ 0 };
}

bool check_is_dormant(const struct check *check)
{
	return check->woken_by && !(check->woken_by->other_events & 1u << check->rule->selection.event);
}

bool check_has_host(const struct check *check, const char *host_group, const char *host,
		    const struct labels *labels)
{
	return rules_give_host(check->rules, check->rule, check->tracker.kind, host_group, host, labels);
}

static int compare_name_to_host(const void *name, const void *host)
{
	return strcmp(name, ((const struct host *)host)->name);
}

/* No data will come for a host that was forgotten, or has moved to another group or rule. */
static void withdraw_lost_hosts(struct check *check, const struct step *step)
{
	for (size_t i = 0; i < check->tracker.findings.count; i++) {
		struct finding *finding = &check->tracker.findings.items[i];
		const struct host *host = NULL;

		if (finding->state != FINDING_UNKNOWN)
			continue;
		if (finding->scope.host && step->host_count)
			host = bsearch(finding->scope.host, step->hosts, step->host_count, sizeof(*host),
				       compare_name_to_host);
		for (size_t j = 0; !finding->scope.host && !host && j < step->host_count; j++)
			if (!strcmp(step->hosts[j].group, finding->scope.host_group) &&
			    check_has_host(check, step->hosts[j].group, step->hosts[j].name,
					   &step->hosts[j].labels))
				host = &step->hosts[j];
		if (!host || strcmp(host->group, finding->scope.host_group) ||
		    !check_has_host(check, host->group, host->name, &host->labels))
			finding->state = FINDING_WITHDRAWN;
	}
}

void check_finish_step(struct check *check, const struct step *step)
{
	check->ops->judge(check, step);
	if (step->live && !step->only_learn)
		withdraw_lost_hosts(check, step);
	if (!step->only_learn)
		tracker_settle(&check->tracker, step->end_ns, check_describe, check);
	if (check->ops->learn)
		check->ops->learn(check, step);
	check->fed_until_ns = step->end_ns;
}
