/* slow_table.c: lists single slow exits: as they come or, if they are to be sorted, at the end. */
#include "common/report/slow_table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/keymap.h"
#include "common/base/text.h"
#include "common/model/part_shares.h"

#define MAX_SORT_KEYS 32
#define CLOCK_WIDTH 16
#define NS_WIDTH 12

struct slow_row {
	uint64_t start_ns, duration_ns;
	const char *host_group, *host, *vm, *vm_id, *ev_name, *access, *holder, *stack;
	const char *description;
	uint32_t tid;
	int32_t vcpu;
	enum reason_class class;
	uint32_t measured; /* of the parts */
	u128 parts_ns[PART_COUNT];
};

#define PARTS(row) (&(struct measures){ (row)->measured, (row)->parts_ns })
#define PART_OF(column) (*(const enum measure *)(column)->extra)

COLUMN_VALUE(start_of, struct slow_row, value_integer(row->start_ns))
COLUMN_VALUE(host_group_of, struct slow_row, value_text(row->host_group))
COLUMN_VALUE(host_of, struct slow_row, value_text(row->host))
COLUMN_VALUE(vm_of, struct slow_row, value_text(row->vm))
COLUMN_VALUE(vcpu_of, struct slow_row, row->vcpu == VCPU_NONE ? value_absent() : value_integer(row->vcpu))
COLUMN_VALUE(ev_name_of, struct slow_row, value_text(row->ev_name))
COLUMN_VALUE(access_of, struct slow_row, value_text(row->access))
COLUMN_VALUE(time_of, struct slow_row, value_integer(row->duration_ns))
COLUMN_VALUE(description_of, struct slow_row, value_text(row->description))
COLUMN_VALUE(class_of, struct slow_row, value_text(class_names[row->class]))
COLUMN_VALUE(vm_id_of, struct slow_row, value_text(row->vm_id))
COLUMN_VALUE(tid_of, struct slow_row, row->tid ? value_integer(row->tid) : value_absent())
COLUMN_VALUE(holder_of, struct slow_row, value_text(row->holder))
COLUMN_VALUE(stack_of, struct slow_row, value_text(row->stack))
COLUMN_VALUE(mostly_of, struct slow_row, value_text(part_largest(PARTS(row))))
COLUMN_VALUE(share_of, struct slow_row, value_unless_nan(part_percent(PARTS(row), PART_OF(column))))
COLUMN_VALUE(part_of, struct slow_row,
	     measures_have(PARTS(row), PART_OF(column))
		     ? value_integer(measures_get(PARTS(row), PART_OF(column)))
		     : value_absent())

#define PART_COLUMNS(word, header, symbol)                                                                 \
	{ word "_time", word "_time", UNIT_DURATION, part_of, NULL, 14, &(const enum measure){ symbol } }, \
	{                                                                                                  \
		"percent_" word, header, UNIT_PERCENT, share_of, NULL, 10, &(const enum measure)           \
		{                                                                                          \
			symbol                                                                             \
		}                                                                                          \
	}

