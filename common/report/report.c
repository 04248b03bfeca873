/* report.c: the life of a report: its totals, its order and its limit. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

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
	report->max_rows = REPORT_MAX_ROWS;
	report->grouper = grouper_new(report);
	*out = report;
	return 0;
}

void report_free(struct report *report)
{
	if (!report)
		return;
	grouper_free(report->grouper);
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

void report_note(struct report *report, const char *format, ...)
{
	va_list arguments;
	const char *note;

	va_start(arguments, format);
	note = arena_vprintf(&report->arena, format, arguments);
	va_end(arguments);
	if (!strings_contain(&report->notes, note))
		strings_add(&report->notes, note, &report->arena);
}

int report_add(void *any_report, const struct summary *summary, struct error *err)
{
	struct report *report = any_report;
	const struct selection *selection = &report->query.selection;
	struct coverage *coverage = &report->coverage;

	if (!selection_has_host(selection, summary->host_group, summary->host, &summary->labels))
		return 0;
	coverage->since_ns =
		coverage->until_ns ? MIN(coverage->since_ns, summary->start_ns) : summary->start_ns;
	coverage->until_ns = MAX(coverage->until_ns, summary->start_ns + summary->length_ns);
	coverage->lost_events += summary->lost_events;
	coverage->unpaired += summary->unpaired;
	report->unmeasured |= summary->events && !(summary->events & 1u << selection->event);
	return grouper_add(report->grouper, summary, err);
}

static void add_up(struct report *report)
{
	bool idle_is_asked_for = report->query.selection.ev_names.count;
	VECTOR(struct moments *) wholes = { 0 };
	struct keymap quanta = { 0 };

	for (size_t i = 0; i < report->rows.count; i++) {
		struct row *row = &report->rows.items[i];
		uint32_t number = keymap_add(&quanta, &row->scope->quantum_ns, sizeof(uint64_t));

		if (number >= wholes.count)
			*VECTOR_PUSH(&wholes) = ARENA_NEW(&report->arena, struct moments, 1);
		moments_merge(wholes.items[number], &row->stats.moments);
		row->whole = wholes.items[number];
		if (row->class_name != class_names[CLASS_IDLE] || idle_is_asked_for)
			moments_merge(&report->busy_total, &row->stats.moments);
	}
	for (size_t i = 0; i < wholes.count; i++)
		moments_merge(&report->total, wholes.items[i]);
	free(wholes.items);
	keymap_release(&quanta);
}

static void explain(struct report *report)
{
	const char *event = event_names[report->query.selection.event];

	if (report->unmeasured && !report->query.local)
		report_note(report, "Some hosts did not measure %s events; their agents need --event %s.",
			    event, event);
	if (report->vcpu_unknown && report->query.local)
		report_note(report, "The vCPU of some exits is unknown.");
	else if (report->vcpu_unknown)
		report_note(report, "Some hosts do not tell vCPUs apart; their agents need --per-vcpu.");
	if (report->rows.count || report->notes.count)
		return;
	if (report->idle_samples)
		report_note(report, "All selected exits are idle ones; --group-by ev_name shows them.");
	else if (report->coverage.until_ns)
		report_note(report,
			    "There is data for this time, but no %s sample in it matches the selection.",
			    event);
}

/* A row with its first sort key at hand, since most comparisons end there. */
struct ranked {
	struct value first;
	const struct row *row;
};

static int compare_by(const struct sort_key *key, const struct row *a, struct value a_value,
		      const struct row *b, struct value b_value)
{
	const struct column_traits *traits = key->column->extra;
	int order;

	/* Rows without a value go last either way. */
	if (a_value.type == VALUE_ABSENT || b_value.type == VALUE_ABSENT)
		return value_compare(b_value, a_value);
	if (traits->compare_exactly && fabs(a_value.real - b_value.real) <= 1e-12 * a_value.real)
		order = traits->compare_exactly(a, b);
	else
		order = value_compare(a_value, b_value);
	return key->descending ? -order : order;
}

static int compare_rows(const void *any_a, const void *any_b, void *any_layout)
{
	const struct ranked *a = any_a, *b = any_b;
	const struct layout *layout = any_layout;
	int order = compare_by(&layout->sort.items[0], a->row, a->first, b->row, b->first);

	for (size_t i = 1; !order && i < layout->sort.count; i++) {
		const struct column *column = layout->sort.items[i].column;

		order = compare_by(&layout->sort.items[i], a->row, column->value(a->row, column), b->row,
				   column->value(b->row, column));
	}
	return order;
}

