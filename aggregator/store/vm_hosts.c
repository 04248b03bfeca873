/* vm_hosts.c: the hosts on which selected VMs ran in a window, or last ran before it. */
#include "aggregator/store/vm_hosts.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/coverage.h"
#include "common/model/vm_identity.h"

/* How far from the window a VM is looked for. */
#define SEARCH_NS (30 * NS_PER_DAY)

static const struct report_needs only_names = { .hosts = true, .vms = true, .only_totals = true };

struct vm_hosts {
	struct store *store;
	const struct selection *selection;
	struct keymap names;
	/* The selected VMs of the window, and how long each was on any host. */
	struct keymap vms;
	VECTOR(u128) present_ns;
	u128 whole_window_ns; /* a VM that was present for this long lacks no data */
	struct arena arena;
};

struct vm_hosts *vm_hosts_new(struct store *store, const struct selection *selection)
{
	struct vm_hosts *hosts = xcalloc(1, sizeof(*hosts));

	hosts->store = store;
	hosts->selection = selection;
	return hosts;
}

void vm_hosts_free(struct vm_hosts *hosts)
{
	if (!hosts)
		return;
	keymap_release(&hosts->names);
	keymap_release(&hosts->vms);
	free(hosts->present_ns.items);
	arena_release(&hosts->arena);
	free(hosts);
}

static bool is_selected(const struct selection *selection, const struct summary *summary, const struct vm *vm)
{
	return selection_has_vm(selection, vm) &&
	       selection_has_host(selection, summary->host_group, summary->host, &summary->labels);
}

static u128 *presence_of(struct vm_hosts *hosts, const struct vm *vm)
{
	uint32_t number = vm_number(&hosts->vms, vm);

	if (number == hosts->present_ns.count)
		*VECTOR_PUSH(&hosts->present_ns) = 0;
	return &hosts->present_ns.items[number];
}

void vm_hosts_add(struct vm_hosts *hosts, const struct summary *summary)
{
	bool found = false;

	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		if (!is_selected(hosts->selection, summary, vm))
			continue;
		found = true;
		if (vm_can_be_followed(vm))
			*presence_of(hosts, vm) += measures_get(&vm->measures, MEASURE_PRESENT_NS);
	}
	if (found)
		keymap_add_text(&hosts->names, summary->host);
}

/* A VM that is known to have spent the whole window elsewhere does not count. */
static int take_host(void *context, const struct summary *summary, struct error *err)
{
	struct vm_hosts *hosts = context;

	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		if (is_selected(hosts->selection, summary, vm) &&
		    (!hosts->whole_window_ns || *presence_of(hosts, vm) < hosts->whole_window_ns)) {
			keymap_add_text(&hosts->names, summary->host);
			break;
		}
	}
	return 0;
}

int vm_hosts_search(struct vm_hosts *hosts, struct range range, struct error *err)
{
	struct scan scan = {
		.selection = hosts->selection, .needs = &only_names, .visit = take_host, .context = hosts
	};

	return plan_and_scan(hosts->store, scan, range, err);
}

static int latest_first(const void *a, const void *b)
{
	return COMPARE(((const struct absent_host *)b)->last_ns, ((const struct absent_host *)a)->last_ns);
}

/* Each host is judged by its last day, so that those that fell silent on one day share a scan. */
int vm_hosts_add_absent(struct vm_hosts *hosts, const struct fleet *fleet, struct range window,
			uint64_t now_ns, struct error *err)
{
	struct selection selection = *hosts->selection;
	struct scan scan = {
		.selection = &selection, .needs = &only_names, .visit = take_host, .context = hosts
	};
	size_t count;
	struct absent_host *absences = coverage_absences(fleet, window, now_ns, &count);
	struct extent extent = count ? coverage_extent(fleet, window) : (struct extent){ 0 };
	struct range data = range_intersect(extent.range, window);
	int ret = 0;

	if (data.since_ns + extent.longest_quantum_ns < data.until_ns)
		hosts->whole_window_ns = data.until_ns - data.since_ns - extent.longest_quantum_ns;
	qsort(absences, count, sizeof(*absences), latest_first);
	for (size_t i = 0; i < count && ret >= 0 && absences[i].last_ns + SEARCH_NS > window.since_ns;) {
		uint64_t day_ns = time_floor(absences[i].last_ns, NS_PER_DAY);

		selection.hosts = (struct strings){ 0 };
		for (; i < count && absences[i].last_ns >= day_ns; i++)
			if (!vm_hosts_have(hosts, absences[i].host))
				strings_add(&selection.hosts,
					    selection_literal(absences[i].host, &hosts->arena),
					    &hosts->arena);
		if (selection.hosts.count)
			ret = plan_and_scan(
				hosts->store, scan,
				(struct range){ day_ns, MIN(day_ns + NS_PER_DAY, window.since_ns) }, err);
	}
	return ret;
}

const struct keymap *vm_hosts_names(const struct vm_hosts *hosts)
{
	return &hosts->names;
}

bool vm_hosts_have(const struct vm_hosts *hosts, const char *host)
{
	return keymap_find(&hosts->names, host, strlen(host)) != KEYMAP_NONE;
}

bool vm_hosts_narrow(struct vm_hosts *hosts, struct selection *selection)
{
	size_t count = keymap_count(&hosts->names);

	if (count > MAX_LISTED_HOSTS)
		return true;
	selection->hosts = (struct strings){ 0 };
	for (size_t i = 0; i < count; i++)
		strings_add(&selection->hosts, selection_literal(keymap_key(&hosts->names, i), &hosts->arena),
			    &hosts->arena);
	return count;
}

struct sighting {
	const struct selection *selection;
	struct report *report;
	struct range range;
};

static int sight(void *context, const struct summary *summary, struct error *err)
{
	struct sighting *seen = context;

	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		if (is_selected(seen->selection, summary, vm)) {
			seen->range.since_ns = MIN(seen->range.since_ns, summary->start_ns);
			seen->range.until_ns =
				MAX(seen->range.until_ns, summary->start_ns + summary->length_ns);
			return report_add_names(seen->report, summary, err);
		}
	}
	return 0;
}

int vm_hosts_explain_none(struct vm_hosts *hosts, struct report *report, struct range window,
			  struct error *err)
{
	struct selection any_vm = selection_without(hosts->selection, SELECT_VMS);
	struct sighting seen = { hosts->selection, report, RANGE_NONE };
	struct scan scan = {
		.selection = hosts->selection, .needs = &only_names, .visit = sight, .context = &seen
	};
	struct range around =
		range_clamp(window.since_ns - MIN(window.since_ns, SEARCH_NS), window.until_ns + SEARCH_NS);
	int ret = plan_and_scan(hosts->store, scan, range_in_days(around), err);

	if (ret < 0)
		return ret;
	if (seen.range.until_ns) {
		report_note(report,
			    "The selected VMs have no data in this window. They have some in: --since %s "
			    "--until %s",
			    time_rfc3339(seen.range.since_ns).text, time_rfc3339(seen.range.until_ns).text);
		return 0;
	}
	report_note(report,
		    "The selected hosts have data for this time, but no VM in it matches the selection.");
	scan = (struct scan){
		.selection = &any_vm, .needs = &only_names, .visit = report_add_names, .context = report
	};
	return plan_and_scan(hosts->store, scan, window, err);
}
