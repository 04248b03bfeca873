/* query.c: reports and scans over a store: widens what is too fine, runs the plan, and says what is lacking.
 */
#include "aggregator/store/coverage.h"

#define MAX_DEFERRED_ROWS 200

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

static struct range widen_window(struct report *report, const struct plan *plan, const struct fleet *fleet,
				 struct range asked)
{
	struct range window = plan_widen(plan, asked);
	const char *why = "finer data has expired";

	if (window.since_ns == asked.since_ns && window.until_ns == asked.until_ns) {
		struct extent extent = coverage_extent(fleet, asked);

		if (extent.has_start || asked.until_ns - asked.since_ns >= extent.longest_quantum_ns)
			return asked;
		window = (struct range){ MAX(extent.range.since_ns, range_in_days(asked).since_ns),
					 asked.until_ns };
		window = plan_widen(plan, window);
		why = "it was shorter than the hosts' time quantum";
	}
	report_note(report, "The window was widened to %s until %s: %s.", time_local(window.since_ns).text,
		    time_local(window.until_ns).text, why);
	return window;
}

static void widen_quantum(struct report *report, const struct plan *plan, const struct fleet *fleet,
			  struct range window)
{
	uint64_t asked_ns = report_needs(report)->quantum_ns, sent_ns, quantum_ns;

	if (!asked_ns)
		return;
	sent_ns = MAX(asked_ns, coverage_extent(fleet, window).longest_quantum_ns);
	quantum_ns = time_ceil(sent_ns, period_ns(plan_coarsest(plan, window)));
	if (quantum_ns == asked_ns)
		return;
	report_widen_quantum(report, quantum_ns);
	if (report_query(report)->shape.quantum_ns)
		report_note(report, "The time quantum was widened from %s to %s: %s.",
			    duration_exact(asked_ns).text, duration_exact(quantum_ns).text,
			    quantum_ns == sent_ns ? "hosts report no more often" : "finer data has expired");
}

/* Returns whether there was anything to note. */
static bool note_expired(struct report *report, const struct plan *plan, struct range window)
{
	struct range gone = { UINT64_MAX, 0 };

	for (size_t i = 0; i < plan->count; i++) {
		struct range part = range_intersect(plan->stretches[i].range, window);

		if (plan->stretches[i].finest == PERIOD_COUNT && part.since_ns < part.until_ns)
			gone = (struct range){ MIN(gone.since_ns, part.since_ns), part.until_ns };
	}
	if (gone.until_ns)
		report_note(report, "%s between %s and %s has expired and is left out%s.",
			    data_names[plan->detail], time_local(gone.since_ns).text,
			    time_local(gone.until_ns).text,
			    plan->detail == DETAIL_GROUPS ? "" : "; whole groups are kept longer");
	return gone.until_ns;
}

static int explain_empty(struct store *store, struct report *report, const struct fleet *fleet,
			 struct error *err)
{
	struct fleet ever = { .selection = fleet->selection, .arena = fleet->arena };
	int ret = fleet_load(&ever, store, (struct range){ 0, END_OF_TIME_NS }, err);

	if (ret >= 0)
		coverage_explain_empty(report, &ever);
	return ret;
}

/* A backend may skip the hosts that lack the selected VMs, but coverage is of the hosts, whatever ran on
 * them. */
static int cover_whole_hosts(struct store *store, struct report *report, struct fleet *fleet,
			     struct range window, struct error *err)
{
	struct query query = { *fleet->selection, .shape.fields = { (const char *[]){ "sample" }, 1 } };
	struct scan scan = { .selection = &query.selection, .visit = report_add };
	struct report *whole;
	struct plan plan;
	int ret;

	query.selection.vms = query.selection.vcpus = (struct strings){ 0 };
	ret = report_new(&whole, &query, err);
	if (ret < 0)
		return ret;
	scan.needs = report_needs(whole);
	scan.context = whole;
	ret = plan_new(&plan, store, plan_detail(scan.selection, scan.needs), fleet, window, err);
	if (ret >= 0)
		ret = plan_scan(&plan, store, scan, plan_widen(&plan, window), err);
	*report_coverage(report) = *report_coverage(whole);
	report_free(whole);
	return ret;
}

static bool is_grouped_by(const struct query *query, const char *key)
{
	return strings_contain(&query->shape.group_by, key);
}

/* Else they follow VMs from host to host. */
static bool rows_have_hosts(const struct query *query)
{
	return is_grouped_by(query, "host") || is_grouped_by(query, "vm") ||
	       (is_grouped_by(query, "vcpu") && !is_grouped_by(query, "vm_id"));
}

