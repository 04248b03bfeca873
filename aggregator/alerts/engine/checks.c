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

/* NULL if the rule has no more of this kind. */
static struct check *check_new(const struct rules *rules, const struct rule *rule,
			       const struct alert_kind *kind, size_t index)
{
	struct check *check = kind->check_new(rule, index);

	if (!check)
		return NULL;
	check->rules = rules;
	check->rule = rule;
	check->index = index;
	check->needs.hosts = true;
	check->needs.quantum_ns = rule->step_ns;
	check->tracker = (struct tracker){
		.rule = rule,
		.kind = kind,
		.name = arena_printf(options_arena(rule->options), "%s/%s/%s/", rule->name, kind->name,
				     check->detail),
		.for_steps = kind->immediate ? 1 : rule_steps(rule, rule->for_ns),
		.clear_steps = kind->immediate ? 1 : rule_steps(rule, rule->clear_ns),
		.related_ns = kind->related_steps * rule->step_ns,
	};
	return check;
}

static void check_free(struct check *check)
{
	if (check->ops->release)
		check->ops->release(check);
	tracker_release(&check->tracker);
	free(check->gauges.items);
	free(check);
}

struct checks checks_new(const struct rules *rules)
{
	struct checks checks = { 0 };
	struct check *check;

	for (const struct rule *rule = rules->list.items; rule < END_OF(&rules->list); rule++) {
		for (size_t i = 0; i < rule->kind_count; i++) {
			for (size_t index = 0; (check = check_new(rules, rule, rule->kinds[i], index));
			     index++) {
				check->woken_by =
					rule->stands_in ? original_of(&checks, rule->kinds[i]) : NULL;
				*VECTOR_PUSH(&checks.list) = check;
			}
		}
	}
	return checks;
}

/* The new one stays awake, and so do the stand-ins that the old one has woken. */
void checks_renew(struct checks *checks, size_t at)
{
	struct check *old = checks->list.items[at];

	checks->list.items[at] = check_new(old->rules, old->rule, old->tracker.kind, old->index);
	for (struct check **other = checks->list.items; other < END_OF(&checks->list); other++)
		if ((*other)->woken_by == old)
			(*other)->woken_by = check_is_dormant(*other) ? checks->list.items[at] : NULL;
	check_free(old);
}

void checks_release(struct checks *checks)
{
	for (size_t i = 0; i < checks->list.count; i++)
		check_free(checks->list.items[i]);
	free(checks->list.items);
	*checks = (struct checks){ 0 };
}
