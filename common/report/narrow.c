/* narrow.c: a second report on some of the rows of a first: its selection, and the details taken from it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/report/internal.h"

/* A selection tests its names one by one, so a longer list costs more than it spares. */
#define MAX_NARROWED_HOSTS 256

/*
 * The class only as far as it tells rows apart. A row by reason alone shows a class if all of the report's
 * exits of that reason have it, so the same row may show none in a report of more hosts or more time.
 */
static const char *class_in_key(const struct row *row)
{
	if (!row->class_name)
		return "";
	if (row->report->layout.by & BY_CLASS)
		return row->class_name;
	/* Idle exits get a row of their own, unless they were asked for. */
	if (selection_names(&row->report->query.selection, SELECT_REASONS))
		return "";
	return strcmp(row->class_name, class_names[CLASS_IDLE]) ? "" : row->class_name;
}

const char *report_row_key(const struct row *row, struct arena *arena)
{
	const struct row_scope *scope = row->scope;

	return arena_printf(arena, "%s\n%s\n%s\n%s\n%u %d\n%s\n%s\n%s %llu", scope->host_group ?: "",
			    scope->host ?: "", scope->vm ?: "", scope->vm_id ?: "", scope->pid, scope->vcpu,
			    value_for_people(value_labels(&scope->labels), UNIT_TEXT, false, arena),
			    value_for_people(value_labels(&scope->vm_labels), UNIT_TEXT, false, arena),
			    class_in_key(row), row->reason ? (unsigned long long)reason_key(row->reason) : 0);
}

static const char *key_with_quantum(const struct row *row, struct arena *arena)
{
	return arena_printf(arena, "%" PRIu64 " %s", row->scope->quantum_ns, report_row_key(row, arena));
}

/* Whether only hints need the measures of cells. */
static bool only_hints_at_parts(const struct layout *layout)
{
	return !layout->shows_shares && !(layout->measures & MEASURES_OF_CELL);
}

bool report_defer_details(struct report *report, struct report_needs *needs)
{
	const struct layout *layout = &report->layout;

	*needs = layout->needs;
	if (!(layout->by & (BY_HOST | BY_VM | BY_VM_ID | BY_VM_LABEL)))
		return false;
	needs->histograms &= layout->sorts_by_percentile;
	needs->cell_measures &= !only_hints_at_parts(layout);
	report->defers_details = needs->histograms != layout->needs.histograms ||
				 (layout->cell_measures && !needs->cell_measures);
	return report->defers_details;
}

static void take_row_details(struct report *report, struct row *ours, const struct row *theirs)
{
	const struct working_time *working = theirs->scope->exposure.working;
	struct arena *arena = &report->arena;

	ours->stats.counts = arena_copy(arena, theirs->stats.counts, stats_counts_bytes(&theirs->stats));
	ours->stats.first_bucket = theirs->stats.first_bucket;
	ours->stats.bucket_count = theirs->stats.bucket_count;
	ours->stats.has_short_counts = theirs->stats.has_short_counts;
	if (theirs->extras) {
		ours->extras = ours->extras ?: ARENA_NEW(arena, struct row_extras, 1);
		ours->extras->cells = measures_copy(&theirs->extras->cells, arena);
	}
	if (working && !report->layout.needs.working_time)
		((struct row_scope *)ours->scope)->exposure.working =
			arena_copy(arena, working, sizeof(*working));
}

void report_take_details(struct report *report, const struct report *from)
{
	struct keymap numbers = { 0 };
	struct arena arena = { 0 };
	size_t *indexes = xcalloc(report->rows.count, sizeof(*indexes));

	for (size_t i = 0; i < report->rows.count; i++)
		indexes[keymap_add_text(&numbers, key_with_quantum(&report->rows.items[i], &arena))] = i;
	for (size_t i = 0; i < from->rows.count; i++) {
		const char *key = key_with_quantum(&from->rows.items[i], &arena);
		uint32_t number = keymap_find(&numbers, key, strlen(key));

		if (number != KEYMAP_NONE)
			take_row_details(report, &report->rows.items[indexes[number]], &from->rows.items[i]);
		arena_reset(&arena);
	}
	report->layout.hints_at_working_time &= from->layout.hints_at_working_time;
	free(indexes);
	arena_release(&arena);
	keymap_release(&numbers);
}

static struct strings literals(const struct strings *names, struct arena *arena)
{
	struct strings items = { 0 };

	for (size_t i = 0; i < names->count; i++)
		strings_add(&items, selection_literal(names->items[i], arena), arena);
	return items;
}

/* The rows' values of each key take the place of any patterns for it, all of which they matched. */
static struct selection narrow_to_vm_labels(const struct report *report, const struct row *const *rows,
					    size_t count, struct arena *arena)
{
	struct selection values = { 0 };

	for (size_t key = 0; key < report->layout.needs.vm_label_keys.count; key++)
		for (size_t i = 0; i < count && key < rows[i]->scope->vm_labels.count; i++) {
			const char *item =
				selection_label_literal(&rows[i]->scope->vm_labels.items[key], arena);

			if (!strings_contain(&values.vm_labels, item))
				strings_add(&values.vm_labels, item, arena);
		}
	return selection_override(&report->query.selection, &values, arena);
}

/* A name may select more VMs than the row's. That keeps all that decided how far the VM was followed. */
struct selection report_narrow(const struct report *report, const struct row *const *rows, size_t count,
			       struct arena *arena)
{
	struct selection selection = report->query.selection;
	bool by_host = report->layout.by & BY_HOST, all_named = true;
	struct strings names = { 0 }, hosts;
	struct keymap known = { 0 };

	if (!(report->layout.by & (BY_HOST | BY_VM | BY_VM_ID)))
		return narrow_to_vm_labels(report, rows, count, arena);
	for (size_t i = 0; i < count && all_named; i++) {
		const char *name = by_host ? rows[i]->scope->host : rows[i]->scope->vm;

		all_named = name && *name;
		if (all_named && keymap_add_text(&known, name) == names.count)
			strings_add(&names, name, arena);
	}
	hosts = by_host ? names : grouper_hosts_of(report->grouper, &known, arena);
	/* A VM may have had the name that --vm asks for during only a part of the window. */
	if (all_named && !by_host && !selection_narrows(&selection, SELECT_VM_NAMES))
		selection.vms = literals(&names, arena);
	if (all_named && hosts.count && (by_host || hosts.count <= MAX_NARROWED_HOSTS))
		selection.hosts = literals(&hosts, arena);
	keymap_release(&known);
	return selection;
}
