/* query.c: reports and scans over a store: widening, the scans that a report needs, and its coverage. */
#include <string.h>

#include "aggregator/store/coverage.h"
#include "aggregator/store/damage_report.h"
#include "aggregator/store/hints.h"
#include "aggregator/store/host_time_scan.h"
#include "aggregator/store/vm_hosts.h"

#define MAX_DEFERRED_ROWS 200
/* Among more hosts than this, one that was held up is not worth coarser rows for all. */
#define MAX_HOSTS_WIDENED_FOR_ONE 20

static const char *const data_names[DETAIL_COUNT] = { "Data by VM", "Data by host", "Data" };

int store_scan(struct store *store, const struct selection *selection, const struct report_needs *needs,
	       uint64_t since_ns, uint64_t until_ns, summary_visitor *visit, void *context, struct error *err)
{
	struct arena arena = { 0 };
	struct fleet fleet = { .selection = selection, .arena = &arena };
	struct scan scan = { .selection = selection, .needs = needs, .visit = visit, .context = context };
	struct range window = range_clamp(since_ns, until_ns);
	struct plan plan;
	int ret;

	if (window.since_ns >= window.until_ns)
		return 0;
	ret = store_begin_read(store, err);
	if (ret < 0)
		return ret;
	ret = plan_new(&plan, store, plan_detail(selection, needs), &fleet, window, err);
	if (ret >= 0) {
		window.since_ns = plan_next_edge(&plan, window.since_ns);
		window.until_ns = plan_next_edge(&plan, window.until_ns);
		ret = plan_scan(&plan, store, scan, window, err);
	}
	store_end_read(store);
	arena_release(&arena);
	return MIN(ret, 0);
}

int store_scan_widened(struct store *store, const struct selection *selection,
		       const struct report_needs *needs, struct range window, summary_visitor *visit,
		       void *context, struct error *err)
{
	struct scan scan = { .selection = selection, .needs = needs, .visit = visit, .context = context };
	int ret;

	window = range_clamp(window.since_ns, window.until_ns);
	if (window.since_ns >= window.until_ns)
		return 0;
	ret = store_begin_read(store, err);
	if (ret < 0)
		return ret;
	ret = plan_and_scan(store, scan, window, err);
	store_end_read(store);
	return MIN(ret, 0);
}

/* The making of one report. */
struct report_job {
	struct store *store;
	struct report *report;
	const struct selection *selection;
	uint64_t now_ns;
	struct range window;
	struct fleet fleet;
	struct plan plan;
	struct vm_hosts *vm_hosts; /* only if the selection names VMs */
	struct arena arena;
};

static void widen_window(struct report_job *job)
{
	struct range asked = job->window, window = plan_widen(&job->plan, asked);
	uint64_t length_ns = window.until_ns - window.since_ns;
	const char *why = "finer data has expired";
	struct extent extent = { 0 };

	if (coverage_has_quantum_over(&job->fleet, length_ns))
		extent = coverage_extent(&job->fleet, window);
	if (!extent.has_start && length_ns < extent.longest_quantum_ns) {
		window.since_ns = MAX(extent.range.since_ns, range_in_days(window).since_ns);
		window = plan_widen(&job->plan, window);
		why = "it was shorter than the hosts' time quantum";
	} else if (window.since_ns == asked.since_ns && window.until_ns == asked.until_ns) {
		return;
	}
	report_note(job->report, "The window was widened to %s until %s: %s.",
		    time_local(window.since_ns).text, time_local(window.until_ns).text, why);
	job->window = window;
}

static void widen_quantum(struct report_job *job)
{
	uint64_t asked_ns = report_needs(job->report)->quantum_ns, sent_ns, quantum_ns;
	struct extent extent;

	if (!asked_ns)
		return;
	extent = coverage_extent(&job->fleet, job->window);
	sent_ns = MAX(asked_ns, extent.longest_usual_ns);
	if (extent.longest_quantum_ns > sent_ns && extent.host_count <= MAX_HOSTS_WIDENED_FOR_ONE)
		sent_ns = time_ceil(extent.longest_quantum_ns, sent_ns);
	quantum_ns = time_ceil(sent_ns, period_ns(plan_coarsest(&job->plan, job->window)));
	if (extent.longest_quantum_ns > quantum_ns)
		report_note(job->report,
			    "Some agents were held up, %s for %s. All of such a time counts in its first "
			    "quantum, and the others lack that host.",
			    extent.slowest_host, duration_exact(extent.longest_quantum_ns).text);
	if (quantum_ns == asked_ns)
		return;
	report_widen_quantum(job->report, quantum_ns);
	if (report_query(job->report)->shape.quantum_ns)
		report_note(job->report, "The time quantum was widened from %s to %s: %s.",
			    duration_exact(asked_ns).text, duration_exact(quantum_ns).text,
			    quantum_ns == sent_ns
				    ? (sent_ns > extent.longest_usual_ns ? "an agent was held up"
									 : "hosts report no more often")
				    : "finer data has expired");
}

