/* view.c: turns the user's place in the drill-down into queries, and their answers into rows and trends. */
#include "common/top/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define NEARBY_ROWS 64

const char *const level_keys[LEVEL_HISTOGRAM] = { "host_group", "host", "vm", "vcpu", "ev_name" };

static struct strings only(const char *text, struct arena *arena)
{
	struct strings list = { 0 };

	strings_add(&list, text, arena);
	return list;
}

static enum level first_level(const struct query *query)
{
	const struct selection *selection = &query->selection;

	if (selection->vms.count || selection->vcpus.count)
		return LEVEL_REASON;
	if (query->local || selection->hosts.count)
		return LEVEL_VM;
	return selection->host_groups.count || selection->labels.count ? LEVEL_HOST : LEVEL_GROUP;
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

	*view = (struct view){ .source = source, .base = *query };
	view->frames[0].selection = query->selection;
	view->frames[0].group_by =
		grouping_given ? query->shape.group_by : only(level_keys[first_level(query)], &view->arena);
	for (size_t i = 0; i < ARRAY_SIZE(usual) && (!fields->count || *fields->items[0] == '+'); i++)
		add_measure(view, usual[i]);
	for (size_t i = 0; i < fields->count; i++)
		add_measure(view, fields->items[i]);
	column = report_find_sort_column(sort, &view->sort_descending, &view->arena);
	view->sort_name = column->name;
}

void view_release(struct view *view)
{
	report_free(view->report);
	free(view->rows.items);
	free(view->trends.items);
	keymap_release(&view->trend_numbers);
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

static struct query make_query(struct view *view)
{
	const struct frame *frame = view_frame(view);
	struct query query = { frame->selection, { .group_by = frame->group_by }, .local = view->base.local };
	uint64_t until_ns = instant_resolve(query.selection.until, view->now_ns, view->now_ns);
	uint64_t since_ns = instant_resolve(query.selection.since, view->now_ns,
					    until_ns - MIN(until_ns, view->source->window_ns));

	query.selection.since = (struct instant){ INSTANT_AT, since_ns };
	query.selection.until = (struct instant){ INSTANT_AT, until_ns };
	return query;
}

static uint64_t trend_step_ns(uint64_t span_ns)
{
	static const unsigned steps_s[] = {
		1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps_s); i++)
		if (steps_s[i] * NS_PER_S * TREND_POINTS >= span_ns)
			return steps_s[i] * NS_PER_S;
	return time_ceil(span_ns / TREND_POINTS, NS_PER_DAY);
}

static void add_trend_point(struct view *view, const struct row *row, uint64_t age)
{
	uint32_t number = keymap_add_text(&view->trend_numbers, report_row_key(row, &view->scratch));

	if (number == view->trends.count) {
		struct trend *trend = VECTOR_PUSH(&view->trends);

		for (size_t i = 0; i < TREND_POINTS; i++)
			trend->means_ns[i] = NAN;
	}
	if (age < TREND_POINTS)
		view->trends.items[number].means_ns[TREND_POINTS - 1 - age] =
			moments_mean_ns(&row->stats.moments);
}

/* In a long table, trends are fetched only for the hosts near the cursor. */
static void narrow_to_nearby_hosts(struct view *view, struct selection *selection)
{
	size_t cursor = view_frame(view)->cursor;
	struct strings hosts = { 0 };

	if (view->rows.count <= 2 * NEARBY_ROWS)
		return;
	for (size_t i = cursor - MIN(cursor, NEARBY_ROWS); i < MIN(cursor + NEARBY_ROWS, view->rows.count);
	     i++) {
		const char *host = view->rows.items[i]->scope->host;

		if (!host || !*host)
			return;
		strings_add(&hosts, selection_literal(host, &view->scratch), &view->scratch);
	}
	selection->hosts = hosts;
}

