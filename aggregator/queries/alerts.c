/* alerts.c: lists the store's alerts, for the command line and the API alike. */
#include "aggregator/queries/alerts.h"

#include "aggregator/alerts/print.h"
#include "aggregator/alerts/storage.h"

#define FIELD(name) offsetof(struct alerts_filter, name)
static const struct option_def defs[] = {
	{ "firing", NULL, option_flag, FIELD(firing), "only those that have not ended" },
	{ "since", "TIME", option_instant, FIELD(selection.since),
	  "only those that fired at some time after this: 2h (that long ago), 14:05, or an RFC 3339 time" },
	{ "until", "TIME", option_instant, FIELD(selection.until), "only those that fired before this" },
	{ "host-group", "GLOBS", selection_option_globs, FIELD(selection.host_groups),
	  "none about other groups; repeatable" },
	{ "host", "GLOBS", selection_option_globs, FIELD(selection.hosts),
	  "none about other hosts; repeatable" },
	{ "vm", "GLOBS", selection_option_globs, FIELD(selection.vms), "none about other VMs; repeatable" },
	{ "ev-name", "GLOBS", selection_option_globs, FIELD(selection.ev_names),
	  "none about other reasons; repeatable" },
	{ 0 },
};
const struct option_group alerts_filter_options = { "Which alerts", defs, sizeof(struct alerts_filter) };

void alerts_print_filtered(FILE *out, struct alerts *list, const struct options *options, uint64_t now_ns)
{
	const struct alerts_filter *filter = options_values(options, &alerts_filter_options);
	const struct output *output = options_values(options, &output_options);

	alerts_select(list, &filter->selection, now_ns);
	/* The list is sorted, so the ended ones are at its end. */
	while (filter->firing && list->count && list->items[list->count - 1].end_ns)
		list->count--;
	if (list->count || output->format != FORMAT_TABLE)
		alerts_print(out, list, output);
	else
		fputs("No alerts.\n", out);
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct alerts_filter *filter = options_values(call->options, &alerts_filter_options);
	struct arena arena = { 0 };
	struct alerts list = { 0 };
	uint64_t since_ns, until_ns;
	int ret = 0;

	if (filter->selection.since.kind && filter->selection.until.kind)
		ret = selection_window(&filter->selection, call->now_ns, &since_ns, &until_ns, err);
	if (ret >= 0)
		ret = filter->firing ? alert_storage_firing(call->store, &arena, &list, err)
				     : alert_storage_list(call->store, &filter->selection, call->now_ns,
							  &arena, &list, err);
	if (ret >= 0)
		alerts_print_filtered(call->out, &list, call->options, call->now_ns);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint alerts_endpoint = {
	"alerts", { &alerts_filter_options, &output_options }, NULL, answer
};
