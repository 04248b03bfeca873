/* limit.c: a fixed limit on a column of the report of each step. */
#include "aggregator/alerts/checks/limit.h"

#include "aggregator/alerts/checks/describe.h"

/* A value is calm once it is back from the limit by this share of it. */
#define MARGIN 0.1

struct limit_check {
	struct check check;
	const struct limit *limit;
	struct query query;
	struct report *report;	 /* of this step, or NULL */
	struct keymap reporting; /* hosts, or groups if the rows have no host */
	bool by_host;
};

static int add(struct check *check, const struct summary *summary, struct error *err)
{
	struct limit_check *self = (struct limit_check *)check;
	int ret = self->report ? 0 : report_new(&self->report, &self->query, err);
	const char *name = self->by_host ? summary->host : summary->host_group;

	if (ret < 0 || !check_has_host(check, summary->host_group, summary->host, &summary->labels))
		return ret;
	keymap_add(&self->reporting, name, strlen(name));
	return report_add(self->report, summary, err);
}

static const char *or_null(const char *text)
{
	return text && *text ? text : NULL;
}

static void judge_row(struct limit_check *self, const struct row *row, const struct step *step)
{
	const struct limit *limit = self->limit;
	const struct row_scope *keys = row->scope;
	struct scope scope = { keys->host_group,
			       keys->host,
			       keys->vm,
			       or_null(keys->vm_id),
			       row->reason ? row->reason->name : NULL,
			       keys->pid };
	struct value cell = limit->column->value(row, limit->column);
	double value = cell.type == VALUE_INTEGER ? (double)cell.integer : cell.real;
	double beyond = limit->below ? limit->value - value : value - limit->value;
	struct finding *finding = cell.type != VALUE_ABSENT && beyond > 0
					  ? tracker_raise(&self->check.tracker, &scope, step->start_ns)
					  : tracker_find(&self->check.tracker, &scope);

	self->check.has_judged |= cell.type != VALUE_ABSENT;
	if (!finding)
		return;
	if (cell.type == VALUE_ABSENT) {
		finding->state = FINDING_UNKNOWN;
	} else if (beyond > 0) {
		finding->state = FINDING_BAD;
		/* Negated for a lower limit, since findings are ranked by the largest value. */
		finding->figures.value = limit->below ? -value : value;
	} else {
		finding->state = beyond > -MARGIN * limit->value ? FINDING_UNSURE : FINDING_CALM;
	}
}

static void judge(struct check *check, const struct step *step)
{
	struct limit_check *self = (struct limit_check *)check;
	const struct row *rows;
	size_t count;

	if (!self->report)
		return;
	/* A finding that gets no row below, though its host reported, had no exits in this step. */
	for (size_t i = 0; i < check->tracker.findings.count; i++) {
		struct finding *finding = &check->tracker.findings.items[i];
		const char *name = self->by_host ? finding->scope.host : finding->scope.host_group;

		if (!name || (!self->by_host && finding->scope.host))
			finding->state = FINDING_WITHDRAWN;
		else if (keymap_find(&self->reporting, name, strlen(name)) != KEYMAP_NONE)
			finding->state =
				finding->scope.vm && !finding->scope.ev_name ? FINDING_LEFT : FINDING_CALM;
	}
	report_finish(self->report);
	rows = report_rows(self->report, &count);
	for (size_t i = 0; i < count; i++)
		judge_row(self, &rows[i], step);
	report_free(self->report);
	self->report = NULL;
	keymap_reset(&self->reporting);
}

static const char *show(const struct check *check, double value, struct arena *arena)
{
	const struct limit *limit = ((const struct limit_check *)check)->limit;

	return value_for_people(value_real(limit->below ? -value : value), limit->column->unit, false, arena);
}

/* What the value is of, up to the place: "HLT exits of ". */
static const char *samples_text(const struct limit *limit, const struct alert *alert, const struct rule *rule,
				struct arena *arena)
{
	if (report_column_is_of_working_time(limit->column))
		return "";
	if (rule->selection.event == EVENT_WAKEUP)
		return "wake-ups of ";
	return arena_printf(arena, "%s%sexits of ", alert->ev_name ?: "", alert->ev_name ? " " : "");
}

static void describe(struct check *check, struct alert *alert, struct finding **findings, size_t count,
		     struct arena *arena)
{
	const struct limit *limit = ((struct limit_check *)check)->limit;
	double worst = findings[0]->figures.value;

	alert->event = event_names[check->rule->selection.event];
	alert->column = limit->column->name;
	alert->limit = limit->text;
	alert->value = value_real(limit->below ? -worst : worst);
	alert->summary =
		arena_printf(arena, "%s is %s for %s%s, %s the limit of %s", alert->column,
			     show(check, worst, arena), samples_text(limit, alert, check->rule, arena),
			     alert_place(alert, arena), limit->below ? "under" : "over", limit->amount);
	alert->description = arena_printf(arena, "The column %s is %s.", alert->column, limit->column->help);
	if (count > 1)
		alert->description = arena_printf(arena, "%s Worst: %s.", alert->description,
						  findings_list(alert, findings, count, show, check, arena));
}

static void release(struct check *check)
{
	struct limit_check *self = (struct limit_check *)check;

	report_free(self->report);
	keymap_release(&self->reporting);
}

struct check *limit_check_new(const struct rule *rule, size_t index)
{
	static const struct check_ops ops = { add, judge, describe, release };
	struct arena *arena = options_arena(rule->options);
	const struct limit *limit = rule->limits;
	struct report_shape *shape;
	struct limit_check *self;
	struct report *probe;
	struct error unused;

	for (; limit && index; index--)
		limit = limit->next;
	if (!limit)
		return NULL;
	self = xcalloc(1, sizeof(*self));
	shape = &self->query.shape;
	self->check.ops = &ops;
	self->check.detail = arena_printf(arena, "%s/%s/%s", event_names[rule->selection.event],
					  limit->column->name, limit->below ? "below" : "above");
	self->check.if_unused = arena_printf(
		arena, "a limit of rule %s judged nothing: it selects no exits, or its column has no value",
		rule->name);
	self->limit = limit;
	self->by_host = strings_contain(&rule->by, "host") || strings_contain(&rule->by, "vm");
	self->query.selection = rule->selection;
	strings_add(&shape->group_by, "host_group", arena);
	for (size_t i = 0; i < rule->by.count; i++)
		strings_add(&shape->group_by, rule->by.items[i], arena);
	strings_add(&shape->fields, limit->column->name, arena);
	if (report_new(&probe, &self->query, &unused) == 0) {
		self->check.needs = *report_needs(probe);
		report_free(probe);
	}
	return &self->check;
}
