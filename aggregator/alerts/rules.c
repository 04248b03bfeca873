/* rules.c: decides which rule judges a host. */
#include "aggregator/alerts/rules.h"

static bool rule_has_kind(const struct rule *rule, const struct alert_kind *kind)
{
	for (size_t i = 0; i < rule->kind_count; i++)
		if (rule->kinds[i] == kind)
			return true;
	return false;
}

bool rule_overrides(const struct rule *earlier, const struct rule *rule, const struct alert_kind *kind)
{
	/* A stand-in covers only hosts without vmexit, so it yields to a rule for its kind of event. */
	if (earlier->stands_in && !rule->stands_in)
		return false;
	return !kind->all_rules_apply && earlier->overrides && rule->overrides &&
	       rule_has_kind(earlier, kind) &&
	       (!kind->by_series || earlier->selection.event == rule->selection.event);
}

bool rules_give_host(const struct rules *rules, const struct rule *rule, const struct alert_kind *kind,
		     const char *host_group, const char *host, const struct labels *labels)
{
	for (const struct rule *earlier = rules->list.items; earlier < rule; earlier++) {
		const struct selection *theirs = &earlier->selection;
		bool in_part = kind->by_series && selection_narrows(theirs, SELECT_VMS | SELECT_REASONS);

		if (rule_overrides(earlier, rule, kind) && !in_part &&
		    selection_has_host(theirs, host_group, host, labels))
			return false;
	}
	return selection_has_host(&rule->selection, host_group, host, labels);
}
