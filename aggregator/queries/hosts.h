/* hosts.h: the table of hosts, for `kvmstat-agg hosts` and the API. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint hosts_endpoint;
/* Which hosts, and which columns. */
extern const struct option_group hosts_options;

extern const struct column host_columns[];
extern const size_t host_column_count;

struct hosts_config; /* the values of hosts_options */

/* By its group, name, labels and state. */
bool hosts_config_selects(const struct hosts_config *config, const struct host *host, uint64_t now_ns);