/* Returns how many hosts need weights. */
static size_t set_schedule(struct report_job *job)
{
	struct schedule schedule;
	size_t count;

	if (!report_needs(job->report)->rates)
		return 0;
	schedule = coverage_schedule(&job->fleet, job->window, job->now_ns);
	report_set_schedule(job->report, &schedule);
	report_misfits(job->report, &count);
	return count;
}

/* Returns 1, with a plan by host in `out`, if one can answer the job's window and quanta as its own does. */
static int plan_by_host(struct report_job *job, struct plan *out, struct error *err)
{
	struct range window = job->window, widened;
	struct plan plan;
	int ret = plan_new(&plan, job->store, DETAIL_HOSTS, &job->fleet, window, err);

	if (ret < 0)
		return ret;
	widened = plan_widen(&plan, window);
	if (widened.since_ns != window.since_ns || widened.until_ns != window.until_ns ||
	    report_needs(job->report)->quantum_ns % period_ns(plan_coarsest(&plan, window)) ||
	    plan_expired(&plan, window).until_ns)
		return 0;
	*out = plan;
	return 1;
}

/*
 * The scan for the rows finds the hosts of the selected VMs anyway. They are found before it only if it
 * depends on which they are: if some hosts would widen the window or the quantum, or need weights.
 */
static int find_vm_hosts_early(struct report_job *job, struct error *err)
{
	struct extent extent = coverage_extent(&job->fleet, job->window);
	uint64_t shortest_period_ns = MIN(job->window.until_ns - job->window.since_ns,
					  report_needs(job->report)->quantum_ns ?: UINT64_MAX);

	if (extent.longest_quantum_ns <= MAX(shortest_period_ns, extent.shortest_quantum_ns) &&
	    !set_schedule(job))
		return 0;
	job->fleet.only_hosts = vm_hosts_names(job->vm_hosts);
	return vm_hosts_search(
		job->vm_hosts,
		(struct range){ MIN(extent.range.since_ns, job->window.since_ns), job->window.until_ns },
		err);
}

static int make_plan(struct report_job *job, struct error *err)
{
	const struct report_needs *needs = report_needs(job->report);
	/* Rates are taken up to the end of a quantum, which may lie in the next day. */
	struct range reach =
		range_clamp(job->window.since_ns, job->window.until_ns + (needs->rates ? NS_PER_HOUR : 0));
	int ret = fleet_load(&job->fleet, job->store, reach, err);

	if (ret >= 0 && needs->label_keys.count && job->fleet.count) {
		struct strings keys = hints_label_keys(&job->fleet);

		ret = report_check_labels(job->report, &keys, err);
	}
	if (ret >= 0)
		ret = plan_new(&job->plan, job->store, plan_detail(job->selection, needs), &job->fleet,
			       job->window, err);
	if (ret >= 0 && job->vm_hosts) {
		struct range asked = job->window;

		/* What counts is the window that will be read. */
		job->window = plan_widen(&job->plan, asked);
		ret = find_vm_hosts_early(job, err);
		job->window = asked;
	}
	if (ret < 0)
		return ret;
	widen_window(job);
	widen_quantum(job);
	set_schedule(job);
	if (job->plan.detail == DETAIL_GROUPS)
		report_postpone_weights(job->report);
	return 0;
}

struct weighing {
	struct report *report;
	struct keymap hosts;
};

/* A backend may give other hosts than were selected, and those have their own turn. */
static int add_weights(void *context, const struct summary *summary, struct error *err)
{
	struct weighing *weighing = context;

	if (keymap_find(&weighing->hosts, summary->host, strlen(summary->host)) == KEYMAP_NONE)
		return 0;
	return report_add_weights(weighing->report, summary, err);
}

