/* slow_list.c: lists single slow exits: as they come or, if they are to be sorted, at the end. */
#include "agent/report/slow_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/keymap.h"
#include "common/base/text.h"

#define MAX_COLUMNS 32

struct slow_row {
	uint64_t start_ns, duration_ns;
	const char *vm, *vm_id, *ev_name, *access, *description;
	uint32_t tid;
	int32_t vcpu;
	enum reason_class class;
};

COLUMN_VALUE(start_of, struct slow_row, value_integer(row->start_ns))
COLUMN_VALUE(vm_of, struct slow_row, value_text(row->vm))
COLUMN_VALUE(vcpu_of, struct slow_row, row->vcpu == VCPU_NONE ? value_absent() : value_integer(row->vcpu))
COLUMN_VALUE(ev_name_of, struct slow_row, value_text(row->ev_name))
COLUMN_VALUE(access_of, struct slow_row, value_text(row->access))
COLUMN_VALUE(time_of, struct slow_row, value_integer(row->duration_ns))
COLUMN_VALUE(description_of, struct slow_row, value_text(row->description))
COLUMN_VALUE(class_of, struct slow_row, value_text(class_names[row->class]))
COLUMN_VALUE(vm_id_of, struct slow_row, value_text(row->vm_id))
COLUMN_VALUE(tid_of, struct slow_row, value_integer(row->tid))

/* Lines are printed before the next is known, so `ns_width` is their width in any case. */
static const struct column all_columns[] = {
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
};
enum { COLUMN_START = 0, COLUMN_TIME = 5, DEFAULT_COLUMNS = 6, CLOCK_WIDTH = 16, NS_WIDTH = 12 };

struct slow_list {
	struct slow_watch watch;
	const struct query *query;
	const struct output *output;
	uint64_t to_wall_ns;
	struct column columns[ARRAY_SIZE(all_columns)];
	const struct column *shown[MAX_COLUMNS];
	struct table table;
	struct {
		const struct column *column;
		bool descending;
	} sort[MAX_COLUMNS];
	size_t sort_count;

	VECTOR(struct slow_row) held;
	struct keymap texts; /* of the rows that are held */
	struct arena scratch;
	uint64_t selected, printed, idle, lost_events, unpaired;
	bool overflowed;
};

static int find_column(struct slow_list *list, const char *text, const struct column **column,
		       struct error *err)
{
	struct strings names = { 0 };

	*column = column_find(list->columns, ARRAY_SIZE(list->columns), text);
	if (*column)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(all_columns); i++)
		strings_add(&names, all_columns[i].name, &list->scratch);
	return option_refuse("column of --slower-than", text, &names, NULL, err);
}

static int choose_fields(struct slow_list *list, const struct strings *fields, struct error *err)
{
	size_t *count = &list->table.column_count;
	int ret = 0;

	for (; *count < DEFAULT_COLUMNS && (!fields->count || fields->items[0][0] == '+'); ++*count)
		list->shown[*count] = &list->columns[*count];
	for (size_t i = 0; i < fields->count && ret == 0; i++) {
		size_t first = 0;

		ret = find_column(list, fields->items[i] + (fields->items[i][0] == '+'), &list->shown[*count],
				  err);
		while (list->shown[first] != list->shown[*count])
			first++;
		*count += first == *count;
	}
	list->table.columns = list->shown;
	return ret;
}

static int choose_order(struct slow_list *list, const struct strings *sort, struct error *err)
{
	static const char *const directions[] = { "asc", "desc" };

	for (size_t i = 0; i < MIN(sort->count, MAX_COLUMNS); i++) {
		const char *text = sort->items[i], *colon = strchrnul(text, ':');
		int ret = find_column(list, arena_strndup(&list->scratch, text, colon - text),
				      &list->sort[i].column, err);

		if (ret == 0)
			ret = *colon ? OPTION_CHOOSE("direction", colon + 1, directions, err)
				     : list->sort[i].column->unit == UNIT_DURATION;
		if (ret < 0)
			return ret;
		list->sort[list->sort_count++].descending = ret;
	}
	return 0;
}

