/* explain.c: `kvmstat-agg explain` says what VMs lost time to, and what to do about it. */
#include "aggregator/queries/explain.h"
#include "common/explain/explain.h"

static int run(const struct invocation *call, struct error *err)
{
	return endpoint_run(&explain_endpoint, call, err);
}

const struct command agg_explain_command = {
	.name = "explain",
	.summary = "say why VMs are slow, who is to blame, and what to do",
	.description = "It lists causes by the time that guests lost to them, in the last 15 minutes unless "
		       "--since says otherwise. For a single VM it also finds when the trouble began, and "
		       "what changed then.\n\n"
		       "  kvmstat-agg explain --vm web-7 --since 'tuesday 14:00' --until 15:00\n"
		       "  kvmstat-agg explain --vm-label project=acme --since 1d\n"
		       "  kvmstat-agg explain --host-group prod --since 1h\n"
		       "  kvmstat-agg explain --alert f69bd170ef11",
	.groups = { &explain_selection_options, &explain_alert_options, &explain_options, &output_options,
		    &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