/* Histograms are two thirds of the reading, and under a limit only those of a few hosts or VMs are shown. */
static bool can_defer_histograms(const struct report *report, const struct fleet *fleet)
{
	const struct query *query = report_query(report);

	if (report_order_needs_histograms(report) || !query->shape.limit ||
	    query->shape.limit > MIN(fleet->count / 4, MAX_DEFERRED_ROWS))
		return false;
	return rows_have_hosts(query) || (is_grouped_by(query, "vm_id") && !query->selection.vms.count);
}

/* Narrows the query to what the rows are made of. */
static void narrow(struct query *query, const struct row *rows, size_t count, struct arena *arena)
{
	struct strings names = { 0 };

	for (const struct row *row = rows; row < rows + count; row++) {
		const struct row_scope *scope = row->scope;

		strings_add(&names,
			    selection_literal(rows_have_hosts(query) ? scope->host
					      : *scope->vm_id	     ? scope->vm_id
								     : scope->vm,
					      arena),
			    arena);
	}
	*(rows_have_hosts(query) ? &query->selection.hosts : &query->selection.vms) = names;
	query->shape.limit = 0;
}

static int fetch_histograms(struct store *store, struct report *report, const struct plan *plan,
			    struct range window, struct arena *arena, struct error *err)
{
	struct query query = *report_query(report);
	struct scan scan = { .selection = &query.selection, .visit = report_add };
	struct report *few;
	size_t count;
	const struct row *rows = report_rows(report, &count);
	int ret;

	if (!count)
		return 0;
	narrow(&query, rows, count, arena);
	ret = report_new(&few, &query, err);
	if (ret < 0)
		return ret;
	report_widen_quantum(few, report_needs(report)->quantum_ns);
	scan.needs = report_needs(few);
	scan.context = few;
	ret = plan_scan(plan, store, scan, window, err);
	if (ret >= 0) {
		report_finish(few);
		report_take_histograms(report, few);
	}
	report_free(few);
	return ret;
}

static int fill_report(struct store *store, struct report *report, struct range window, uint64_t now_ns,
		       struct arena *arena, struct error *err)
{
	const struct selection *selection = &report_query(report)->selection;
	struct fleet fleet = { .selection = selection, .arena = arena };
	struct report_needs needs = *report_needs(report);
	struct scan scan = {
		.selection = selection, .needs = &needs, .visit = report_add, .context = report
	};
	struct plan plan;
	int ret = fleet_load(&fleet, store, window, err);

	if (ret >= 0)
		ret = plan_new(&plan, store, plan_detail(selection, scan.needs), &fleet, window, err);
	if (ret < 0)
		return ret;
	window = widen_window(report, &plan, &fleet, window);
	widen_quantum(report, &plan, &fleet, window);
	needs.quantum_ns = report_needs(report)->quantum_ns;
	needs.histograms &= !can_defer_histograms(report, &fleet);
	ret = plan_scan(&plan, store, scan, window, err);
	if (ret >= 0 && selection->vms.count)
		ret = cover_whole_hosts(store, report, &fleet, window, err);
	if (ret < 0)
		return ret;
	coverage_fill(report, &fleet, window, now_ns);
	if (!note_expired(report, &plan, window) && !report_coverage(report)->hosts_reporting)
		ret = explain_empty(store, report, &fleet, err);
	report_finish(report);
	if (ret >= 0 && needs.histograms != report_needs(report)->histograms)
		ret = fetch_histograms(store, report, &plan, window, arena, err);
	return ret;
}

int store_report(struct store *store, const struct query *query, uint64_t now_ns, size_t max_rows,
		 struct report **out, struct error *err)
{
	struct arena arena = { 0 };
	struct report *report = NULL;
	uint64_t since_ns, until_ns;
	int ret = selection_window(&query->selection, now_ns, &since_ns, &until_ns, err);

	if (ret >= 0)
		ret = report_new(&report, query, err);
	if (ret < 0)
		return ret;
	if (max_rows)
		report_limit_rows(report, max_rows);
	ret = store_begin_read(store, err);
	if (ret >= 0) {
		ret = fill_report(store, report, range_clamp(since_ns, until_ns), now_ns, &arena, err);
		store_end_read(store);
	}
	arena_release(&arena);
	if (ret < 0) {
		report_free(report);
		return ret;
	}
	*out = report;
	return 0;
}
