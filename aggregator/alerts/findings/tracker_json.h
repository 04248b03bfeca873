/* tracker_json.h: a tracker's findings as they are stored. */
#pragma once

#include "aggregator/alerts/findings/tracker.h"

/* All but the alerts, as JSON. The caller frees it. */
char *tracker_save(const struct tracker *tracker);
/* Replaces the state. On failure it is as it was. */
int tracker_load(struct tracker *tracker, const char *json, const struct alerts *firing, struct error *err);