/* Trends are an ornament: without them the table is still right. */
static void fetch_trends(struct view *view)
{
	const struct coverage *coverage = report_coverage(view->report);
	struct query query = make_query(view);
	const struct row *rows;
	struct report *report;
	struct error ignored;
	uint64_t step_ns;
	size_t count;

	narrow_to_nearby_hosts(view, &query.selection);
	query.shape.quantum_ns = trend_step_ns(coverage->until_ns - coverage->since_ns);
	query.shape.fields = query.shape.sort = only("quantum", &view->scratch);
	if (view->source->report(view->source, &query, &report, &ignored) < 0)
		return;
	rows = report_rows(report, &count);
	step_ns = report_needs(report)->quantum_ns;
	for (size_t i = 0; i < count; i++)
		add_trend_point(view, &rows[i],
				(rows[count - 1].scope->quantum_ns - rows[i].scope->quantum_ns) / step_ns);
	report_free(report);
}

const struct trend *view_trend(struct view *view, const struct row *row)
{
	struct arena arena = { 0 };
	const char *key = report_row_key(row, &arena);
	uint32_t number = keymap_find(&view->trend_numbers, key, strlen(key));

	arena_release(&arena);
	return number == KEYMAP_NONE ? NULL : &view->trends.items[number];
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
		bool fixed = view->depth && ((!strcmp(name, "host") && frame->selection.hosts.count == 1) ||
					     (!strcmp(name, "vm") && frame->selection.vms.count == 1));

		if (!report_column_is_measure(table->columns[i]) &&
		    (!fixed || strings_contain(&frame->group_by, name)))
			columns[count++] = table->columns[i];
	}
	view->keys = (struct table){ columns, count };
}

static int fetch_table(struct view *view)
{
	struct query query = make_query(view);
	const struct column *sort = report_find_column(view->sort_name, &view->scratch);

	/* The name that it was sorted by belongs to another level. */
	if (!report_column_is_measure(sort) && !strings_contain(&query.shape.group_by, sort->name)) {
		view->sort_name = "mean_t";
		view->sort_descending = true;
	}
	query.shape.sort = only(arena_printf(&view->scratch, "%s:%s", view->sort_name,
					     view->sort_descending ? "desc" : "asc"),
				&view->scratch);
	query.shape.limit = view->base.shape.limit;
	/* The default columns bring the keys, and with p99_t the histograms that any other column may need.
	 */
	return view->source->report(view->source, &query, &view->report, &view->failure);
}

void view_refresh(struct view *view)
{
	struct error err;

	if (!view->paused)
		view->now_ns = clock_ns(CLOCK_REALTIME);
	report_free(view->report);
	view->report = NULL;
	view->keys = (struct table){ 0 };
	view->alerts = (struct strings){ 0 };
	view->trends.count = 0;
	keymap_reset(&view->trend_numbers);
	arena_reset(&view->scratch);
	if (fetch_table(view) == 0) {
		choose_key_columns(view);
		if (view->source->alerts &&
		    view->source->alerts(view->source, &view->alerts, &view->scratch, &err) < 0)
			strings_add(&view->alerts, arena_printf(&view->scratch, "unknown: %s", err.message),
				    &view->scratch);
	}
	view_filter(view);
	if (view->rows.count && !view_frame(view)->is_histogram)
		fetch_trends(view);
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
	return !*filter || (row->class_name && !strcmp(row->class_name, filter));
}

void view_filter(struct view *view)
{
	struct frame *frame = view_frame(view);
	struct arena arena = { 0 };
	size_t count = 0;
	const struct row *rows = view->report ? report_rows(view->report, &count) : NULL;

	view->rows.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (passes_filter(view, &rows[i], frame->filter, &arena)) {
			if (frame->cursor_key && !strcmp(frame->cursor_key, report_row_key(&rows[i], &arena)))
				frame->cursor = view->rows.count;
			*VECTOR_PUSH(&view->rows) = &rows[i];
		}
		arena_reset(&arena);
	}
	frame->cursor = MIN(frame->cursor, view->rows.count - !!view->rows.count);
	arena_release(&arena);
}

void view_move(struct view *view, long rows)
{
	struct frame *frame = view_frame(view);
	long last = (long)view->rows.count - 1;

	if (last < 0)
		return;
	frame->cursor = MAX(0, MIN((long)frame->cursor + rows, last));
	frame->cursor_key = report_row_key(view->rows.items[frame->cursor], &view->arena);
}

static struct strings exactly(const char *name, struct arena *arena)
{
	return only(selection_literal(name, arena), arena);
}

