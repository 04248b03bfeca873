/* print.h: alerts as users see them: a table, JSON or CSV. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "common/table/table.h"

/* JSON ({"alerts": [...]}) and CSV have every field. The table has a few, and firing alerts follow in full.
 */
void alerts_print(FILE *out, const struct alerts *list, const struct output *output);
/* One alert as a JSON object. */
void alert_print_json(FILE *out, const struct alert *alert);