/* `row` is NULL for the headings. */
static void print_line(struct slow_list *list, const struct slow_row *row)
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

		printf("%s%*s", i ? "  " : "", column_is_left_aligned(column) ? -width : width, text);
	}
	putchar('\n');
}

static void print_head(struct slow_list *list)
{
	if (list->output->format == FORMAT_JSON)
		fputs("{\"rows\": [", stdout);
	else if (list->output->format == FORMAT_CSV)
		table_print_csv_header(stdout, &list->table);
	else
		print_line(list, NULL);
}

static void print_row(struct slow_list *list, const struct slow_row *row)
{
	if (list->query->shape.limit && list->printed == list->query->shape.limit)
		return;
	if (!list->printed++)
		print_head(list);
	if (list->output->format == FORMAT_JSON) {
		fputs(list->printed > 1 ? ",\n  " : "\n  ", stdout);
		table_print_json_row(stdout, &list->table, row);
	} else if (list->output->format == FORMAT_CSV) {
		table_print_csv_row(stdout, &list->table, row);
	} else {
		print_line(list, row);
	}
	arena_reset(&list->scratch);
	if (!list->query->recording_clock)
		fflush(stdout);
}

static int compare_rows(const void *a, const void *b, void *context)
{
	const struct slow_list *list = context;

	for (size_t i = 0; i < list->sort_count; i++) {
		const struct column *column = list->sort[i].column;
		int order = value_compare(column->value(a, column), column->value(b, column));

		if (order)
			return list->sort[i].descending ? -order : order;
	}
	return COMPARE(((const struct slow_row *)a)->start_ns, ((const struct slow_row *)b)->start_ns);
}

static void sort_held(struct slow_list *list)
{
	if (list->held.count)
		qsort_r(list->held.items, list->held.count, sizeof(struct slow_row), compare_rows, list);
}

static void hold_row(struct slow_list *list, struct slow_row row)
{
	const char **texts[] = { &row.vm, &row.vm_id, &row.ev_name, &row.access };
	uint64_t limit = list->query->shape.limit;

	if (limit && limit <= SLOW_LIST_MAX_SORTED / 2 && list->held.count == SLOW_LIST_MAX_SORTED) {
		sort_held(list);
		list->held.count = limit;
	}
	list->overflowed |= list->held.count == SLOW_LIST_MAX_SORTED;
	if (list->overflowed)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = keymap_key(&list->texts, keymap_add_text(&list->texts, *texts[i]));
	*VECTOR_PUSH(&list->held) = row;
}

static void found(struct slow_watch *watch, const struct slow_exit *slow)
{
	struct slow_list *list = CONTAINER_OF(watch, struct slow_list, watch);
	const struct selection *selection = &list->query->selection;
	const struct reason *selected = &slow->reason, *access = slow->access_count ? slow->accesses : NULL;
	struct slow_row row;

	for (size_t i = 0; i < slow->access_count; i++) {
		if (slow->accesses[i].event == selection->event)
			selected = access = &slow->accesses[i];
	}
	if (!selection_has_reason(selection, selected) || !selection_has_vm(selection, slow->vm) ||
	    !selection_has_vcpu(selection, slow->vcpu))
		return;
	if (reason_is_idle(selected) && !selection_names(selection, SELECT_REASONS)) {
		list->idle++;
		return;
	}
	list->selected++;
	row = (struct slow_row){ slow->start_ns + list->to_wall_ns,
				 slow->duration_ns,
				 slow->vm->name,
				 slow->vm->id,
				 slow->reason.name,
				 access ? access->name : "",
				 access ? reason_description(access) : NULL,
				 slow->tid,
				 slow->vcpu,
				 reason_class(&slow->reason) };
	if (list->sort_count)
		hold_row(list, row);
	else
		print_row(list, &row);
}

