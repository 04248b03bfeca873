/* text.h: what an alert of latency or overhead says. */
#pragma once

#include "aggregator/alerts/checks/check.h"

/* The check's `describe`. */
void text_describe(struct check *check, struct alert *alert, struct finding **findings, size_t count,
		   struct arena *arena);
