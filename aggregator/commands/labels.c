/* labels.c: `kvmstat-agg labels` lists the keys and values of labels, or when they changed. */
#include "aggregator/queries/labels.h"

static int run(const struct invocation *call, struct error *err)
{
	return endpoint_run(&labels_endpoint, call, err);
}

const struct command agg_labels_command = {
	.name = "labels",
	.summary = "list the keys and values of labels, or when they changed",
	.description = "Count is how many hosts or VMs had the label at some time in the window. A change is "
		       "dated by the first summary with the new value, and a move to another group is a "
		       "change of host_group.\n\n"
		       "  kvmstat-agg labels --key kernel\n"
		       "  kvmstat-agg labels --of vm --key project\n"
		       "  kvmstat-agg labels --changes --key kernel,microcode --host hv05",
	.groups = { &labels_options, &output_options, &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