static int weigh_hosts(struct report_job *job, const struct plan *plan, const struct misfit *misfits,
		       size_t count, struct error *err)
{
	struct selection selection = *job->selection;
	struct report_needs needs = { .hosts = true, .quantum_ns = report_needs(job->report)->quantum_ns };
	struct weighing weighing = { job->report };
	struct scan scan = {
		.selection = &selection, .needs = &needs, .visit = add_weights, .context = &weighing
	};
	struct range range = { misfits[0].since_ns, 0 };
	struct strings names = { 0 };
	int ret;

	for (size_t i = 0; i < count; i++) {
		keymap_add_text(&weighing.hosts, misfits[i].host);
		strings_add(&names, selection_literal(misfits[i].host, &job->arena), &job->arena);
		range.until_ns = MAX(range.until_ns, misfits[i].until_ns);
	}
	if (count <= MAX_LISTED_HOSTS)
		selection.hosts = names;
	ret = plan_scan(plan, job->store, scan, range, err);
	keymap_release(&weighing.hosts);
	return ret;
}

/* After a scan of whole groups: reads the own data of the hosts that need weights, and of no others. */
static int scan_misfits(struct report_job *job, struct error *err)
{
	size_t count;
	const struct misfit *misfits = report_misfits(job->report, &count);
	size_t at_once = count > job->fleet.count / 2 ? count : MAX_LISTED_HOSTS;
	struct plan plan;
	int ret = count ? plan_by_host(job, &plan, err) : 0;

	if (count && ret == 0) {
		report_note(job->report, "Rates and averages are approximate: the hosts' quanta differ, and "
					 "their own data has expired.");
		return 0;
	}
	for (size_t i = 0; i < count && ret >= 0; i += at_once)
		ret = weigh_hosts(job, &plan, misfits + i, MIN(at_once, count - i), err);
	return ret;
}

static int add_rows_of_vms(void *context, const struct summary *summary, struct error *err)
{
	struct report_job *job = context;

	if (job->vm_hosts)
		vm_hosts_add(job->vm_hosts, summary);
	return report_add_rows(job->report, summary, err);
}

static int add_coverage_of_vms(void *context, const struct summary *summary, struct error *err)
{
	struct report_job *job = context;

	if (job->vm_hosts && !vm_hosts_have(job->vm_hosts, summary->host))
		return 0;
	return report_add_coverage(job->report, summary, err);
}

/* A backend may leave out other VMs, and summaries without the selected ones. Coverage is of whole hosts. */
static int scan_coverage(struct report_job *job, struct error *err)
{
	struct selection selection =
		selection_without(job->selection, SELECT_VMS | SELECT_VCPUS | SELECT_REASONS);
	struct report_needs needs = *report_needs(job->report);
	struct scan scan = {
		.selection = &selection, .needs = &needs, .visit = add_coverage_of_vms, .context = job
	};
	struct plan plan = job->plan;
	int ret;

	if (job->vm_hosts && !vm_hosts_narrow(job->vm_hosts, &selection))
		return 0;
	needs.vms = needs.vcpus = needs.histograms = needs.cell_measures = needs.waits = false;
	/* Only rates depend on when in the window a host was measured. */
	needs.quantum_ns = needs.rates ? needs.quantum_ns : 0;
	ret = plan_by_host(job, &plan, err);
	return ret < 0 ? ret : plan_scan(&plan, job->store, scan, job->window, err);
}

static int scan_rows(struct report_job *job, const struct report_needs *needs, struct error *err)
{
	struct scan scan = {
		.selection = job->selection, .needs = needs, .visit = report_add, .context = job->report
	};
	struct selection narrowed = *job->selection;
	int ret;

	if (!selection_narrows(job->selection, SELECT_VMS)) {
		scan.skips_vm_labels = !needs->vm_label_keys.count;
		return host_time_scan(&job->plan, job->store, scan, job->window, job->report, err);
	}
	if (job->fleet.only_hosts && keymap_count(job->fleet.only_hosts))
		vm_hosts_narrow(job->vm_hosts, &narrowed);
	scan.selection = &narrowed;
	scan.visit = add_rows_of_vms;
	scan.context = job;
	ret = host_time_scan(&job->plan, job->store, scan, job->window, job->report, err);
	if (ret >= 0 && job->vm_hosts) {
		job->fleet.only_hosts = NULL;
		ret = vm_hosts_add_absent(job->vm_hosts, &job->fleet, job->window, job->now_ns, err);
		job->fleet.only_hosts = vm_hosts_names(job->vm_hosts);
		set_schedule(job);
	}
	return ret < 0 ? ret : scan_coverage(job, err);
}

/* Returns whether there was anything to note. */
static bool note_expired(struct report_job *job)
{
	struct range gone = plan_expired(&job->plan, job->window);

	if (gone.until_ns)
		report_note(job->report, "%s between %s and %s has expired and is left out%s.",
			    data_names[job->plan.detail], time_local(gone.since_ns).text,
			    time_local(gone.until_ns).text,
			    job->plan.detail == DETAIL_GROUPS ? "" : "; whole groups are kept longer");
	return gone.until_ns;
}

