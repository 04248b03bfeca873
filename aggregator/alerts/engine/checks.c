/* checks.c: makes the checks that rules ask for. */
#include "aggregator/alerts/engine/checks.h"

#include <stdlib.h>

/* The check that a stand-in's check waits for: the last one of its kind that is not a stand-in's. */
static const struct check *original_of(const struct checks *checks, const struct alert_kind *kind)
{
	for (size_t i = checks->list.count; i--;)
		if (checks->list.items[i]->tracker.kind == kind && !checks->list.items[i]->rule->stands_in)
			return checks->list.items[i];
	return NULL;
}

static void add_checks(struct checks *checks, const struct rules *rules, const struct rule *rule,
		       const struct alert_kind *kind)
{
	struct check *check;

	for (size_t i = 0; (check = kind->check_new(rule, i)); i++) {
		check->rules = rules;
		check->rule = rule;
		check->needs.hosts = true;
		check->needs.quantum_ns = rule->step_ns;
		check->woken_by = rule->stands_in ? original_of(checks, kind) : NULL;
		check->tracker = (struct tracker){
			.rule = rule,
			.kind = kind,
			.name = arena_printf(options_arena(rule->options), "%s/%s/%s/", rule->name,
					     kind->name, check->detail),
			.for_steps = kind->immediate ? 1 : rule_steps(rule, rule->for_ns),
			.clear_steps = kind->immediate ? 1 : rule_steps(rule, rule->clear_ns),
			.related_ns = kind->related_steps * rule->step_ns,
		};
		*VECTOR_PUSH(&checks->list) = check;
	}
}

struct checks checks_new(const struct rules *rules)
{
	struct checks checks = { 0 };

	for (const struct rule *rule = rules->list.items; rule < END_OF(&rules->list); rule++)
		for (size_t i = 0; i < rule->kind_count; i++)
			add_checks(&checks, rules, rule, rule->kinds[i]);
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