/* Lines may be printed before the next is known, so `ns_width` is then their width in any case. */
const struct column slow_columns[] = {
	{ "start", "Start", UNIT_TIME, start_of, .ns_width = 33 },
	{ "vm", "VM", UNIT_TEXT, vm_of, .ns_width = 17 },
	{ "vcpu", "vCPU", UNIT_ID, vcpu_of, .ns_width = 4 },
	{ "ev_name", "Event name", UNIT_TEXT, ev_name_of, .ns_width = 18 },
	{ "access", "Access", UNIT_TEXT, access_of, .ns_width = 12 },
	{ "time", "Time", UNIT_DURATION, time_of, .ns_width = 7 },
	{ "description", "Description", UNIT_TEXT, description_of, .ns_width = 30 },
	{ "class", "Class", UNIT_TEXT, class_of, .ns_width = 11 },
	{ "vm_id", "VM id", UNIT_TEXT, vm_id_of, .ns_width = 36 },
	{ "tid", "Thread", UNIT_ID, tid_of, .ns_width = 7 },
	{ "host", "Host", UNIT_TEXT, host_of },
	{ "host_group", "Group", UNIT_TEXT, host_group_of },
	{ "mostly", "Mostly", UNIT_TEXT, mostly_of, .ns_width = 9 },
	{ "holder", "Holder", UNIT_TEXT, holder_of, .ns_width = 15 },
	{ "stack", "Stack", UNIT_TEXT, stack_of, .ns_width = 40 },
	PART_COLUMNS("kernel", "Kernel%", MEASURE_KERNEL_TIME),
	PART_COLUMNS("vmm", "VMM%", MEASURE_VMM_TIME),
	PART_COLUMNS("waiting", "Waiting%", MEASURE_WAITING_TIME),
	PART_COLUMNS("throttled", "Throttled%", MEASURE_THROTTLED_TIME),
	PART_COLUMNS("asleep", "Asleep%", MEASURE_ASLEEP_TIME),
};

const size_t slow_column_count = ARRAY_SIZE(slow_columns);

struct slow_table {
	const struct query *query;
	const struct output *output;
	FILE *file;
	uint64_t threshold_ns;
	struct column columns[ARRAY_SIZE(slow_columns)];
	const struct column *shown[ARRAY_SIZE(slow_columns)];
	struct table table;
	struct {
		const struct column *column;
		bool descending;
	} sort[MAX_SORT_KEYS];
	size_t sort_count;
	bool holds_rows;
	bool has_causes; /* some row so far has parts, a holder or a stack */

	VECTOR(struct slow_row) held;
	struct keymap texts; /* of the rows that are held */
	struct arena scratch;
	uint64_t selected, printed, idle;
	bool overflowed;
};

static int find_column(struct slow_table *list, const char *text, const struct column **column,
		       struct error *err)
{
	struct strings names = { 0 };

	*column = column_find(list->columns, ARRAY_SIZE(list->columns), text);
	if (*column)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(slow_columns); i++)
		strings_add(&names, slow_columns[i].name, &list->scratch);
	return option_refuse("column of --slower-than", text, &names, NULL, err);
}

static void show(struct slow_table *list, const struct column *column)
{
	for (size_t i = 0; i < list->table.column_count; i++)
		if (list->shown[i] == column)
			return;
	list->shown[list->table.column_count++] = column;
}

static void show_all(struct slow_table *list, const char *const *names)
{
	for (; *names; names++)
		show(list, column_find(list->columns, ARRAY_SIZE(list->columns), *names));
}

#define SHOW(list, ...) show_all(list, (const char *const[]){ __VA_ARGS__, NULL })

static bool has_default_columns(const struct slow_table *list)
{
	const struct strings *fields = &list->query->shape.fields;

	return !fields->count || fields->items[0][0] == '+';
}

static int choose_fields(struct slow_table *list, struct error *err)
{
	const struct strings fields = report_expand_fields(&list->query->shape.fields, &list->scratch);

	list->table = (struct table){ list->shown, .row_bytes = sizeof(struct slow_row) };
	if (has_default_columns(list)) {
		SHOW(list, "start", list->query->local ? "vm" : "host");
		SHOW(list, "vm", "vcpu", "ev_name", "access", "time");
	}
	for (size_t i = 0; i < fields.count; i++) {
		const struct column *column;
		int ret = find_column(list, fields.items[i] + (fields.items[i][0] == '+'), &column, err);

		if (ret < 0)
			return ret;
		show(list, column);
	}
	return 0;
}

/* Before the first line. A source that does not know why exits were slow gets no columns for it. */
static void show_causes(struct slow_table *list)
{
	if (!has_default_columns(list) || (list->query->local && !list->has_causes))
		return;
	if (list->output->format == FORMAT_TABLE)
		SHOW(list, "mostly");
	else
		SHOW(list, "kernel_time", "vmm_time", "waiting_time", "throttled_time", "asleep_time");
	SHOW(list, "holder", "stack");
}