static int explain_empty(struct report_job *job, struct error *err)
{
	struct fleet ever = { .selection = job->selection, .arena = &job->arena };
	int ret;

	job->fleet.only_hosts = NULL;
	if (job->vm_hosts && coverage_extent(&job->fleet, job->window).has_start)
		return vm_hosts_explain_none(job->vm_hosts, job->report, job->window, err);
	ret = fleet_load(&ever, job->store, RANGE_ALL, err);
	if (ret >= 0) {
		hints_add_names(job->report, &ever);
		hints_explain_empty(job->report, &ever);
	}
	return ret;
}

static int fill_coverage(struct report_job *job, struct error *err)
{
	coverage_fill(job->report, &job->fleet, job->window, job->now_ns);
	if (report_wants_names(job->report))
		hints_add_names(job->report, &job->fleet);
	if (note_expired(job) || report_coverage(job->report)->hosts_reporting)
		return 0;
	return explain_empty(job, err);
}

static bool shows_few_rows(const struct report_job *job)
{
	uint64_t limit = report_query(job->report)->shape.limit;

	return limit && limit <= MIN(job->fleet.count / 4, MAX_DEFERRED_ROWS);
}

static int fetch_details(struct report_job *job, struct error *err)
{
	struct query query = *report_query(job->report);
	struct scan scan = { .selection = &query.selection, .visit = report_add_rows };
	struct report_needs needs;
	struct report *few;
	size_t count;
	const struct row *rows = report_rows(job->report, &count);
	const struct row **pointers = ARENA_NEW(&job->arena, const struct row *, count);
	int ret;

	if (!count)
		return 0;
	for (size_t i = 0; i < count; i++)
		pointers[i] = &rows[i];
	query.selection = report_narrow(job->report, pointers, count, &job->arena);
	query.shape.limit = 0;
	ret = report_new(&few, &query, err);
	if (ret < 0)
		return ret;
	report_widen_quantum(few, report_needs(job->report)->quantum_ns);
	/* Only coverage needs the hosts of the VMs that it now selects. */
	needs = *report_needs(few);
	needs.hosts = report_needs(job->report)->hosts;
	scan.needs = &needs;
	scan.context = few;
	ret = plan_scan(&job->plan, job->store, scan, job->window, err);
	if (ret >= 0) {
		report_finish(few);
		report_take_details(job->report, few);
	}
	report_free(few);
	return ret;
}

static int run_job(struct report_job *job, struct error *err)
{
	struct report_needs needs;
	int ret = make_plan(job, err);
	bool defers;

	if (ret < 0)
		return ret;
	needs = *report_needs(job->report);
	defers = shows_few_rows(job) && report_defer_details(job->report, &needs);
	ret = scan_rows(job, &needs, err);
	if (ret >= 0 && job->plan.detail == DETAIL_GROUPS)
		ret = scan_misfits(job, err);
	if (ret >= 0)
		ret = fill_coverage(job, err);
	if (ret < 0)
		return ret;
	report_finish(job->report);
	return defers ? fetch_details(job, err) : 0;
}

int store_fill_report(struct store *store, struct report *report, uint64_t now_ns, struct error *err)
{
	const struct selection *selection = &report_query(report)->selection;
	struct report_job job = { store, report, selection, now_ns };
	uint64_t since_ns, until_ns;
	int ret = selection_window(selection, now_ns, &since_ns, &until_ns, err);

	if (ret >= 0)
		ret = store_begin_read(store, err);
	if (ret < 0)
		return ret;
	job.window = range_clamp(since_ns, until_ns);
	job.fleet = (struct fleet){ .selection = selection, .arena = &job.arena };
	job.vm_hosts = selection_names(selection, SELECT_VMS) ? vm_hosts_new(store, selection) : NULL;
	ret = run_job(&job, err);
	if (ret >= 0)
		ret = damage_report(report, store, &job.fleet, job.window, err);
	store_end_read(store);
	vm_hosts_free(job.vm_hosts);
	arena_release(&job.arena);
	return MIN(ret, 0);
}

int store_report(struct store *store, const struct query *query, uint64_t now_ns, size_t max_rows,
		 struct report **out, struct error *err)
{
	struct report *report;
	int ret = report_new(&report, query, err);

	if (ret < 0)
		return ret;
	report_limit_rows(report, max_rows);
	ret = store_fill_report(store, report, now_ns, err);
	if (ret < 0)
		report_free(report);
	else
		*out = report;
	return ret;
}
