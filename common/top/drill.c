/* drill.c: the steps from a view's row to the frame below it and back, or to its explanation. */
#include <string.h>

#include "common/base/text.h"
#include "common/top/view.h"

static struct strings exactly(const char *name, struct arena *arena)
{
	return strings_of(selection_literal(name, arena), arena);
}

/* Narrows `next` to the row, and returns the level below it. */
static enum view_level narrow(struct frame *next, const struct row *row, struct arena *arena)
{
	const struct row_scope *scope = row->scope;
	struct selection narrower = { 0 };
	enum view_level level = scope->labels.count ? LEVEL_HOST : LEVEL_GROUP;

	for (size_t i = 0; i < scope->labels.count; i++)
		strings_add(&narrower.labels, selection_label_literal(&scope->labels.items[i], arena), arena);
	for (size_t i = 0; i < scope->vm_labels.count; i++)
		strings_add(&narrower.vm_labels, selection_label_literal(&scope->vm_labels.items[i], arena),
			    arena);
	if (scope->host_group && *scope->host_group) {
		narrower.host_groups = exactly(scope->host_group, arena);
		level = LEVEL_HOST;
	}
	if (scope->host && *scope->host) {
		narrower.hosts = exactly(scope->host, arena);
		level = LEVEL_VM;
	}
	if (scope->vm_labels.count)
		level = LEVEL_VM;
	if (scope->vm && *scope->vm) {
		narrower.vms = strings_of(
			selection_vm_literal(&(struct vm){ scope->vm, scope->vm_id, scope->pid }, arena),
			arena);
		level = LEVEL_VCPU;
	}
	if (scope->vcpu != VCPU_NONE) {
		narrower.vcpus = strings_of(arena_printf(arena, "%d", scope->vcpu), arena);
		level = LEVEL_REASON;
	}
	if (row->reason) {
		narrower.ev_names = exactly(row->reason->name, arena);
		level = LEVEL_HISTOGRAM;
	} else if (row->class_name) {
		narrower.classes = strings_of(arena_strdup(arena, row->class_name), arena);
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

/* Puts the cursor on the first row that an alert names, so that Enter alone leads to its subject. */
static void move_to_alert(struct view *view)
{
	for (size_t i = 0; i < view->rows.count; i++) {
		if (view_alert_names(view, view->rows.items[i])) {
			view_move(view, (long)i - (long)view_frame(view)->cursor);
			return;
		}
	}
	if (view->has_more_rows) {
		view_frame(view)->needs_all_rows = true;
		view_refresh(view);
		move_to_alert(view);
	}
}

void view_drill_down(struct view *view)
{
	struct frame *frame = view_frame(view), *next = frame + 1;
	const struct row *row;
	enum view_level level;
	bool alerted;

	view_move(view, 0);
	if (!view->rows.count || frame->is_histogram || view->depth + 1 == VIEW_MAX_DEPTH)
		return;
	row = view->rows.items[frame->cursor];
	alerted = view_alert_names(view, row);
	*next = (struct frame){ .selection = frame->selection, .title = row_title(view, row) };
	level = narrow(next, row, &view->arena);
	if (strings_contain(&frame->group_by, "vcpu"))
		level = MAX(level, LEVEL_REASON);
	next->is_histogram = level == LEVEL_HISTOGRAM;
	next->group_by = strings_of(level_keys[MIN(level, LEVEL_REASON)], &view->arena);
	/* The name alone would select another vendor's reason too. */
	if (next->is_histogram)
		next->cursor_key =
			report_row_key(&(struct row){ .scope = &(struct row_scope){ .vcpu = VCPU_NONE },
						      .reason = row->reason },
				       &view->arena);
	view->depth++;
	view_refresh(view);
	/* Where vCPUs are not told apart, that step has nothing to choose from. */
	if (level == LEVEL_VCPU &&
	    (!view->rows.count || (view->rows.count == 1 && view->rows.items[0]->scope->vcpu == VCPU_NONE)))
		view_group_by(view, level_keys[LEVEL_REASON]);
	if (alerted && !next->is_histogram)
		move_to_alert(view);
}

char *view_explain(struct view *view, unsigned width)
{
	struct frame chosen = { view_query(view).selection };
	struct arena arena = { 0 };
	struct error err;
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	if (view->rows.count)
		narrow(&chosen, view->rows.items[view_frame(view)->cursor], &arena);
	/* Time is lost by whole VMs, to all their exits together. */
	chosen.selection = selection_without(&chosen.selection, SELECT_VCPUS | SELECT_REASONS);
	chosen.selection.event = EVENT_VMEXIT;
	chosen.selection.no_idle = false;
	if (view->source->explain(view->source, &chosen.selection, width, out, &err) < 0)
		fprintf(out, "%s\n", err.message);
	fclose(out);
	arena_release(&arena);
	return text;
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
