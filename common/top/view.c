/* view.c: turns the user's place in the drill-down into queries, and their answers into rows. */
#include "common/top/view.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/model/vm_identity.h"

const char *const level_keys[LEVEL_HISTOGRAM] = { "host_group", "host", "vm", "vcpu", "ev_name" };

static enum view_level first_level(const struct query *query)
{
	const struct selection *selection = &query->selection;

	if (selection_names(selection, SELECT_VM_NAMES | SELECT_VCPUS))
		return LEVEL_REASON;
	if (query->local || selection_names(selection, SELECT_HOSTS | SELECT_VM_LABELS))
		return LEVEL_VM;
	return selection_names(selection, SELECT_HOST_GROUPS | SELECT_LABELS) ? LEVEL_HOST : LEVEL_GROUP;
}

static void add_measure(struct view *view, const char *name)
{
	const struct column *column = report_find_column(name + (*name == '+'), &view->arena);

	for (size_t i = 0; i < view->measure_count; i++)
		if (view->measures[i] == column)
			return;
	if (column && report_column_is_measure(column))
		view->measures[view->measure_count++] = column;
}

void view_init(struct view *view, struct top_source *source, const struct query *query, bool grouping_given)
{
	static const char *const usual[] = { "rate",  "percent_time", "mean_t", "p99_t",
					     "max_t", "percent_runq", "sample" };
	const struct strings *fields = &query->shape.fields;
	const char *sort = query->shape.sort.count ? query->shape.sort.items[0] : "mean_t";
	const struct column *column;
	struct strings expanded;

	*view = (struct view){ .source = source, .base = *query };
	view->frames[0].selection = query->selection;
	view->frames[0].group_by = grouping_given ? query->shape.group_by
						  : strings_of(level_keys[first_level(query)], &view->arena);
	for (size_t i = 0; i < ARRAY_SIZE(usual) && (!fields->count || *fields->items[0] == '+'); i++)
		add_measure(view, usual[i]);
	expanded = report_expand_fields(fields, &view->arena);
	for (size_t i = 0; i < expanded.count; i++)
		add_measure(view, expanded.items[i]);
	column = report_find_sort_column(sort, &view->sort_descending, &view->arena);
	view->sort_name = column->name;
}

void view_release(struct view *view)
{
	report_free(view->report);
	free(view->rows.items);
	trends_release(&view->trends);
	arena_release(&view->scratch);
	arena_release(&view->arena);
}

const struct column *view_column(const struct view *view, size_t index)
{
	if (index < view->keys.column_count)
		return view->keys.columns[index];
	index -= view->keys.column_count;
	return index < view->measure_count ? view->measures[index] : NULL;
}

struct query view_query(struct view *view)
{
	const struct frame *frame = view_frame(view);
	struct query query = { frame->selection, { .group_by = frame->group_by }, .local = view->base.local };
	uint64_t until_ns = selection_until_ns(&query.selection, view->now_ns, view->now_ns);
	/* The window starts on a minute, so that the store reads a rollup and not that minute's quanta. */
	uint64_t usual_ns = time_floor(until_ns - MIN(until_ns, view->source->window_ns), NS_PER_MINUTE);
	uint64_t since_ns = selection_since_ns(&query.selection, view->now_ns, usual_ns);

	query.selection.since = (struct instant){ INSTANT_AT, since_ns };
	query.selection.until = (struct instant){ INSTANT_AT, until_ns };
	return query;
}

void view_need_trends(struct view *view, size_t first, size_t end)
{
	size_t margin = (end - first) / 2;

	if (first == end || (first >= view->trends_first && end <= view->trends_end))
		return;
	view->trends_first = first - MIN(first, margin);
	view->trends_end = MIN(end + margin, view->rows.count);
	trends_fetch(&view->trends, view->source, view_query(view), view->report,
		     view->rows.items + view->trends_first, view->trends_end - view->trends_first);
}

/* Whether the row has no such key, or the alert names the row's. */
static bool agrees(const char *of_row, const char *of_alert)
{
	return !of_row || !*of_row || (of_alert && !strcmp(of_row, of_alert));
}

static bool is_selected(const struct top_alert *alert, struct selection selection)
{
	struct vm vm = { .name = alert->vm, .id = alert->vm_id ?: "" };

	/* A struct top_alert carries no labels, so only the names in the selection can rule it out. */
	selection = selection_without(&selection, SELECT_LABELS | SELECT_VM_LABELS);
	return selection_has_host(&selection, alert->host_group ?: "", alert->host ?: "", NULL) &&
	       (!alert->vm || selection_has_vm(&selection, &vm));
}

