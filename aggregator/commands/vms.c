/* vms.c: `kvmstat-agg vms` lists VMs, their labels and their moves. */
#include "aggregator/queries/vms.h"
#include "common/explain/explain.h"

static int run(const struct invocation *call, struct error *err)
{
	return endpoint_run(&vms_endpoint, call, err);
}

const struct command agg_vms_command = {
	.name = "vms",
	.summary = "list the VMs, their labels and their moves",
	.description =
		"It covers the last 15 minutes unless --since says otherwise. A VM has a line for each stay "
		"on a host, and another when its labels change. One that was on a selected host comes with "
		"its stays on other hosts too.\n\n"
		"  kvmstat-agg vms --vm-label project=acme\n"
		"  kvmstat-agg vms --host hv05 --moved --since 1d",
	.groups = { &explain_selection_options, &vms_options, &output_options, &store_options,
		    &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
