/* describe.h: the words that all kinds of alert share: the place, the worst findings, a command, a link. */
#pragma once

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/findings/settle.h"

/* After a step: for each alert that is new or was bad, calls `describe`, and adds its cause and links. */
void check_describe_alerts(struct check *check);
/* "VM db (instance-05) on hv05", "hv05", "12 hosts of prod" */
const char *alert_place(const struct alert *alert, struct arena *arena);
/* "hv05 (4.9x), hv02 (2.0x) and 3 more", with each value as `show` puts it. */
const char *findings_list(const struct alert *alert, struct finding *const *findings, size_t count,
			  const char *(*show)(const struct check *, double, struct arena *),
			  const struct check *check, struct arena *arena);
