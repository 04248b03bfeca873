/*
 * endpoint.h: a query that only reads, written once for the command line, `--server URL` and the API.
 *
 * A command made of one calls endpoint_run, and takes store_options, remote_options and the endpoint's
 * groups.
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
	FILE *aside;		   /* for what would go to standard error */
	const char *store_options; /* those of endpoint_store_options; in a server, its own */
};

struct api_endpoint {
	const char *name; /* "hosts" is served at /api/v1/hosts */
	/*
	 * Whoever has the token may set these, so no option may write, or name a file.
	 * Those parsed by option_instant are read in the client's time zone.
	 */
	const struct option_group *groups[COMMAND_MAX_GROUPS + 1];
	const char *divider; /* as in struct command */
	/* Returns a negative errno, or the exit status. A server calls it on several threads at once. */
	int (*answer)(const struct endpoint_call *call, struct error *err);
	const char *content_type; /* for one that takes no --format; NULL is JSON */
};

/* What a client tells a server whose answer has commands in it. Its value is a const char *. */
extern const struct option_group endpoint_client_options;

/*
 * The options that were typed to name the store or the server, such as " --data-dir x"; or "". A command that
 * is printed repeats them, with whole paths, so that it can be pasted anywhere. None of them is a secret.
 */
const char *endpoint_store_options(const struct invocation *invocation);
/* Those that the commands of an answer repeat: the client's, if it sent any. */
const char *endpoint_call_store_options(const struct endpoint_call *call);

/* Prints the answer of the store, or with --server that of the server. Returns as `answer` does. */
int endpoint_run(const struct api_endpoint *endpoint, const struct invocation *invocation, struct error *err);
