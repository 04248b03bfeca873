/*
 * question.h: a command that only reads, written once for the command line, `--server URL` and the API.
 *
 * Its `run` is question_run, and its groups are store_options, remote_options and those of its question.
 */
#pragma once

#include "aggregator/net/remote.h"
#include "common/cli/command.h"

struct asking {
	struct store *store;	       /* open for reading */
	const struct options *options; /* holds the question's groups */
	const struct options *divided; /* as in struct invocation */
	uint64_t now_ns;
	size_t max_rows; /* for store_report */
	FILE *out;
	FILE *aside; /* for what would go to standard error */
};

struct question {
	const char *name; /* "hosts" is served at /api/v1/hosts */
	/*
	 * Whoever has the token may set these, so none may write, or name a file. One is output_options.
	 * Those parsed by option_instant are read in the client's time zone.
	 */
	const struct option_group *groups[COMMAND_MAX_GROUPS + 1];
	const char *divider; /* as in struct command */
	/* Returns a negative errno, or the exit status. A server calls it on several threads at once. */
	int (*answer)(const struct asking *asking, struct error *err);
};

extern const struct question hosts_question, alerts_question, diff_question;

/* Prints the answer of the store, or with --server that of the server. Returns as `answer` does. */
int question_run(const struct question *question, const struct invocation *call, struct error *err);
