/* settle.h: decides when findings fire and clear, and when their alerts end. */
#pragma once

#include "aggregator/alerts/findings/tracker.h"

/* Fills in what an alert says, from those of its findings that have not cleared. */
typedef void alert_describer(void *context, struct alert *alert, struct finding **findings, size_t count,
			     struct arena *arena);
/* Acts on the states that the findings got in the step that ends at `now_ns`, and resets them. */
void tracker_settle(struct tracker *tracker, uint64_t now_ns, alert_describer *describe, void *context);
