/* report.c: the life of a report: from its query, through its summaries, to its finished rows. */
#include <stdlib.h>

#include "common/report/internal.h"

int report_new(struct report **out, const struct query *query, struct error *err)
{
	struct report *report = xcalloc(1, sizeof(*report));
	int ret = layout_init(&report->layout, query, &report->arena, err);

	if (ret < 0) {
		report_free(report);
		return ret;
	}
	report->query = *query;
	report->lists_names = selection_has_typed_list(&query->selection, &report->arena);
	report->max_rows = REPORT_MAX_ROWS;
	report->unmet_vm_labels = (UINT64_C(1) << report->layout.needs.vm_label_keys.count) - 1;
	report->places = places_new(report);
	report->grouper = grouper_new(report);
	*out = report;
	return 0;
}

void report_free(struct report *report)
{
	if (!report)
		return;
	grouper_free(report->grouper);
	places_free(report->places);
	known_names_release(&report->names);
	notes_release(report);
	layout_release(&report->layout);
	free(report->rows.items);
	arena_release(&report->arena);
	free(report);
}

const struct query *report_query(const struct report *report)
{
	return &report->query;
}

const struct report_needs *report_needs(const struct report *report)
{
	return &report->layout.needs;
}

void report_widen_quantum(struct report *report, uint64_t quantum_ns)
{
	if (report->layout.by & BY_QUANTUM)
		report->layout.needs.quantum_ns = quantum_ns;
}

void report_limit_rows(struct report *report, size_t max_rows)
{
	report->max_rows = max_rows ?: REPORT_MAX_ROWS;
}

struct coverage *report_coverage(struct report *report)
{
	return &report->coverage;
}

bool coverage_is_lacking(const struct coverage *coverage)
{
	return coverage->hosts_reporting < coverage->hosts_known || coverage->missing_quanta ||
	       coverage->lost_events || coverage->unpaired_share > 0 || coverage->doubt;
}

static bool has_host(const struct report *report, const struct summary *summary)
{
	return selection_has_host(&report->query.selection, summary->host_group, summary->host,
				  &summary->labels);
}

static void add_coverage(struct report *report, const struct summary *summary)
{
	struct coverage *coverage = &report->coverage;

	coverage->since_ns =
		coverage->until_ns ? MIN(coverage->since_ns, summary->start_ns) : summary->start_ns;
	coverage->until_ns = MAX(coverage->until_ns, summary->start_ns + summary->length_ns);
	coverage->lost_events += summary->lost_events;
	coverage->unpaired += summary->unpaired;
	report->unmeasured |= summary->events && !(summary->events & 1u << report->query.selection.event);
	notes_count_unpaired(report, summary);
	if (report->layout.needs.rates)
		places_measure(report->places, summary);
}

int report_add_coverage(void *report, const struct summary *summary, struct error *err)
{
	if (has_host(report, summary))
		add_coverage(report, summary);
	return 0;
}

int report_add_rows(void *any_report, const struct summary *summary, struct error *err)
{
	struct report *report = any_report;

	report_add_names(report, summary, err);
	return has_host(report, summary) ? grouper_add(report->grouper, summary, err) : 0;
}

int report_add(void *any_report, const struct summary *summary, struct error *err)
{
	struct report *report = any_report;

	report_add_names(report, summary, err);
	if (!has_host(report, summary))
		return 0;
	add_coverage(report, summary);
	return grouper_add(report->grouper, summary, err);
}

void report_postpone_weights(struct report *report)
{
	report->postpones_weights = true;
}

int report_add_weights(void *any_report, const struct summary *summary, struct error *err)
{
	struct report *report = any_report;

	if (has_host(report, summary))
		grouper_add_weights(report->grouper, summary);
	return 0;
}

void report_finish(struct report *report)
{
	if (report->query.local && !report->coverage.hosts_known)
		report->coverage.hosts_known = report->coverage.hosts_reporting = 1;
	places_finish(report->places);
	grouper_finish(report->grouper);
	report_arrange(report);
	notes_finish(report);
}

const struct row *report_rows(const struct report *report, size_t *count)
{
	*count = report->rows.count;
	return report->rows.items;
}

const struct table *report_table(const struct report *report)
{
	return &report->table;
}

const struct moments *report_total(const struct report *report)
{
	return &report->total;
}

const struct moments *report_busy_total(const struct report *report)
{
	return &report->busy_total;
}

double report_busy_rate(const struct report *report)
{
	return report->busy_rate;
}

const struct strings *report_notes(const struct report *report)
{
	return &report->notes;
}
