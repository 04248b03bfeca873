/* rules.h: the [alert NAME] sections of a configuration file, and the rule that needs none. */
#pragma once

#include "common/report/report.h"

enum check_kind { CHECK_LATENCY, CHECK_LIMIT, CHECK_SILENT, CHECK_LOSSY, CHECK_KIND_COUNT };
extern const char *const check_kind_names[CHECK_KIND_COUNT];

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
	bool overrides; /* later rules, for what it selects */
	uint64_t step_ns, delay_ns, for_ns, clear_ns;

	bool latency;
	double ratio, group_ratio;
	uint64_t excess_ns, baseline_ns, lag_ns, warm_up_ns;

	struct limit *limits;
	struct strings by;

	uint64_t silent_ns, grace_ns; /* `silent_ns` and `lossy` are 0 when they are off */
	double lossy;

	/* The kinds that it decides for what it selects, if only by turning them off. */
	bool claims[CHECK_KIND_COUNT];
	/*
	 * A latency rule that names no kind of event is followed by a copy for each kind but vmexit, which
	 * judges the hosts that do not measure vmexit. It borrows all that it points to.
	 */
	bool stands_in;
	int line;
	struct options *options; /* holds its text */
};

/* In the file's order, but for the rule named "default", which is always there and last. */
struct rules {
	VECTOR(struct rule) list;
};

/* `path` may be NULL. */
int rules_read(struct rules **out, const char *path, struct error *err);
void rules_free(struct rules *rules);

/* A window of the rule as a number of its steps, rounded up. */
static inline unsigned rule_steps(const struct rule *rule, uint64_t window_ns)
{
	return time_ceil(window_ns, rule->step_ns) / rule->step_ns;
}

/* Whether `earlier` keeps `rule` from judging, in this kind, what both select. Limits all apply. */
bool rule_overrides(const struct rule *earlier, const struct rule *rule, enum check_kind kind);
/* Whether the rule selects the host, and no earlier one takes all of it away. */
bool rules_give_host(const struct rules *rules, const struct rule *rule, enum check_kind kind,
		     const char *host_group, const char *host, const struct labels *labels);