/* Narrows `next` to the row, and returns the level below it. */
static enum level narrow(struct frame *next, const struct row *row, struct arena *arena)
{
	const struct row_scope *scope = row->scope;
	struct selection narrower = { 0 };
	enum level level = scope->labels.count ? LEVEL_HOST : LEVEL_GROUP;

	for (size_t i = 0; i < scope->labels.count; i++)
		strings_add(&narrower.labels,
			    arena_printf(arena, "%s=%s", scope->labels.items[i].key,
					 selection_literal(scope->labels.items[i].value, arena)),
			    arena);
	if (scope->host_group && *scope->host_group) {
		narrower.host_groups = exactly(scope->host_group, arena);
		level = LEVEL_HOST;
	}
	if (scope->host && *scope->host) {
		narrower.hosts = exactly(scope->host, arena);
		level = LEVEL_VM;
	}
	if (scope->vm && *scope->vm) {
		narrower.vms = exactly(*scope->vm_id ? scope->vm_id : scope->vm, arena);
		level = LEVEL_VCPU;
	}
	if (scope->vcpu != VCPU_NONE) {
		narrower.vcpus = only(arena_printf(arena, "%d", scope->vcpu), arena);
		level = LEVEL_REASON;
	}
	if (row->reason) {
		narrower.ev_names = exactly(row->reason->name, arena);
		level = LEVEL_HISTOGRAM;
	} else if (row->class_name) {
		snprintf(next->filter, sizeof(next->filter), "%s", row->class_name);
		level = LEVEL_REASON;
	}
	next->selection = selection_override(&next->selection, &narrower, arena);
	return level;
}

static const char *row_title(struct view *view, const struct row *row)
{
	struct strings words = { 0 };

	for (size_t i = 0; i < view->keys.column_count; i++) {
		const struct column *column = view->keys.columns[i];
		struct value value = column->value(row, column);

		if (value.type != VALUE_ABSENT && strcmp(column->name, "description"))
			strings_add(&words,
				    arena_printf(&view->arena, "%s%s", column->unit == UNIT_ID ? "vCPU " : "",
						 value_for_people(value, column->unit, false, &view->arena)),
				    &view->arena);
	}
	return text_join(&view->arena, &words, " ");
}

void view_drill_down(struct view *view)
{
	struct frame *frame = view_frame(view), *next = frame + 1;
	const struct row *row;
	enum level level;

	if (!view->rows.count || frame->is_histogram || view->depth + 1 == VIEW_MAX_DEPTH)
		return;
	view_move(view, 0);
	row = view->rows.items[frame->cursor];
	*next = (struct frame){ .selection = frame->selection, .title = row_title(view, row) };
	level = narrow(next, row, &view->arena);
	if (strings_contain(&frame->group_by, "vcpu"))
		level = MAX(level, LEVEL_REASON);
	next->is_histogram = level == LEVEL_HISTOGRAM;
	view->depth++;
	view_group_by(view, level_keys[MIN(level, LEVEL_REASON)]);
	/* Where vCPUs are not told apart, that step has nothing to choose from. */
	if (level == LEVEL_VCPU &&
	    (!view->rows.count || (view->rows.count == 1 && view->rows.items[0]->scope->vcpu == VCPU_NONE)))
		view_group_by(view, level_keys[LEVEL_REASON]);
}

void view_go_back(struct view *view)
{
	struct frame *frame = view_frame(view);

	if (*frame->filter) {
		*frame->filter = '\0';
		view_filter(view);
	} else if (view->depth) {
		view->depth--;
		view_refresh(view);
	}
}

void view_group_by(struct view *view, const char *key)
{
	struct frame *frame = view_frame(view);

	frame->group_by = only(key, &view->arena);
	frame->cursor = 0;
	frame->cursor_key = NULL;
	view_refresh(view);
}

void view_sort_by(struct view *view, const struct column *column)
{
	struct frame *frame = view_frame(view);

	view->sort_descending = strcmp(view->sort_name, column->name) ? report_column_is_measure(column)
								      : !view->sort_descending;
	view->sort_name = arena_strdup(&view->arena, column->name);
	frame->cursor = 0;
	frame->cursor_key = NULL;
	view_refresh(view);
}
