/* rules.h: alert rules as values, and which of them judges a host. engine/rules_file.h reads them. */
#pragma once

#include "aggregator/alerts/kind.h"
#include "common/report/report.h"

/* "p99_t > 2ms" */
struct limit {
	const struct column *column;
	bool below;
	double value;
	const char *text, *amount; /* all of it, and "2ms" */
	struct limit *next;
};

struct rule {
	const char *name, *severity;
	struct selection selection;
	bool overrides; /* it keeps later rules from judging what it selects */
	uint64_t step_ns, delay_ns, for_ns, clear_ns;

	bool latency, overhead;
	double ratio, group_ratio, overhead_ratio;
	uint64_t excess_ns, baseline_ns, lag_ns, warm_up_ns;

	struct limit *limits;
	struct strings by;

	uint64_t silent_ns, grace_ns; /* `silent_ns` and `lossy` are 0 when they are off */
	double lossy;

	/* The kinds that it decides for what it selects, if only by turning them off. */
	const struct alert_kind *kinds[MAX_ALERT_KINDS];
	size_t kind_count;
	/*
	 * A latency rule that names no kind of event is followed by a stand-in for each kind but vmexit: a
	 * copy that judges the hosts which do not measure vmexit. A stand-in borrows all that it points to.
	 */
	bool stands_in;
	int line;
	struct options *options; /* holds its text */
};

/* In the file's order, but for the rule named "default", which is always there and last. */
struct rules {
	VECTOR(struct rule) list;
};

/* A window of the rule as a number of its steps, rounded up. */
static inline unsigned rule_steps(const struct rule *rule, uint64_t window_ns)
{
	return time_ceil(window_ns, rule->step_ns) / rule->step_ns;
}

/* What its checks read: its hosts, with all their VMs and reasons. That is how a VM is known to have left. */
static inline struct selection rule_hosts(const struct rule *rule)
{
	struct selection hosts = selection_without(&rule->selection, SELECT_VMS | SELECT_REASONS);

	hosts.no_idle = false;
	return hosts;
}

/* Whether it sees all exits of its VMs, as their overhead needs. */
static inline bool rule_has_whole_vms(const struct rule *rule)
{
	return rule->selection.event == EVENT_VMEXIT && !selection_narrows(&rule->selection, SELECT_REASONS);
}

/* Whether `earlier` keeps `rule` from judging, in this kind, what both select. */
bool rule_overrides(const struct rule *earlier, const struct rule *rule, const struct alert_kind *kind);
/* Whether the rule selects the host, and no earlier one takes all of it away. */
bool rules_give_host(const struct rules *rules, const struct rule *rule, const struct alert_kind *kind,
		     const char *host_group, const char *host, const struct labels *labels);