static int choose_order(struct slow_table *list, const struct strings *sort, struct error *err)
{
	static const char *const directions[] = { "asc", "desc" };

	for (size_t i = 0; i < MIN(sort->count, MAX_SORT_KEYS); i++) {
		const char *text = sort->items[i], *colon = strchrnul(text, ':');
		const struct column **column = &list->sort[i].column;
		int ret = find_column(list, arena_strndup(&list->scratch, text, colon - text), column, err);

		if (ret == 0)
			ret = *colon ? OPTION_CHOOSE("direction", colon + 1, directions, err)
				     : (*column)->unit == UNIT_DURATION || (*column)->unit == UNIT_PERCENT;
		if (ret < 0)
			return ret;
		list->sort[list->sort_count++].descending = ret;
	}
	return 0;
}

/* `row` is NULL for the headings. */
static void print_line(struct slow_table *list, const struct slow_row *row)
{
	bool ns = list->output->ns;

	for (size_t i = 0; i < list->table.column_count; i++) {
		const struct column *column = list->shown[i];
		const char *text =
			row ? value_for_people(column->value(row, column), column->unit, ns, &list->scratch)
			    : column_header(column, ns, &list->scratch);
		int width = i + 1 == list->table.column_count && column_is_left_aligned(column)
				    ? 0
				    : column->ns_width;

		fprintf(list->file, "%s%*s", i ? "  " : "", column_is_left_aligned(column) ? -width : width,
			text);
	}
	putc('\n', list->file);
}

static void print_head(struct slow_table *list)
{
	show_causes(list);
	if (list->output->format == FORMAT_JSON)
		fputs("{\"rows\": [", list->file);
	else if (list->output->format == FORMAT_CSV)
		table_print_csv_header(list->file, &list->table);
	else
		print_line(list, NULL);
}

static void print_row(struct slow_table *list, const struct slow_row *row)
{
	if (list->query->shape.limit && list->printed == list->query->shape.limit)
		return;
	if (!list->printed++)
		print_head(list);
	if (list->output->format == FORMAT_JSON) {
		fputs(list->printed > 1 ? ",\n  " : "\n  ", list->file);
		table_print_json_row(list->file, &list->table, row);
	} else if (list->output->format == FORMAT_CSV) {
		table_print_csv_row(list->file, &list->table, row);
	} else {
		print_line(list, row);
	}
	arena_reset(&list->scratch);
	if (!list->query->recording_clock && !list->holds_rows)
		fflush(list->file);
}

static int compare_rows(const void *any_a, const void *any_b, void *context)
{
	const struct slow_table *list = context;
	const struct slow_row *a = any_a, *b = any_b;

	for (size_t i = 0; i < list->sort_count; i++) {
		const struct column *column = list->sort[i].column;
		int order = value_sort_order(column->value(a, column), column->value(b, column),
					     list->sort[i].descending);

		if (order)
			return order;
	}
	/* A store gives its rows in any order, and every store must print the same. */
	return COMPARE(a->start_ns, b->start_ns)
		       ?: strcmp(a->host, b->host) ?: strcmp(a->vm, b->vm) ?: COMPARE(a->vcpu, b->vcpu);
}

static void sort_held(struct slow_table *list)
{
	if (list->held.count)
		qsort_r(list->held.items, list->held.count, sizeof(struct slow_row), compare_rows, list);
}

static void hold_row(struct slow_table *list, struct slow_row row)
{
	const char **texts[] = { &row.host_group, &row.host,   &row.vm,	    &row.vm_id,
				 &row.ev_name,	  &row.access, &row.holder, &row.stack };
	uint64_t limit = list->query->shape.limit;

	if (limit && limit <= SLOW_TABLE_MAX_SORTED / 2 &&
	    list->held.count == MIN(SLOW_TABLE_MAX_SORTED, 2 * limit + 1000)) {
		sort_held(list);
		list->held.count = limit;
	}
	list->overflowed |= list->held.count == SLOW_TABLE_MAX_SORTED;
	if (list->overflowed)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = keymap_key(&list->texts, keymap_add_text(&list->texts, *texts[i] ?: ""));
	*VECTOR_PUSH(&list->held) = row;
}

