/* slow_samples.h: the row in which any backend keeps the slow samples of one summary. */
#pragma once

#include "aggregator/store/arrival.h"
#include "common/wire/codec.h"

/* (start_ns, host, identity) is its key: a row that is written again replaces itself. */
struct slow_row {
	uint64_t start_ns;
	const char *host;
	struct identity identity;
	uint64_t fresh_ns;   /* as arrival_fresh_ns */
	uint64_t longest_ns; /* the duration of its slowest sample */
	struct bytes data;   /* summary_of_slow_samples, in the wire's encoding */
};

/* For an arrival that has slow samples. It borrows the host's name. */
struct slow_row slow_row_of(const struct arrival *arrival, uint64_t now_ns, struct arena *arena);

/* Asks a backend for the rows that start in the window and whose longest_ns is above `longer_than_ns`. */
struct slow_scan {
	uint64_t since_ns, until_ns, longer_than_ns;
	const struct selection *selection; /* a backend may leave out the hosts that it does not name */
	/* Called once for each row, by start_ns within a host. */
	int (*visit)(void *context, struct bytes data, struct error *err);
	void *context;
};
