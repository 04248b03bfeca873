/* kind.h: what sets one kind of alert apart from the others. The table of kinds is in engine/kinds.c. */
#pragma once

#include "common/base/util.h"

#define MAX_ALERT_KINDS 8

struct check;
struct rule;

struct alert_kind {
	const char *name;
	const char *severity; /* unless the rule names one */
	/* Makes the rule's check number `index` of this kind. NULL if there is none, or it is off. */
	struct check *(*check_new)(const struct rule *rule, size_t index);
	const char *keys[10];	/* a section with any of these sets the kind up; a NULL ends them */
	unsigned related_steps; /* trouble that starts within this many steps of other trouble may join it */

	bool by_series;	      /* it judges each VM and reason of one kind of event, rather than whole hosts */
	bool all_rules_apply; /* no rule overrides another */
	bool immediate;	      /* it fires and clears in one step, whatever `for` and `clear` say */
	bool spans_groups;    /* several groups in trouble at once are one incident */
};
