/* alerts.c: lists the store's alerts, for the command line and the API alike. */
#include "aggregator/queries/alerts.h"

#include "aggregator/alerts/print.h"
#include "aggregator/alerts/storage.h"

#define FIELD(name) offsetof(struct alerts_filter, name)
static const struct option_def defs[] = {
	{ "id", "ID", option_text, FIELD(id), "tell this one in full; the same as giving its ID alone" },
	{ "firing", NULL, option_flag, FIELD(firing), "only those that have not ended" },
	{ "since", "TIME", option_instant, FIELD(selection.since),
	  "only those that fired at some time after this: 2h (that long ago), 14:05, or an RFC 3339 time" },
	{ "until", "TIME", option_instant, FIELD(selection.until), "only those that fired before this" },
	{ "host-group", "GLOBS", selection_option_globs, FIELD(selection.host_groups),
	  "none about other groups; repeatable" },
	{ "host", "GLOBS", selection_option_globs, FIELD(selection.hosts),
	  "none about other hosts; repeatable" },
	{ "label", "KEY=GLOBS", selection_option_label, FIELD(selection.labels),
	  "none about hosts with other labels; repeatable" },
	{ "vm", "GLOBS", selection_option_globs, FIELD(selection.vms), "none about other VMs; repeatable" },
	{ "vm-label", "KEY=GLOBS", selection_option_label, FIELD(selection.vm_labels),
	  "none about VMs with other labels; repeatable" },
	{ "ev-name", "GLOBS", selection_option_globs, FIELD(selection.ev_names),
	  "none about other reasons; repeatable" },
	{ 0 },
};
const struct option_group alerts_filter_options = { "Which alerts", defs, sizeof(struct alerts_filter) };

static int refuse_id(const char *id, struct error *err)
{
	return error_set(
		err, -ENODATA,
		"no alert has the id '%s'; `kvmstat-agg alerts` lists them. Those of a backtest are not "
		"stored: repeat the backtest, or run the command that they give",
		id);
}

/* The firing ones are read first, so an alert that ends between the two reads is not missed. */
int alerts_look_up(struct store *store, const char *id, struct arena *arena, const struct alert **out,
		   struct error *err)
{
	struct alerts list = { 0 };
	int ret = alert_storage_firing(store, arena, &list, err);

	if (ret >= 0 && !alerts_find(&list, id))
		ret = alert_storage_read(store, ALERT_STORAGE_ENDED, id, arena, &list, err);
	*out = alerts_find(&list, id);
	return ret < 0 || *out ? ret : refuse_id(id, err);
}

/* A window is unbounded where it is not given. An alert that names no reason concerns them all. */
static bool is_kept(const struct alert *alert, const struct alerts_filter *filter, uint64_t now_ns)
{
	const struct selection *selection = &filter->selection;

	if ((alert->end_ns && (filter->firing || alert->end_ns < selection_since_ns(selection, now_ns, 0))) ||
	    alert->start_ns > selection_until_ns(selection, now_ns, UINT64_MAX) ||
	    (alert->ev_name && !selection_has_reason(selection, &(struct reason){ .name = alert->ev_name })))
		return false;
	for (size_t i = 0; i < alert->places.count; i++)
		if (place_is_selected(&alert->places.items[i], selection))
			return true;
	return false;
}

int alerts_print_filtered(const struct endpoint_call *call, struct alerts *list, struct arena *arena,
			  struct error *err)
{
	const struct alerts_filter *filter = options_values(call->options, &alerts_filter_options);
	const struct output *output = options_values(call->options, &output_options);
	size_t kept = 0;

	for (const struct alert *alert = list->items; alert < END_OF(list); alert++) {
		/* A store is verified on its own machine, and not through a server. */
		const char *words =
			alert_is_of_store(alert) ? call->store_options : endpoint_call_store_options(call);

		if (filter->id ? !strcmp(alert->id, filter->id) : is_kept(alert, filter, call->now_ns))
			list->items[kept++] = alert_for_store(alert, words, arena);
	}
	list->count = kept;
	if (filter->id && !kept)
		return refuse_id(filter->id, err);
	if (filter->id)
		alert_print_in_full(call->out, list->items, output);
	else if (kept || output->format != FORMAT_TABLE)
		alerts_print(call->out, list, output);
	else
		fputs("No alerts.\n", call->out);
	return 0;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct alerts_filter *filter = options_values(call->options, &alerts_filter_options);
	const struct alert *alert = NULL;
	struct arena arena = { 0 };
	struct alerts list = { 0 };
	uint64_t since_ns, until_ns;
	int ret = 0;

	if (filter->selection.since.kind && filter->selection.until.kind)
		ret = selection_window(&filter->selection, call->now_ns, &since_ns, &until_ns, err);
	if (ret >= 0 && filter->id)
		ret = alerts_look_up(call->store, filter->id, &arena, &alert, err);
	else if (ret >= 0)
		ret = (filter->firing ? alert_storage_firing : alert_storage_all)(call->store, &arena, &list,
										  err);
	if (alert)
		alerts_add(&list, alert, &arena);
	if (ret >= 0)
		ret = alerts_print_filtered(call, &list, &arena, err);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint alerts_endpoint = {
	"alerts", { &alerts_filter_options, &output_options, &endpoint_client_options }, NULL, answer
};
