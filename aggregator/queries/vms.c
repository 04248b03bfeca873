/* vms.c: prints VMs with their labels and their stays on hosts. */
#include "aggregator/queries/vms.h"

#include <string.h>

#include "aggregator/queries/damage_notes.h"
#include "aggregator/store/vm_history.h"
#include "common/base/text.h"
#include "common/explain/explain.h"
#include "common/model/vm_labels.h"

struct vms_config {
	bool only_moved;
	uint64_t limit;
};

const struct option_group vms_options = {
	"VMs",
	(const struct option_def[]){
		{ "moved", NULL, option_flag, offsetof(struct vms_config, only_moved),
		  "only the VMs that went from one host to another" },
		{ "limit", "N", option_count, offsetof(struct vms_config, limit),
		  "show only the first N VMs" },
		{ 0 },
	},
	sizeof(struct vms_config),
};

/* A line of the table or of CSV. */
struct period_row {
	struct vm vm; /* with the labels of the period */
	const struct vm_period *period;
	struct labels shown_labels;
};

COLUMN_VALUE(name_of, struct period_row, value_text(vm_given_name(&row->vm)))
COLUMN_VALUE(row_vm, struct period_row, value_text(row->vm.name))
COLUMN_VALUE(row_vm_id, struct period_row, value_text(row->vm.id))
COLUMN_VALUE(row_host, struct period_row, value_text(row->period->host))
COLUMN_VALUE(row_since, struct period_row, value_integer(row->period->since_ns))
COLUMN_VALUE(row_until, struct period_row, value_integer(row->period->until_ns))
COLUMN_VALUE(row_labels, struct period_row, value_labels(&row->shown_labels))

static const struct column period_columns[] = {
	{ "name", "Name", UNIT_TEXT, name_of },	       { "vm", "VM", UNIT_TEXT, row_vm },
	{ "vm_id", "VM id", UNIT_TEXT, row_vm_id },    { "host", "Host", UNIT_TEXT, row_host },
	{ "since", "Since", UNIT_TIME, row_since },    { "until", "Until", UNIT_TIME, row_until },
	{ "labels", "Labels", UNIT_TEXT, row_labels },
};

COLUMN_VALUE(stay_host, struct vm_period, value_text(row->host))
COLUMN_VALUE(stay_group, struct vm_period, value_text(row->host_group))
COLUMN_VALUE(stay_since, struct vm_period, value_integer(row->since_ns))
COLUMN_VALUE(stay_until, struct vm_period, value_integer(row->until_ns))

static const struct column stay_columns[] = {
	{ "host", "", UNIT_TEXT, stay_host },
	{ "host_group", "", UNIT_TEXT, stay_group },
	{ "since", "", UNIT_TIME, stay_since },
	{ "until", "", UNIT_TIME, stay_until },
};

COLUMN_VALUE(change_time, struct vm_change, value_integer(row->time_ns))
COLUMN_VALUE(change_key, struct vm_change, value_text(row->key))
COLUMN_VALUE(change_from, struct vm_change, value_text(row->from))
COLUMN_VALUE(change_to, struct vm_change, value_text(row->to))

static const struct column change_columns[] = {
	{ "time", "", UNIT_TIME, change_time },
	{ "key", "", UNIT_TEXT, change_key },
	{ "from", "", UNIT_TEXT, change_from },
	{ "to", "", UNIT_TEXT, change_to },
};

COLUMN_VALUE(life_vm, struct vm_life, value_text(row->vm.name))
COLUMN_VALUE(life_vm_id, struct vm_life, value_text(row->vm.id))
COLUMN_VALUE(life_pid, struct vm_life, row->vm.pid ? value_integer(row->vm.pid) : value_absent())
COLUMN_VALUE(life_labels, struct vm_life, value_labels(&row->vm.labels))

static const struct column life_columns[] = {
	{ "vm", "", UNIT_TEXT, life_vm },
	{ "vm_id", "", UNIT_TEXT, life_vm_id },
	{ "pid", "", UNIT_ID, life_pid },
	{ "labels", "", UNIT_TEXT, life_labels },
};

/* A member of a VM's object, on that object's line. */
static void print_list(FILE *out, const char *name, const struct table *table)
{
	fprintf(out, ", \"%s\": [", name);
	for (size_t i = 0; i < table->row_count; i++) {
		fputs(i ? ", " : "", out);
		table_print_json_row(out, table, table_row(table, i));
	}
	putc(']', out);
}

static void print_stays_and_changes(FILE *out, const void *row)
{
	const struct vm_life *life = row;
	struct table stays = { .rows = life->stays,
			       .row_count = life->stay_count,
			       .row_bytes = sizeof(struct vm_period) };
	struct table changes = { .row_bytes = sizeof(struct vm_change) };
	struct arena arena = { 0 };

	changes.rows = vm_life_changes(life, &changes.row_count, &arena);
	table_use_columns(&stays, stay_columns, ARRAY_SIZE(stay_columns), &arena);
	table_use_columns(&changes, change_columns, ARRAY_SIZE(change_columns), &arena);
	print_list(out, "stays", &stays);
	print_list(out, "changes", &changes);
	arena_release(&arena);
}

