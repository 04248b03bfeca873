/* print.h: alerts as users see them: a table, JSON or CSV; and as they are stored. */
#pragma once

#include "aggregator/alerts/alert.h"

/*
 * JSON ({"alerts": [...]}) has every field, and the newest places of each alert. CSV has no places. The table
 * has a few fields, and the text of those that fire follows it.
 */
void alerts_print(FILE *out, const struct alerts *list, const struct output *output);
/* The same for one alert, with all its places, and with every field for people too. */
void alert_print_in_full(FILE *out, const struct alert *alert, const struct output *output);
/* One alert as the JSON object that alerts_print makes of it. */
void alert_print_json(FILE *out, const struct alert *alert);
/* As they are stored: JSON with all their fields and places. */
char *alerts_encode(const struct alerts *list, struct arena *arena);
