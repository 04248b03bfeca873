/* incidents.h: decides which findings are one incident, and so one alert. */
#pragma once

#include "aggregator/alerts/findings/tracker.h"

/* Gives each finding that fired at `now_ns` an alert: an old one, or a new one that may absorb others. */
void incidents_place(struct tracker *tracker, uint64_t now_ns);