static void print_json(FILE *out, const struct vm_history *history, size_t shown, const struct strings *notes,
		       struct arena *arena)
{
	struct table table = { .rows = history->vms,
			       .row_count = shown,
			       .row_bytes = sizeof(struct vm_life),
			       .json_more = print_stays_and_changes };

	table_use_columns(&table, life_columns, ARRAY_SIZE(life_columns), arena);
	fputs("{\"vms\": ", out);
	table_print_json(out, &table);
	fprintf(out, ",\n \"hidden_vms\": %zu,\n \"notes\": ", history->count - shown);
	text_put_json_list(out, notes);
	fputs("}\n", out);
}

/* The given name has a column of its own. */
static struct period_row row_of(const struct vm_life *life, const struct vm_period *period,
				struct arena *arena)
{
	struct label *labels = ARENA_NEW(arena, struct label, period->labels.count);
	struct period_row row = { life->vm, period, { labels } };

	row.vm.labels = period->labels;
	for (size_t i = 0; i < period->labels.count; i++)
		if (strcmp(period->labels.items[i].key, VM_LABEL_NAME))
			labels[row.shown_labels.count++] = period->labels.items[i];
	return row;
}

static void print_periods(FILE *out, const struct vm_history *history, size_t shown,
			  const struct output *output, struct arena *arena)
{
	struct table table = { .row_bytes = sizeof(struct period_row) };
	bool has_names = output->format == FORMAT_CSV;
	struct period_row *row;

	for (size_t i = 0; i < shown; i++)
		table.row_count += history->vms[i].period_count;
	table.rows = row = ARENA_NEW(arena, struct period_row, table.row_count);
	for (const struct vm_life *life = history->vms; life < history->vms + shown; life++)
		for (size_t i = 0; i < life->period_count; i++, row++) {
			*row = row_of(life, &life->periods[i], arena);
			has_names |= vm_given_name(&row->vm) != NULL;
		}
	table_use_columns(&table, period_columns + !has_names, ARRAY_SIZE(period_columns) - !has_names,
			  arena);
	if (shown || output->format == FORMAT_CSV)
		table_print(out, &table, "vms", output);
}

static void keep_moved(struct vm_history *history)
{
	size_t kept = 0;

	for (size_t i = 0; i < history->count; i++)
		if (history->vms[i].stay_count > 1)
			history->vms[kept++] = history->vms[i];
	history->count = kept;
}

/* A report knows which hosts are missing, which part of a selection matched nothing, and the nearest name. */
static void add_notes_of_report(struct report *report, bool is_empty, struct strings *notes,
				struct arena *arena)
{
	for (size_t i = 0; is_empty && i < report_notes(report)->count; i++)
		if (!strings_contain(notes, report_notes(report)->items[i]))
			strings_add(notes, report_notes(report)->items[i], arena);
	if (!is_empty && (report_coverage(report)->hosts_reporting < report_coverage(report)->hosts_known ||
			  report_coverage(report)->missing_quanta))
		strings_add(notes,
			    arena_printf(arena, "VMs or stays may be lacking: %s.",
					 coverage_text(report_coverage(report), false, arena)),
			    arena);
}

static int list_vms(const struct endpoint_call *call, struct report *report, struct arena *arena,
		    struct error *err)
{
	const struct selection *selection = options_values(call->options, &explain_selection_options);
	const struct vms_config *config = options_values(call->options, &vms_options);
	const struct output *output = options_values(call->options, &output_options);
	uint64_t since_ns, until_ns;
	struct vm_history history;
	struct strings notes;
	size_t shown, found;
	int ret = selection_window(selection, call->now_ns, &since_ns, &until_ns, err);

	if (ret >= 0)
		ret = store_vm_history(call->store, selection, since_ns, until_ns,
				       VM_HISTORY_EXACT_TIMES | VM_HISTORY_ALL_STAYS, arena, &history, err);
	if (ret < 0)
		return ret;
	notes = vm_history_notes(&history, arena);
	damage_notes_add(&notes, call->store, selection, arena);
	found = history.count;
	add_notes_of_report(report, !found, &notes, arena);
	if (config->only_moved)
		keep_moved(&history);
	if (found && !history.count)
		strings_add(&notes, "No selected VM moved in this window.", arena);
	shown = MIN(history.count, config->limit ?: SIZE_MAX);
	if (output->format == FORMAT_JSON) {
		print_json(call->out, &history, shown, &notes, arena);
		return 0;
	}
	print_periods(call->out, &history, shown, output, arena);
	if (shown < history.count)
		strings_add(&notes, arena_printf(arena, "--limit hides %zu more.", history.count - shown),
			    arena);
	for (size_t i = 0; i < notes.count; i++)
		fprintf(call->aside, "%s\n", text_printable(arena, notes.items[i]));
	return 0;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	struct arena arena = { 0 };
	const struct query query =
		explain_coverage_query(options_values(call->options, &explain_selection_options));
	struct report *report = NULL;
	int ret = store_report(call->store, &query, call->now_ns, call->max_rows, &report, err);

	if (ret >= 0)
		ret = list_vms(call, report, &arena, err);
	report_free(report);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint vms_endpoint = {
	"vms", { &explain_selection_options, &vms_options, &output_options }, NULL, answer
};
