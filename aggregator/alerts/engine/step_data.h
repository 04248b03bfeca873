/*
 * step_data.h: the summaries and hosts of one step. A straggler is a live host whose summaries for it have
 * not all arrived when its delay is over.
 */
#pragma once

#include "aggregator/alerts/checks/check.h"

/* Agents spread their sends over 0.5 ms for each host of their aggregator, so this allows for 60,000. */
#define STRAGGLERS_MAX_WAIT_NS (30 * NS_PER_S)

/* Scans the step; live, also the earlier steps in which quanta began that end in this one. */
int step_scan(struct store *store, const struct step *step, const struct selection *selection,
	      const struct report_needs *needs, summary_visitor *visit, void *context, struct error *err);
/* NULL if it is not known, as in a backtest, or if `name` is NULL. */
const struct host *step_host(const struct step *step, const char *name);

/* How much longer than its rule's delay the step must wait for stragglers; 0 if there are none. */
uint64_t stragglers_wait_ns(const struct check *check, const struct step *step);
/* When the step is judged: warns of hosts that do report, but too late for it. */
void stragglers_complain(const struct check *check, const struct step *step, uint64_t *complained_ns);
