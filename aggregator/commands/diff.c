/* diff.c: `kvmstat-agg diff` compares two selections of the store. */
#include "aggregator/queries/diff.h"
#include "common/diff/diff.h"

static int run(const struct invocation *call, struct error *err)
{
	return endpoint_run(&diff_endpoint, call, err);
}

static const struct option_def vs_option = {
	"vs",
	"SELECTION",
	.help = "the selection options that follow are B's; what they leave out stays as it is for A",
};

const struct command agg_diff_command = {
	.name = "diff",
	.summary = "compare two selections, reason by reason and like for like",
	.description = "The selection before --vs is A, and the one after it is B. Other options may stand "
		       "on either side. Idle exits are left out unless --ev-name asks for them.\n\n"
		       "  kvmstat-agg diff --label kernel=6.1.0-25 --vs --label kernel=6.1.0-26\n"
		       "  kvmstat-agg diff --since 2h --until 1h --vs --since 1h --until now\n"
		       "  kvmstat-agg diff --host-group prod --vs --host hv05 --fail-above 20%\n"
		       "  kvmstat-agg diff --since 2h --until 1h --vs --since 1h --until now --group-by vm",
	.groups = { &selection_options, &diff_options, &output_options, &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.divider = &vs_option,
	.divided_group = &selection_options,
	.run = run,
};