int slow_list_new(struct slow_list **out, const struct query *query, const struct output *output,
		  uint64_t threshold_ns, struct error *err)
{
	struct slow_list *list = xcalloc(1, sizeof(*list));
	int ret;

	*list = (struct slow_list){ { threshold_ns, found }, query, output };
	memcpy(list->columns, all_columns, sizeof(all_columns));
	if (output->ns)
		list->columns[COLUMN_TIME].ns_width = NS_WIDTH;
	if (query->recording_clock) {
		list->columns[COLUMN_START].unit = UNIT_CLOCK;
		list->columns[COLUMN_START].ns_width = CLOCK_WIDTH;
	} else {
		list->to_wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
	}
	ret = choose_fields(list, &query->shape.fields, err);
	if (ret == 0)
		ret = choose_order(list, &query->shape.sort, err);
	if (ret < 0)
		slow_list_free(list);
	else
		*out = list;
	return ret;
}

void slow_list_free(struct slow_list *list)
{
	if (!list)
		return;
	free(list->held.items);
	keymap_release(&list->texts);
	arena_release(&list->scratch);
	free(list);
}

struct slow_watch *slow_list_watch(struct slow_list *list)
{
	return &list->watch;
}

int slow_list_add_summary(void *context, const struct summary *summary, struct error *err)
{
	struct slow_list *list = context;

	list->lost_events += summary->lost_events;
	list->unpaired += summary->unpaired;
	if (list->overflowed)
		return error_set(
			err, -E2BIG,
			"more than %d exits to sort; raise --slower-than, or add a --limit of up to %d",
			SLOW_LIST_MAX_SORTED, SLOW_LIST_MAX_SORTED / 2);
	return ferror(stdout) ? error_set(err, -EPIPE, "cannot write the list") : 0;
}

bool slow_list_has_rows(const struct slow_list *list)
{
	return list->selected;
}

static void print_json_tail(const struct slow_list *list, const struct strings *notes)
{
	printf("],\n \"total\": {\"sample\": %" PRIu64 "}, \"idle_left_out\": %" PRIu64
	       ", \"hidden_rows\": %" PRIu64 ",\n \"coverage\": {\"lost_events\": %" PRIu64
	       ", \"unpaired\": %" PRIu64 "},\n \"notes\": ",
	       list->selected, list->idle, list->selected - list->printed, list->lost_events, list->unpaired);
	text_put_json_list(stdout, notes);
	fputs("}\n", stdout);
}

static void print_totals(struct slow_list *list, FILE *out, const struct strings *notes)
{
	fprintf(out, "Total:     %" PRIu64 " slower than %s", list->selected,
		duration_exact(list->watch.threshold_ns).text);
	if (list->idle)
		fprintf(out, ", leaving out %" PRIu64 " idle (--ev-name '*' shows them)", list->idle);
	if (list->selected > list->printed)
		fprintf(out, "; --limit hides %" PRIu64, list->selected - list->printed);
	fprintf(out, "\nCoverage:  lost events: %" PRIu64 ", unpaired exits: %" PRIu64 "\n",
		list->lost_events, list->unpaired);
	for (size_t i = 0; i < notes->count; i++)
		fprintf(out, "%s\n", text_printable(&list->scratch, notes->items[i]));
}

void slow_list_finish(struct slow_list *list, const struct strings *notes)
{
	enum format format = list->output->format;

	sort_held(list);
	for (size_t i = 0; i < list->held.count; i++)
		print_row(list, &list->held.items[i]);
	if (!list->printed && format != FORMAT_TABLE)
		print_head(list);
	if (list->printed && format == FORMAT_TABLE)
		putchar('\n');
	fflush(stdout);
	if (format == FORMAT_JSON)
		print_json_tail(list, notes);
	else
		print_totals(list, format == FORMAT_CSV ? stderr : stdout, notes);
}
