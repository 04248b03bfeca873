/* hosts.h: how each host is doing, and the table that says so. */
#pragma once

#include "aggregator/store/store.h"

enum host_state {
	HOST_OK,
	HOST_CLONED,  /* two agents report under its name */
	HOST_SILENT,  /* its agent is overdue */
	HOST_STOPPED, /* its agent shut down cleanly */
	HOST_HISTORY, /* known only from replays and imports */
	HOST_STATE_COUNT
};

extern const char *const host_state_names[HOST_STATE_COUNT];

enum host_state host_state(const struct host *host, uint64_t now_ns);

extern const struct column host_columns[];
extern const size_t host_column_count;

/* Those of hosts_endpoint, which prints the table: which hosts, and which columns. */
extern const struct option_group hosts_options;