/* Leaves the first `wanted` rows in order. Under a small limit, most rows cost one comparison. */
static void rank(struct report *report, struct ranked *ranked, size_t capacity, size_t wanted)
{
	const struct column *first = report->layout.sort.items[0].column;
	size_t held = 0;
	bool pruned = false;

	for (size_t i = 0; i < report->rows.count; i++) {
		const struct row *row = &report->rows.items[i];

		if (held == capacity) {
			qsort_r(ranked, held, sizeof(*ranked), compare_rows, &report->layout);
			held = wanted;
			pruned = true;
		}
		ranked[held] = (struct ranked){ first->value(row, first), row };
		held += !pruned || compare_rows(&ranked[held], &ranked[wanted - 1], &report->layout) < 0;
	}
	qsort_r(ranked, held, sizeof(*ranked), compare_rows, &report->layout);
}

void report_arrange(struct report *report)
{
	size_t count = report->rows.count, wanted = MIN(report->query.shape.limit ?: count, count);
	size_t capacity = MIN(2 * wanted, count);
	struct ranked *ranked = xcalloc(capacity, sizeof(*ranked));
	struct row *rows = xcalloc(wanted, sizeof(*rows));

	rank(report, ranked, capacity, wanted);
	for (size_t i = 0; i < wanted; i++)
		rows[i] = *ranked[i].row;
	free(ranked);
	free(report->rows.items);
	report->rows.items = rows;
	report->rows.count = report->rows.capacity = wanted;
	report->hidden_rows += count - wanted;
	report->table = (struct table){ report->layout.columns.items, report->layout.columns.count, rows,
					wanted, sizeof(*rows) };
}

void report_finish(struct report *report)
{
	if (report->query.local && !report->coverage.hosts_known)
		report->coverage.hosts_known = report->coverage.hosts_reporting = 1;
	add_up(report);
	explain(report);
	report_arrange(report);
}

const char *report_row_key(const struct row *row, struct arena *arena)
{
	const struct row_scope *scope = row->scope;

	return arena_printf(arena, "%s\n%s\n%s\n%s\n%u %d\n%s\n%s %llu", scope->host_group ?: "",
			    scope->host ?: "", scope->vm ?: "", scope->vm_id ?: "", scope->pid, scope->vcpu,
			    value_for_people(value_labels(&scope->labels), UNIT_TEXT, false, arena),
			    row->class_name ?: "",
			    row->reason ? (unsigned long long)reason_key(row->reason) : 0);
}

static const char *key_with_quantum(const struct row *row, struct arena *arena)
{
	return arena_printf(arena, "%" PRIu64 " %s", row->scope->quantum_ns, report_row_key(row, arena));
}

void report_take_histograms(struct report *report, const struct report *from)
{
	struct keymap numbers = { 0 };
	struct arena arena = { 0 };
	size_t *indexes = xcalloc(report->rows.count, sizeof(*indexes));

	for (size_t i = 0; i < report->rows.count; i++)
		indexes[keymap_add_text(&numbers, key_with_quantum(&report->rows.items[i], &arena))] = i;
	for (size_t i = 0; i < from->rows.count; i++) {
		const struct stats *theirs = &from->rows.items[i].stats;
		const char *key = key_with_quantum(&from->rows.items[i], &arena);
		uint32_t number = keymap_find(&numbers, key, strlen(key));

		if (number != KEYMAP_NONE) {
			struct stats *ours = &report->rows.items[indexes[number]].stats;

			ours->counts = arena_copy(&report->arena, theirs->counts,
						  theirs->bucket_count * sizeof(uint64_t));
			ours->first_bucket = theirs->first_bucket;
			ours->bucket_count = theirs->bucket_count;
		}
		arena_reset(&arena);
	}
	free(indexes);
	arena_release(&arena);
	keymap_release(&numbers);
}

bool report_order_needs_histograms(const struct report *report)
{
	return report->layout.sorts_by_percentile;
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

const struct strings *report_notes(const struct report *report)
{
	return &report->notes;
}
