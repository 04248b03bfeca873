/*
 * host_time_scan.c: finds the rollups that do not tell how long a host had some selected VM. Such a host and
 * period is "doubted", and is read again by the next shorter period.
 */
#include "aggregator/store/host_time_scan.h"

#include <stdlib.h>
#include <string.h>

struct host_time_job {
	const struct plan *plan;
	struct store *store;
	struct scan scan;
	struct report *report;
	bool is_estimate;
};

struct doubted_period {
	uint64_t start_ns, host;
};

/* The reading of a range by one period. */
struct host_time_pass {
	struct host_time_job *job;
	const struct selection *selection;
	enum period period;
	struct range range;
	struct keymap hosts, doubted;
	struct arena scratch;
};

static struct range range_of(const struct host_time_pass *pass, uint64_t start_ns)
{
	return range_intersect(pass->range, (struct range){ start_ns, start_ns + period_ns(pass->period) });
}

static struct doubted_period period_of(struct host_time_pass *pass, const struct summary *summary)
{
	return (struct doubted_period){ time_floor(summary->start_ns, period_ns(pass->period)),
					keymap_add_text(&pass->hosts, summary->host) };
}

/* A backend may give other hosts than were selected, and those have their own turn. */
static bool is_selected(const struct host_time_pass *pass, const struct summary *summary)
{
	return selection_has_host(pass->selection, summary->host_group, summary->host, &summary->labels);
}

static int find_doubt(void *context, const struct summary *summary, struct error *err)
{
	struct host_time_pass *pass = context;
	struct doubted_period key;

	arena_reset(&pass->scratch);
	if (!is_selected(pass, summary) ||
	    report_host_time_doubt_ns(pass->job->report, summary, &pass->scratch) <= PRESENCE_SLACK_NS)
		return 0;
	key = period_of(pass, summary);
	if (plan_coarsest(pass->job->plan, range_of(pass, key.start_ns)) < pass->period)
		keymap_add(&pass->doubted, &key, sizeof(key));
	else
		pass->job->is_estimate |= pass->period > PERIOD_MINUTE;
	return 0;
}

static int visit_undoubted(void *context, const struct summary *summary, struct error *err)
{
	struct host_time_pass *pass = context;
	const struct doubted_period key = period_of(pass, summary);

	if (!is_selected(pass, summary) || keymap_find(&pass->doubted, &key, sizeof(key)) != KEYMAP_NONE)
		return 0;
	return pass->job->scan.visit(pass->job->scan.context, summary, err);
}

static int scan_pass(struct host_time_pass *pass, struct report_needs needs, summary_visitor *visit,
		     struct error *err)
{
	struct scan scan = pass->job->scan;

	/* A backend must merge neither hosts, nor VMs, nor periods. */
	needs.hosts = needs.vms = true;
	needs.quantum_ns = MAX(period_ns(pass->period), NS_PER_MS);
	scan.needs = &needs;
	scan.selection = pass->selection;
	scan.visit = visit;
	scan.context = pass;
	return plan_scan(pass->job->plan, pass->job->store, scan, pass->range, err);
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct doubted_period *)a)->start_ns,
		       ((const struct doubted_period *)b)->start_ns);
}

static int read_by(struct host_time_job *job, const struct selection *selection, struct range range,
		   enum period period, struct error *err);

static int read_doubted(struct host_time_pass *pass, struct error *err)
{
	size_t count = keymap_count(&pass->doubted);
	struct doubted_period *list = ARENA_NEW(&pass->scratch, struct doubted_period, count);
	struct selection narrowed = *pass->selection;
	int ret = 0;

	for (uint32_t i = 0; i < count; i++)
		memcpy(&list[i], keymap_key(&pass->doubted, i), sizeof(*list));
	qsort(list, count, sizeof(*list), by_start);
	for (size_t first = 0, end = 0; first < count && ret >= 0; first = end) {
		narrowed.hosts = (struct strings){ 0 };
		for (;
		     end < MIN(count, first + MAX_LISTED_HOSTS) && list[end].start_ns == list[first].start_ns;
		     end++)
			strings_add(
				&narrowed.hosts,
				selection_literal(keymap_key(&pass->hosts, list[end].host), &pass->scratch),
				&pass->scratch);
		ret = read_by(pass->job, &narrowed, range_of(pass, list[first].start_ns), pass->period - 1,
			      err);
	}
	return ret;
}

static int read_by(struct host_time_job *job, const struct selection *selection, struct range range,
		   enum period period, struct error *err)
{
	const struct report_needs presence = { .vm_label_keys = job->scan.needs->vm_label_keys,
					       .only_totals = true };
	struct host_time_pass pass = { job, selection, period, range };
	int ret = period == PERIOD_QUANTUM ? 0 : scan_pass(&pass, presence, find_doubt, err);

	if (ret >= 0)
		ret = scan_pass(&pass, *job->scan.needs, visit_undoubted, err);
	if (ret >= 0)
		ret = read_doubted(&pass, err);
	keymap_release(&pass.hosts);
	keymap_release(&pass.doubted);
	arena_release(&pass.scratch);
	return ret;
}

int host_time_scan(const struct plan *plan, struct store *store, struct scan scan, struct range window,
		   struct report *report, struct error *err)
{
	struct host_time_job job = { plan, store, scan, report };
	int ret;

	if (!report_counts_hosts_of_vms(report))
		return plan_scan(plan, store, scan, window, err);
	ret = read_by(&job, scan.selection, window, period_dividing(scan.needs->quantum_ns), err);
	if (job.is_estimate)
		report_note(report,
			    "`hosts` is an upper bound: the minutes have expired that tell whether VMs which "
			    "came or went within one hour were on their host together.");
	return ret;
}
