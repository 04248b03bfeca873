/* alerts.c: lists the store's alerts, for the command line and the API alike. */
#include "aggregator/queries/alerts.h"

#include "aggregator/alerts/print.h"
#include "aggregator/alerts/storage.h"
#include "common/model/vm_identity.h"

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

struct vm_names {
	struct selection *selection;
	const struct selection *as_given;
	struct keymap added;
	struct arena *arena;
};

static int add_vm_names(void *context, const struct summary *summary, struct error *err)
{
	struct vm_names *names = context;

	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		struct vm unlabelled = vm_identity(vm);
		size_t count = keymap_count(&names->added);
		bool is_selected = selection_has_vm(names->as_given, vm);

		if (is_selected != selection_has_vm(names->as_given, &unlabelled) &&
		    vm_number(&names->added, vm) == count) {
			const char *name =
				*vm->id ? arena_printf(names->arena, "%s@%s", vm->name, vm->id) : vm->name;

			strings_add(&names->selection->vms,
				    arena_printf(names->arena, "%s%s", is_selected ? "" : "!",
						 selection_literal(name, names->arena)),
				    names->arena);
		}
	}
	return 0;
}

/* An alert has no labels of its VM, so the store is asked for the VMs that --vm names by their number. */
static int select_numbered_vms(struct store *store, const struct alerts *list,
			       const struct selection *as_given, struct selection *selection,
			       struct arena *arena, struct error *err)
{
	static const struct report_needs needs = { .hosts = true, .vms = true };
	struct vm_names names = { selection, as_given, .arena = arena };
	struct selection their_hosts = { 0 };
	uint64_t first_ns = UINT64_MAX, last_ns = 0;
	int ret;

	*selection = selection_without(as_given, SELECT_VMS);
	if (!selection_narrows(as_given, SELECT_VMS))
		return 0;
	for (size_t i = 0; i < as_given->vms.count; i++)
		strings_add(&selection->vms, as_given->vms.items[i], arena);
	for (const struct alert *alert = list->items; alert < list->items + list->count; alert++) {
		if (alert->vm && alert->host) {
			const char *host = selection_literal(alert->host, arena);

			if (!strings_contain(&their_hosts.hosts, host))
				strings_add(&their_hosts.hosts, host, arena);
			first_ns = MIN(first_ns, alert->onset_ns);
			last_ns = MAX(last_ns, alert->start_ns);
		}
	}
	if (!last_ns)
		return 0;
	/* Whole days are the cheapest to read, and are kept the longest. */
	ret = store_scan(store, &their_hosts, &needs, time_floor(first_ns, NS_PER_DAY),
			 time_ceil(last_ns + 1, NS_PER_DAY), add_vm_names, &names, err);
	keymap_release(&names.added);
	return ret;
}

int alerts_print_filtered(FILE *out, struct store *store, struct alerts *list, const struct options *options,
			  uint64_t now_ns, struct error *err)
{
	const struct alerts_filter *filter = options_values(options, &alerts_filter_options);
	const struct output *output = options_values(options, &output_options);
	struct arena arena = { 0 };
	struct selection selection;
	int ret = select_numbered_vms(store, list, &filter->selection, &selection, &arena, err);

	alerts_select(list, &selection, now_ns);
	arena_release(&arena);
	if (ret < 0)
		return ret;
	/* The list is sorted, so the ended ones are at its end. */
	while (filter->firing && list->count && list->items[list->count - 1].end_ns)
		list->count--;
	if (list->count || output->format != FORMAT_TABLE)
		alerts_print(out, list, output);
	else
		fputs("No alerts.\n", out);
	return 0;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct alerts_filter *filter = options_values(call->options, &alerts_filter_options);
	struct arena arena = { 0 };
	struct selection any_vm = selection_without(&filter->selection, SELECT_VMS);
	struct alerts list = { 0 };
	uint64_t since_ns, until_ns;
	int ret = 0;

	if (filter->selection.since.kind && filter->selection.until.kind)
		ret = selection_window(&filter->selection, call->now_ns, &since_ns, &until_ns, err);
	if (ret >= 0)
		ret = filter->firing
			      ? alert_storage_firing(call->store, &arena, &list, err)
			      : alert_storage_list(call->store, &any_vm, call->now_ns, &arena, &list, err);
	if (ret >= 0)
		ret = alerts_print_filtered(call->out, call->store, &list, call->options, call->now_ns, err);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint alerts_endpoint = {
	"alerts", { &alerts_filter_options, &output_options }, NULL, answer
};