/* An alert has no pid, so it names all namesakes that have no id. */
static bool names_vm(const struct top_alert *alert, const struct row_scope *scope)
{
	return alert->vm && vm_same(&(struct vm){ .name = scope->vm, .id = scope->vm_id },
				    &(struct vm){ .name = alert->vm, .id = alert->vm_id ?: "" });
}

bool view_alert_names(struct view *view, const struct row *row)
{
	const struct row_scope *scope = row->scope;
	const char *ev_name = row->reason ? row->reason->name : NULL;

	if (agrees(scope->host_group, NULL) && agrees(scope->host, NULL) && agrees(scope->vm, NULL) &&
	    !ev_name)
		return false;
	for (size_t i = 0; i < view->alerts.count; i++) {
		const struct top_alert *alert = &view->alerts.items[i];

		if (agrees(scope->host_group, alert->host_group) && agrees(scope->host, alert->host) &&
		    (agrees(scope->vm, NULL) || names_vm(alert, scope)) && agrees(ev_name, alert->ev_name) &&
		    is_selected(alert, view_frame(view)->selection))
			return true;
	}
	return false;
}

/* A key that the drill-down has fixed is in the title, and needs no column. */
static void choose_key_columns(struct view *view)
{
	const struct table *table = report_table(view->report);
	const struct column **columns = ARENA_NEW(&view->scratch, const struct column *, table->column_count);
	const struct frame *frame = view_frame(view);
	size_t count = 0;

	for (size_t i = 0; i < table->column_count; i++) {
		const char *name = table->columns[i]->name;
		bool fixed =
			view->depth &&
			((!strcmp(name, "host") && selection_names_one(&frame->selection, SELECT_HOSTS)) ||
			 (!strcmp(name, "vm") && selection_names_one(&frame->selection, SELECT_VM_NAMES)));

		if (!report_column_is_measure(table->columns[i]) &&
		    (!fixed || strings_contain(&frame->group_by, name)))
			columns[count++] = table->columns[i];
	}
	view->keys = (struct table){ columns, count };
}

static bool is_valid(const struct query *query)
{
	struct report *report = NULL;
	struct error ignored;
	int ret = report_new(&report, query, &ignored);

	report_free(report);
	return ret == 0;
}

static struct strings sort_order(struct view *view)
{
	return strings_of(arena_printf(&view->scratch, "%s:%s", view->sort_name,
				       view->sort_descending ? "desc" : "asc"),
			  &view->scratch);
}

/* The default columns bring the keys and the histograms. The header needs the rate. */
static struct strings needed_fields(struct view *view)
{
	struct strings fields = { 0 };

	strings_add(&fields, "+rate", &view->scratch);
	for (size_t i = 0; i < view->measure_count; i++)
		strings_add(&fields, view->measures[i]->name, &view->scratch);
	return fields;
}

/*
 * Hints go after the first three columns, since a narrow screen drops the last. Returns whether any is new.
 */
static bool take_hints(struct view *view)
{
	const struct column *hints[REPORT_MAX_HINTS];
	size_t count = report_hints(view->report, hints), before = view->hinted_count;

	for (size_t i = 0; i < count; i++) {
		size_t at = MIN(3 + i, view->measure_count), known = 0;

		while (known < view->hinted_count && view->hinted[known] != hints[i])
			known++;
		if (known < view->hinted_count)
			continue;
		view->hinted[view->hinted_count++] = hints[i];
		memmove(&view->measures[at + 1], &view->measures[at],
			(view->measure_count++ - at) * sizeof(*view->measures));
		view->measures[at] = hints[i];
	}
	return view->hinted_count > before;
}

