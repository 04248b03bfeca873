/* top.c: `kvmstat-agg top` feeds the live view from the store or a server. */
#include <stdlib.h>

#include "aggregator/alerts/alert_json.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/queries/explain.h"
#include "common/cli/command.h"
#include "common/top/top.h"

/* Shorter than that of a report, so that a change shows soon. */
#define WINDOW_NS (5 * NS_PER_MINUTE)

struct fleet {
	struct top_source source;
	struct reporter reporter;
	const char *store_options;
};

static int make_report(struct top_source *source, const struct query *query, struct report **out,
		       struct error *err)
{
	struct report *report = NULL;
	int ret = report_new(&report, query, err);

	if (ret == 0)
		ret = reporter_fill(&CONTAINER_OF(source, struct fleet, source)->reporter, report, err);
	if (ret == 0)
		*out = report;
	else
		report_free(report);
	return ret;
}

static int ask_server(struct remote *remote, struct arena *arena, struct alerts *list, struct error *err)
{
	char *json = NULL;
	size_t size_bytes = 0;
	FILE *out = open_memstream(&json, &size_bytes);
	int ret = remote_get(remote, "alerts?firing=yes&format=json", out, err);

	fclose(out);
	if (ret == 0)
		ret = alerts_decode(json, size_bytes, arena, list, err);
	free(json);
	return ret;
}

static int list_alerts(struct top_source *source, struct top_alerts *alerts, struct arena *arena,
		       struct error *err)
{
	const struct reporter *reporter = &CONTAINER_OF(source, struct fleet, source)->reporter;
	struct alerts list = { 0 };
	int ret = reporter->remote ? ask_server(reporter->remote, arena, &list, err)
				   : alert_storage_firing(reporter->store, arena, &list, err);

	alerts->items = ARENA_NEW(arena, struct top_alert, list.count);
	for (size_t i = 0; i < list.count; i++) {
		const struct alert *alert = &list.items[i];

		alerts->items[alerts->count++] =
			(struct top_alert){ alert->summary, alert->host_group, alert->host,
					    alert->vm,	    alert->vm_id,      alert->ev_name };
	}
	return ret;
}

static int explain(struct top_source *source, const struct selection *selection, unsigned width, FILE *out,
		   struct error *err)
{
	struct fleet *fleet = CONTAINER_OF(source, struct fleet, source);

	return explain_selection(&fleet->reporter, selection, fleet->store_options, width, out, err);
}

static int run(const struct invocation *call, struct error *err)
{
	struct fleet fleet = { { "kvmstat-agg top", WINDOW_NS, true, make_report, list_alerts, explain } };
	struct query query = query_from_options(call->options);
	int ret = top_check(&query, err);

	fleet.store_options = endpoint_store_options(call);
	if (ret == 0)
		ret = reporter_open(&fleet.reporter, call->options, err);
	if (ret == 0)
		ret = top_run(&fleet.source, &query, call->options, -1, err);
	reporter_close(&fleet.reporter);
	return ret;
}

const struct command agg_top_command = {
	.name = "top",
	.summary = "watch the fleet live in the terminal",
	.description =
		"It shows the last 5 minutes, slowest first. Enter drills down from group to host, VM, vCPU, "
		"reason and histogram; Esc goes back, x explains a row, and ? lists the keys.",
	.groups = { &top_options, &selection_options, &report_shape_options, &store_options,
		    &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
