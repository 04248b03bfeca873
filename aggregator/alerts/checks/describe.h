/* describe.h: the words that all kinds of alert share: the place, the worst findings, a command and a link.
 */
#pragma once

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/findings/settle.h"

/* Takes the check as its context. Calls its `describe`, and adds the cause, the command and the link. */
alert_describer check_describe;
/* "VM db-05 on hv05", "hv05", "12 hosts of prod" */
const char *alert_place(const struct alert *alert, struct arena *arena);
/* "hv05 (4.9x), hv02 (2.0x) and 3 more", with each value as `show` puts it. */
const char *findings_list(const struct alert *alert, struct finding *const *findings, size_t count,
			  const char *(*show)(const struct check *, double, struct arena *),
			  const struct check *check, struct arena *arena);
