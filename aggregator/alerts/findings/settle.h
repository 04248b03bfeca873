/* settle.h: decides when findings fire and clear, and when their alerts end. */
#pragma once

#include "aggregator/alerts/findings/tracker.h"

/* Acts on the states that the findings got in the step that ends at `now_ns`, and resets them. */
void tracker_settle(struct tracker *tracker, uint64_t now_ns);
