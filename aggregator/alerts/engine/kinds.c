/* kinds.c: the table of the kinds of alert. */
#include "aggregator/alerts/engine/kinds.h"

#include "aggregator/alerts/checks/limit.h"
#include "aggregator/alerts/checks/lossy.h"
#include "aggregator/alerts/checks/silent.h"
#include "aggregator/alerts/checks/usual/usual.h"

/* Only what hurts guests, or hides a whole host, is critical and so wakes someone by default. */
const struct alert_kind alert_kinds[] = {
	{ "latency",
	  "critical",
	  usual_check_new,
	  { "latency", "ratio", "group-ratio", "excess", "baseline", "lag", "warm-up", "overhead",
	    "overhead-ratio" },
	  .related_steps = 60,
	  .by_series = true },
	{ "limit", "critical", limit_check_new, { "limit" }, .related_steps = 60, .all_rules_apply = true },
	{ "silent",
	  "critical",
	  silent_check_new,
	  { "silent", "grace" },
	  .related_steps = 15,
	  .immediate = true,
	  .spans_groups = true },
	{ "lossy", "warning", lossy_check_new, { "lossy" }, .related_steps = 60 },
};
const size_t alert_kind_count = ARRAY_SIZE(alert_kinds);
_Static_assert(ARRAY_SIZE(alert_kinds) <= MAX_ALERT_KINDS, "a rule must have room for every kind");