static struct slow_row row_of(const struct slow_entry *entry, const struct reason *access)
{
	struct slow_row row = {
		.start_ns = entry->start_ns,
		.duration_ns = entry->duration_ns,
		.host_group = entry->host_group,
		.host = entry->host,
		.vm = entry->vm->name,
		.vm_id = entry->vm->id,
		.ev_name = entry->reason->name,
		.access = access ? access->name : NULL,
		.holder = entry->holder,
		.stack = entry->stack,
		.description = access ? reason_description(access) : NULL,
		.tid = entry->tid,
		.vcpu = entry->vcpu,
		.class = reason_class(entry->reason),
		.measured = entry->measures.measured & MEASURES_OF_PARTS,
	};
	size_t count = 0;

	FOR_EACH_MEASURE(id, row.measured)
		row.parts_ns[count++] = measures_get(&entry->measures, id);
	return row;
}

void slow_table_add(struct slow_table *list, const struct slow_entry *entry)
{
	struct selection selection = list->query->selection;
	const struct reason *selected = entry->reason, *access = entry->access_count ? entry->accesses : NULL;
	struct slow_row row;

	for (size_t i = 0; i < entry->access_count; i++) {
		if (entry->accesses[i].event == selection.event)
			selected = access = &entry->accesses[i];
	}
	/* The slow end of a halt is listed among the exits. */
	if (selected->event == EVENT_WAKEUP && selection.event == EVENT_VMEXIT)
		selection.event = EVENT_WAKEUP;
	if (entry->duration_ns <= list->threshold_ns || !selection_has_reason(&selection, selected) ||
	    !selection_has_vm(&selection, entry->vm) || !selection_has_vcpu(&selection, entry->vcpu))
		return;
	if (reason_is_idle(selected) && !selection_names(&selection, SELECT_REASONS)) {
		list->idle++;
		return;
	}
	list->selected++;
	row = row_of(entry, access);
	list->has_causes |= row.measured || (row.holder && *row.holder) || (row.stack && *row.stack);
	if (list->holds_rows)
		hold_row(list, row);
	else
		print_row(list, &row);
}

int slow_table_check_options(const struct options *options, struct error *err)
{
	static const char *const refused[] = { "group-by", "time-quantum", "histogram", NULL };

	return options_refuse_any(options, refused,
				  "does not go with --slower-than, which lists single exits", err);
}

static void adapt_columns(struct slow_table *list)
{
	for (struct column *column = list->columns; column < list->columns + ARRAY_SIZE(slow_columns);
	     column++) {
		if (column->unit == UNIT_DURATION && list->output->ns)
			column->ns_width = MAX(column->ns_width, NS_WIDTH);
		if (column->unit == UNIT_TIME && list->query->recording_clock) {
			column->unit = UNIT_CLOCK;
			column->ns_width = CLOCK_WIDTH;
		}
	}
}

int slow_table_new(struct slow_table **out, const struct query *query, const struct output *output,
		   FILE *file, uint64_t threshold_ns, struct error *err)
{
	struct slow_table *list = xcalloc(1, sizeof(*list));
	int ret;

	*list = (struct slow_table){ query, output, file, threshold_ns };
	list->holds_rows = query->shape.sort.count || !query->local;
	memcpy(list->columns, slow_columns, sizeof(slow_columns));
	adapt_columns(list);
	ret = choose_fields(list, err);
	if (ret == 0)
		ret = choose_order(list, &query->shape.sort, err);
	if (ret < 0)
		slow_table_free(list);
	else
		*out = list;
	return ret;
}

