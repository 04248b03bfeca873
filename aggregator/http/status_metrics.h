/* status_metrics.h: the part of /metrics that is about agents, alerts and the aggregator itself. */
#pragma once

#include "aggregator/http/readers.h"
#include "aggregator/serve/service.h"

/* If the store cannot be read, it says so in a metric and prints the rest. */
void status_metrics_print(FILE *out, const struct server *server, struct readers *readers);
