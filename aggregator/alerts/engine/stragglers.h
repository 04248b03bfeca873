/* stragglers.h: live hosts whose summaries for a step have not all arrived when its delay is over. */
#pragma once

#include "aggregator/alerts/checks/check.h"

/* Agents spread their sends over 0.5 ms for each host of their aggregator, so this allows for 60,000 hosts.
 */
#define STRAGGLERS_MAX_WAIT_NS (30 * NS_PER_S)

/* How much longer than its rule's delay the step must wait for them; 0 if there are none. */
uint64_t stragglers_wait_ns(const struct check *check, const struct step *step);
/* When the step is judged: warns of hosts that do report, but too late for it. */
void stragglers_complain(const struct check *check, const struct step *step, uint64_t *complained_ns);