void slow_table_free(struct slow_table *list)
{
	if (!list)
		return;
	free(list->held.items);
	keymap_release(&list->texts);
	arena_release(&list->scratch);
	free(list);
}

void slow_table_add_sample(struct slow_table *list, const struct summary *summary,
			   const struct slow_sample *slow)
{
	uint64_t end_ns = summary->start_ns + slow->end_offset_ns;
	const struct slow_entry entry = {
		.start_ns = end_ns - MIN(end_ns, slow->duration_ns),
		.duration_ns = slow->duration_ns,
		.vm = &summary->vms[slow->vm],
		.vcpu = slow->vcpu,
		.reason = &slow->reason,
		.accesses = &slow->access,
		.access_count = !!slow->access.name,
		.measures = slow->measures,
		.holder = slow->holder,
		.stack = slow->stack,
		.host_group = summary->host_group,
		.host = summary->host,
	};

	slow_table_add(list, &entry);
}

int slow_table_check(const struct slow_table *list, struct error *err)
{
	if (list->overflowed)
		return error_set(
			err, -E2BIG,
			"more than %d exits to sort; raise --slower-than, or add a --limit of up to %d",
			SLOW_TABLE_MAX_SORTED, SLOW_TABLE_MAX_SORTED / 2);
	return ferror(list->file) ? error_set(err, -EPIPE, "cannot write the list") : 0;
}

bool slow_table_has_rows(const struct slow_table *list)
{
	return list->selected;
}

static void print_json_tail(const struct slow_table *list, const struct coverage *coverage,
			    const struct strings *notes)
{
	fprintf(list->file,
		"],\n \"total\": {\"sample\": %" PRIu64 "}, \"idle_left_out\": %" PRIu64
		", \"hidden_rows\": %" PRIu64 ",\n \"coverage\": {",
		list->selected, list->idle, list->selected - list->printed);
	coverage_print_json_members(list->file, coverage, !list->query->local);
	fputs("},\n \"notes\": ", list->file);
	text_put_json_list(list->file, notes);
	fputs("}\n", list->file);
}

static void print_totals(struct slow_table *list, FILE *out, const struct coverage *coverage,
			 const struct strings *notes)
{
	fprintf(out, "Total:     %" PRIu64 " slower than %s", list->selected,
		duration_exact(list->threshold_ns).text);
	if (list->idle)
		fprintf(out, ", leaving out %" PRIu64 " idle (--ev-name '*' shows them)", list->idle);
	if (list->selected > list->printed)
		fprintf(out, "; --limit hides %" PRIu64, list->selected - list->printed);
	fprintf(out, "\nCoverage:  %s\n", coverage_text(coverage, list->query->local, &list->scratch));
	for (size_t i = 0; i < notes->count; i++)
		fprintf(out, "%s\n", text_printable(&list->scratch, notes->items[i]));
}

/* The fleet's names differ too much in length for columns of a fixed width. */
static void print_fitted(struct slow_table *list)
{
	show_causes(list);
	list->table.rows = list->held.items;
	list->table.row_count = list->printed = MIN(list->held.count, list->query->shape.limit ?: UINT64_MAX);
	table_print_text(list->file, &list->table, list->output->ns);
}

void slow_table_finish(struct slow_table *list, const struct coverage *coverage, const struct strings *notes)
{
	enum format format = list->output->format;

	sort_held(list);
	if (format == FORMAT_TABLE && !list->query->local && list->held.count)
		print_fitted(list);
	else
		for (size_t i = 0; i < list->held.count; i++)
			print_row(list, &list->held.items[i]);
	if (!list->printed && format != FORMAT_TABLE)
		print_head(list);
	if (list->printed && format == FORMAT_TABLE)
		putc('\n', list->file);
	fflush(list->file);
	if (format == FORMAT_JSON)
		print_json_tail(list, coverage, notes);
	else
		print_totals(list, format == FORMAT_CSV ? list->output->aside ?: stderr : list->file,
			     coverage, notes);
}