static int fetch_table(struct view *view)
{
	const struct frame *frame = view_frame(view);
	struct query query = view_query(view);
	/* A store ranks many rows far faster if it may leave out the histograms of most. */
	size_t first_rows = 2 * view->screen_rows, limit = view->base.shape.limit ?: SIZE_MAX, count;
	bool few = !frame->needs_all_rows && !*frame->filter && first_rows < limit;
	int ret;

	query.wants_hints = !view->base.shape.fields.count || *view->base.shape.fields.items[0] == '+';
	query.shape.fields = needed_fields(view);
	query.shape.sort = sort_order(view);
	/* The rows may have been sorted by a key that this level of the drill-down does not have. */
	if (!is_valid(&query)) {
		view->sort_name = "mean_t";
		view->sort_descending = true;
		query.shape.sort = sort_order(view);
	}
	query.shape.limit = few ? first_rows : view->base.shape.limit;
	ret = view->source->report(view->source, &query, &view->report, &view->failure);
	if (ret < 0)
		return ret;
	if (take_hints(view)) {
		report_free(view->report);
		view->report = NULL;
		return fetch_table(view);
	}
	report_rows(view->report, &count);
	view->has_more_rows = few && count == first_rows;
	return 0;
}

static void fetch_alerts(struct view *view)
{
	struct error err;

	view->alerts_failure = NULL;
	if (view->source->alerts &&
	    view->source->alerts(view->source, &view->alerts, &view->scratch, &err) < 0)
		view->alerts_failure = arena_strdup(&view->scratch, err.message);
}

static bool passes_filter(const struct view *view, const struct row *row, const char *filter,
			  struct arena *arena)
{
	for (size_t i = 0; i < view->keys.column_count && *filter; i++) {
		const struct column *column = view->keys.columns[i];

		if (strcasestr(value_for_people(column->value(row, column), column->unit, false, arena),
			       filter))
			return true;
	}
	return !*filter;
}

/* Returns false if the row that the cursor was on is not among them. */
static bool choose_rows(struct view *view)
{
	struct frame *frame = view_frame(view);
	bool found = !frame->cursor_key;
	struct arena arena = { 0 };
	size_t count = 0;
	const struct row *rows = view->report ? report_rows(view->report, &count) : NULL;

	view->rows.count = view->trends_end = 0;
	for (size_t i = 0; i < count; i++) {
		arena_reset(&arena);
		if (!passes_filter(view, &rows[i], frame->filter, &arena))
			continue;
		if (!found && !strcmp(frame->cursor_key, report_row_key(&rows[i], &arena))) {
			frame->cursor = view->rows.count;
			found = true;
		}
		*VECTOR_PUSH(&view->rows) = &rows[i];
	}
	frame->cursor = MIN(frame->cursor, view->rows.count - !!view->rows.count);
	arena_release(&arena);
	return found;
}

void view_refresh(struct view *view)
{
	struct frame *frame = view_frame(view);

	if (!view->paused)
		view->now_ns = clock_ns(CLOCK_REALTIME);
	report_free(view->report);
	view->report = NULL;
	view->keys = (struct table){ 0 };
	view->alerts = (struct top_alerts){ 0 };
	view->has_more_rows = false;
	arena_reset(&view->scratch);
	if (fetch_table(view) == 0) {
		choose_key_columns(view);
		fetch_alerts(view);
	}
	if (!choose_rows(view) && view->has_more_rows) {
		frame->needs_all_rows = true;
		view_refresh(view);
	}
}

void view_filter(struct view *view)
{
	if (view->has_more_rows)
		view_refresh(view);
	else
		choose_rows(view);
}

void view_move(struct view *view, long rows)
{
	struct frame *frame = view_frame(view);
	long last;

	if (view->has_more_rows &&
	    (long)(frame->cursor + view->screen_rows) + rows > (long)view->rows.count) {
		frame->needs_all_rows = true;
		view_refresh(view);
	}
	last = (long)view->rows.count - 1;
	if (last < 0)
		return;
	frame->cursor = MAX(0, MIN((long)frame->cursor + rows, last));
	frame->cursor_key = report_row_key(view->rows.items[frame->cursor], &view->arena);
}

static void refresh_from_the_top(struct view *view)
{
	struct frame *frame = view_frame(view);

	frame->cursor = 0;
	frame->cursor_key = NULL;
	frame->needs_all_rows = false;
	view_refresh(view);
}

void view_group_by(struct view *view, const char *key)
{
	struct frame *frame = view_frame(view);

	frame->group_by = strings_of(key, &view->arena);
	frame->is_histogram = false;
	refresh_from_the_top(view);
}

void view_sort_by(struct view *view, const struct column *column)
{
	view->sort_descending = strcmp(view->sort_name, column->name) ? report_column_is_measure(column)
								      : !view->sort_descending;
	view->sort_name = arena_strdup(&view->arena, column->name);
	if (!view_frame(view)->is_histogram)
		refresh_from_the_top(view);
}
