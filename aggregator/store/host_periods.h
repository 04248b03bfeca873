/* host_periods.h: which group and labels each host had when. They follow from the timelines alone. */
#pragma once

#include "aggregator/store/store.h"

/* A time in which a host kept its group and its labels. It ends where the host's next one begins. */
struct host_period {
	const char *host, *host_group;
	struct labels labels;
	uint64_t since_ns; /* of a host's first period, it may be later than the true start */
	bool in_window;	   /* the host has data of this period in the window */
};

/*
 * The periods of all hosts in the window, and for each host the one before it, by host and then time, in
 * `arena`. Those of one host share the pointer `host`.
 */
int store_host_periods(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
		       struct host_period **periods, size_t *count, struct error *err);
