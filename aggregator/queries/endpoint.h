/*
 * endpoint.h: a command that only reads, written once for the command line, `--server URL` and the API.
 *
 * Its `run` is endpoint_run, and its groups are store_options, remote_options and those of its endpoint.
 */
#pragma once

#include "aggregator/queries/remote.h"
#include "common/cli/command.h"

struct endpoint_call {
	struct store *store;	       /* open for reading */
	const struct options *options; /* holds the endpoint's groups */
	const struct options *divided; /* as in struct invocation */
	uint64_t now_ns;
	size_t max_rows; /* for store_report */
	FILE *out;
	FILE *aside; /* for what would go to standard error */
};

struct endpoint {
	const char *name; /* "hosts" is served at /api/v1/hosts */
	/*
	 * Whoever has the token may set these, so none may write, or name a file. One is output_options.
	 * Those parsed by option_instant are read in the client's time zone.
	 */
	const struct option_group *groups[COMMAND_MAX_GROUPS + 1];
	const char *divider; /* as in struct command */
	/* Returns a negative errno, or the exit status. A server calls it on several threads at once. */
	int (*answer)(const struct endpoint_call *request, struct error *err);
};

extern const struct endpoint hosts_endpoint, alerts_endpoint, diff_endpoint;

/* Prints the answer of the store, or with --server that of the server. Returns as `answer` does. */
int endpoint_run(const struct endpoint *endpoint, const struct invocation *call, struct error *err);
