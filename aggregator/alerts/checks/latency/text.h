/* text.h: what a latency alert says. */
#pragma once

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/checks/latency/baselines.h"

/* As `describe` of struct check_ops. */
void latency_describe(const struct check *check, const struct baselines *baselines, struct alert *alert,
		      struct finding **findings, size_t count, struct arena *arena);
/* "kernel from 6.1.0-25 to 6.1.0-26", or NULL if no label of the host changed lately. */
const char *latency_label_change(const struct baselines *baselines, const struct watched_host *host,
				 uint64_t now_ns, struct arena *arena);
