/* report.c: `kvmstat-agg report` prints a report, or the slowest single exits. */
#include "aggregator/queries/report.h"
#include "aggregator/queries/reporter.h"
#include "aggregator/queries/slow_exits.h"
#include "common/cli/command.h"

static int print_report(const struct invocation *call, struct error *err)
{
	const struct output *output = options_values(call->options, &output_options);
	struct query query = query_from_options(call->options);
	struct reporter reporter = { 0 };
	struct report *report = NULL;
	int ret;

	query.wants_hints = output_wants_hints(output);
	ret = report_new(&report, &query, err);
	if (ret == 0)
		ret = reporter_open(&reporter, call->options, err);
	if (ret == 0)
		ret = reporter_fill(&reporter, report, err);
	if (ret == 0)
		report_print(stdout, report, output);
	report_free(report);
	reporter_close(&reporter);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	return options_given(call->options, "slower-than") ? endpoint_run(&report_endpoint, call, err)
							   : print_report(call, err);
}

const struct command agg_report_command = {
	.name = "report",
	.summary = "print a report on the fleet",
	.description =
		"By default it has a row for each reason, over the last 15 minutes. Idle exits (halts and "
		"their kin) count only in a report by reason or class, or when --ev-name asks for them.\n\n"
		"  kvmstat-agg report --host-group prod\n"
		"  kvmstat-agg report --group-by vm --sort mean_t --limit 20\n"
		"  kvmstat-agg report --host hv05 --since 2h --time-quantum 10m --no-idle\n"
		"  kvmstat-agg report --vm web-7 --fields +parts,percent_overhead\n"
		"  kvmstat-agg report --vm web-7 --group-by wait\n"
		"  kvmstat-agg report --slower-than 5ms --since 1d --sort time --limit 20",
	.groups = { &slow_exits_options, &selection_options, &report_shape_options, &output_options,
		    &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
