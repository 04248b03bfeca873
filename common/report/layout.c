/* layout.c: from --group-by, --fields and --sort to the keys, columns and order of a report. */
#include <stdlib.h>
#include <string.h>

#include "common/base/suggest.h"
#include "common/model/totals.h"
#include "common/model/vm_labels.h"
#include "common/report/internal.h"

#define MAX_LABEL_KEYS 32
#define LOCAL_QUANTUM_NS (100 * NS_PER_MS)
#define FLEET_QUANTUM_NS (10 * NS_PER_S)

struct builder {
	struct layout *layout;
	const struct query *query;
	struct arena *arena;
	struct error *err;
};

/* `labels` are the keys that hosts are known to have. */
static int refuse_key(const char *name, const struct strings *labels, struct arena *arena, struct error *err)
{
	struct strings names = { 0 };

	shape_list_keys(&names, arena);
	for (size_t i = 0; i < labels->count; i++)
		strings_add(&names, labels->items[i], arena);
	if (!strings_contain(labels, name) && vm_label_tells_owner(name))
		return error_set(err, -EUSAGE,
				 "no host has the label '%s'; for that of VMs, write " VM_LABEL_PREFIX "%s",
				 name, name);
	return option_refuse("key to group by", name, &names, NULL, err);
}

static const struct column *find(struct builder *builder, const char *name)
{
	const struct column *column = report_find_column(name, builder->arena);
	struct column *on_clock;

	if (!column || column->unit != UNIT_TIME || !builder->query->recording_clock)
		return column;
	on_clock = arena_copy(builder->arena, column, sizeof(*column));
	on_clock->unit = UNIT_CLOCK;
	return on_clock;
}

static bool is_among(const struct column *const *columns, size_t count, const struct column *column)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(columns[i]->name, column->name))
			return true;
	return false;
}

/* The keys of the labels that rows are grouped by: those of VMs or of hosts, as the column's is. */
static struct strings *keys_like(const struct layout *layout, const struct column *column)
{
	return (struct strings *)(column_traits(column)->key == BY_VM_LABEL ? &layout->needs.vm_label_keys
									    : &layout->needs.label_keys);
}

static void add_key(struct builder *builder, const struct column *column)
{
	struct layout *layout = builder->layout;

	if (is_among(layout->keys.items, layout->keys.count, column))
		return;
	layout->by |= column_traits(column)->key;
	*VECTOR_PUSH(&layout->keys) = column;
	if (column_traits(column)->label_key)
		strings_add(keys_like(layout, column), column_traits(column)->label_key, builder->arena);
}

/* A word that names no column is a label's key. Only the data can tell whether there is such a label. */
static int find_key(struct builder *builder, const char *name, const struct column **out)
{
	const struct column *column = find(builder, name);
	bool is_own_label = strings_contain(&agent_label_keys, name);

	if (column && (column_traits(column)->key || column_traits(column)->label_key)) {
		*out = column;
		return 0;
	}
	if (!is_own_label && (column || builder->query->local || strpbrk(name, "+:=")))
		return refuse_key(name, &agent_label_keys, builder->arena, builder->err);
	if (!is_own_label)
		strings_add(&builder->layout->guessed_labels, name, builder->arena);
	*out = label_column(name, builder->arena);
	return 0;
}

int report_check_labels(struct report *report, const struct strings *keys, struct error *err)
{
	const struct strings *used = &report->layout.needs.label_keys;

	for (size_t i = 0; i < used->count; i++) {
		const char *key = used->items[i], *meant;

		if (strings_contain(keys, key))
			continue;
		if (strings_contain(&report->layout.guessed_labels, key))
			return refuse_key(key, keys, &report->arena, err);
		meant = suggest_nearest(key, keys);
		report_note(report, "No host has the label %s%s%s.", key, meant ? "; the nearest is " : "",
			    meant ?: "");
	}
	return 0;
}

static bool has_too_many_labels(const struct layout *layout)
{
	return layout->needs.label_keys.count + layout->needs.vm_label_keys.count > MAX_LABEL_KEYS;
}

/* Rows by VM can show any of its labels. A VM whose label changed then has a row for each value. */
static void add_shown_vm_labels(struct builder *builder)
{
	const struct strings *fields = &builder->query->shape.fields;

	for (size_t i = 0; i < fields->count && !has_too_many_labels(builder->layout); i++) {
		const struct column *column = find(builder, fields->items[i] + (*fields->items[i] == '+'));

		if (column && column_traits(column)->key == BY_VM_LABEL)
			add_key(builder, column);
	}
}

static int choose_keys(struct builder *builder)
{
	const struct report_shape *shape = &builder->query->shape;
	const struct column **asked = ARENA_NEW(builder->arena, const struct column *, shape->group_by.count);
	struct layout *layout = builder->layout;
	unsigned by = 0;

	for (size_t i = 0; i < shape->group_by.count; i++) {
		int ret = find_key(builder, shape->group_by.items[i], &asked[i]);

		if (ret < 0)
			return ret;
		by |= column_traits(asked[i])->key;
	}
	if (shape->quantum_ns && !(by & BY_QUANTUM))
		add_key(builder, find(builder, "quantum"));
	for (size_t i = 0; i < shape->group_by.count && !has_too_many_labels(layout); i++) {
		unsigned key = column_traits(asked[i])->key;

		/* A vCPU is one of a VM, and a VM's name means something only on its host. */
		if (key == BY_VM || (key == BY_VCPU && !(by & BY_VM_ID))) {
			if (!builder->query->local)
				add_key(builder, find(builder, "host"));
			add_key(builder, find(builder, "vm"));
		}
		if (key == BY_WAIT)
			add_key(builder, find(builder, "wait_kind"));
		add_key(builder, asked[i]);
	}
	if (layout->by & (BY_VM | BY_VM_ID))
		add_shown_vm_labels(builder);
	if (has_too_many_labels(layout))
		return error_set(builder->err, -EUSAGE, "group by no more than %d labels", MAX_LABEL_KEYS);
	if (!shape->group_by.count)
		add_key(builder, find(builder, "ev_name"));
	if (layout->by & BY_QUANTUM)
		layout->needs.quantum_ns = shape->quantum_ns
						   ?: builder->query->local ? LOCAL_QUANTUM_NS
									    : FLEET_QUANTUM_NS;
	return 0;
}

/* Waits are sums for whole VMs, which know nothing of exits. */
static int check_waits(const struct builder *builder)
{
	const struct selection *selection = &builder->query->selection;

	if (builder->layout->by & (BY_EV_NAME | BY_CLASS | BY_VCPU))
		return error_set(
			builder->err, -EUSAGE,
			"waits are not kept for each reason, class or vCPU; group them by vm or host");
	if (selection_narrows(selection, SELECT_REASONS | SELECT_VCPUS) || selection->event != EVENT_VMEXIT ||
	    builder->query->shape.histogram)
		return error_set(builder->err, -EUSAGE,
				 "waits are sums for whole VMs, so --event, --ev-name, --class, --vcpu and "
				 "--histogram do not go with them");
	return 0;
}

static bool is_shown(const struct layout *layout, const struct column *column)
{
	if (column_traits(column)->label_key)
		return strings_contain(keys_like(layout, column), column_traits(column)->label_key);
	return !column_traits(column)->shown_by || column_traits(column)->shown_by & layout->by;
}

/* A column that has a value in this report. A label's header is its key. */
static int find_shown(struct builder *builder, const char *name, const struct column **out)
{
	const struct column *column = find(builder, name);
	struct strings names = { 0 };
	const char *key = name;

	*out = column && is_shown(builder->layout, column) ? column : label_column(name, builder->arena);
	if (!is_shown(builder->layout, *out) && strings_contain(&builder->layout->needs.vm_label_keys, name))
		*out = vm_label_column(name, builder->arena);
	if (builder->layout->by & BY_WAIT_KIND && column_traits(*out)->of_samples)
		return error_set(
			builder->err, -EUSAGE,
			"rows by wait have no '%s'; they have time, percent_time and percent_working", name);
	if (is_shown(builder->layout, *out))
		return 0;
	if (!column && !strings_contain(&agent_label_keys, name)) {
		shape_list_columns(&names, builder->arena);
		return option_refuse("column", name, &names, NULL, builder->err);
	}
	if (column && !column_traits(column)->key && !column_traits(column)->label_key)
		key = column_traits(column)->shown_by & BY_VM ? "vm" : "ev_name";
	return error_set(builder->err, -EUSAGE, "these rows have no '%s'; add %s to --group-by", name, key);
}

static void add_column(struct layout *layout, const struct column *column)
{
	if (!is_among(layout->columns.items, layout->columns.count, column))
		*VECTOR_PUSH(&layout->columns) = column;
}

static void add_default_columns(struct builder *builder)
{
	struct layout *layout = builder->layout;
	bool of_machines = layout->by & (BY_HOST | BY_VM | BY_VM_ID | BY_VM_LABEL) && !(layout->by & BY_VCPU);
	const char *const measures[] = { "sample", "percent_sample",
					 "time",   "percent_time",
					 "max_t",  of_machines ? "percent_runq" : "min_t",
					 "mean_t", "p99_t" };

	for (size_t i = 0; i < layout->keys.count; i++) {
		add_column(layout, layout->keys.items[i]);
		if (column_traits(layout->keys.items[i])->key == BY_VM_ID)
			add_column(layout, find(builder, "vm"));
	}
	for (size_t i = 0; i < ARRAY_SIZE(measures) && !(layout->by & BY_WAIT_KIND); i++)
		add_column(layout, find(builder, measures[i]));
	if (layout->by & BY_WAIT_KIND) {
		add_column(layout, find(builder, "time"));
		add_column(layout, find(builder, "percent_working"));
	}
	if (layout->by & BY_EV_NAME && event_is_access(builder->query->selection.event))
		add_column(layout, find(builder, "description"));
	layout->default_columns = true;
}

static int choose_columns(struct builder *builder)
{
	const struct strings fields = report_expand_fields(&builder->query->shape.fields, builder->arena);

	if (!fields.count || *fields.items[0] == '+')
		add_default_columns(builder);
	for (size_t i = 0; i < fields.count; i++) {
		const struct column *column;
		int ret = find_shown(builder, fields.items[i] + (*fields.items[i] == '+'), &column);

		if (ret < 0)
			return ret;
		add_column(builder->layout, column);
	}
	return 0;
}

static int add_sort_key(struct builder *builder, const char *text)
{
	char *name = arena_strdup(builder->arena, text);
	struct sort_key key;
	int ret;

	report_find_sort_column(text, &key.descending, builder->arena);
	cut_direction(name);
	ret = find_shown(builder, name, &key.column);
	if (ret == 0)
		*VECTOR_PUSH(&builder->layout->sort) = key;
	return ret;
}

static int choose_order(struct builder *builder)
{
	static const char *const last_resort[] = { "host",	 "vm",	"vm_id", "pid",
						   "host_group", "isa", "code",	 "class" };
	const struct strings *sort = &builder->query->shape.sort;
	struct layout *layout = builder->layout;

	for (size_t i = 0; i < sort->count; i++) {
		int ret = add_sort_key(builder, sort->items[i]);

		if (ret < 0)
			return ret;
	}
	if (!sort->count && layout->by & BY_QUANTUM)
		add_sort_key(builder, "quantum");
	if (!sort->count)
		add_sort_key(builder, layout->by & BY_WAIT_KIND ? "time" : "sample");
	for (size_t i = 0; i < layout->keys.count; i++)
		*VECTOR_PUSH(&layout->sort) = (struct sort_key){ layout->keys.items[i] };
	/* Two VMs, or two vendors' reasons, may share a name. */
	for (size_t i = 0; i < ARRAY_SIZE(last_resort); i++)
		if (column_traits(find(builder, last_resort[i]))->shown_by & layout->by)
			add_sort_key(builder, last_resort[i]);
	return 0;
}

static void need_column(struct layout *layout, const struct column *column)
{
	layout->needs.histograms |= column_traits(column)->per_mille != 0;
	layout->needs.rates |= column_traits(column)->is_rate;
	layout->measures |= column_traits(column)->measure;
	layout->needs.working_time |= column_traits(column)->of_working_time;
	layout->shows_shares |= column_traits(column)->parts != 0;
	layout->needs.classes |= column_traits(column)->key == BY_CLASS;
	layout->shows_overhead |= !strcmp(column->name, "percent_overhead");
	layout->counts_hosts |= !strcmp(column->name, "hosts");
	layout->shows_stops |= !strcmp(column->name, "percent_stopped");
}

static void need_measures(struct layout *layout, const struct query *query)
{
	bool hints = query->wants_hints && layout->default_columns && !(layout->by & BY_WAIT_KIND);
	struct report_needs *needs = &layout->needs;

	layout->cell_measures = layout->measures & MEASURES_OF_CELL;
	if (layout->shows_shares || hints)
		layout->cell_measures |= MEASURES_OF_PARTS;
	layout->hints_at_working_time = hints && !(layout->by & (BY_EV_NAME | BY_CLASS | BY_VCPU));
	needs->cell_measures = layout->cell_measures || needs->working_time;
	needs->all_events |= needs->working_time;
	needs->waits = layout->by & BY_WAIT_KIND;
}

static void work_out_needs(struct layout *layout, const struct query *query)
{
	const struct selection *selection = &query->selection;
	struct report_needs *needs = &layout->needs;

	needs->vcpus = layout->by & BY_VCPU || selection_narrows(selection, SELECT_VCPUS);
	needs->vms =
		needs->vcpus || layout->by & (BY_VM | BY_VM_ID) || selection_narrows(selection, SELECT_VMS);
	needs->hosts = needs->vms || layout->by & BY_HOST || selection_narrows(selection, SELECT_HOSTS);
	/* Rows by VM label alone tell neither hosts nor the names of VMs apart. */
	needs->vms |= layout->by & BY_VM_LABEL;
	needs->histograms = query->shape.histogram;
	/* Unpaired exits are a share of all exits, not of one kind of access. */
	needs->all_events = selection->event != EVENT_VMEXIT;
	for (size_t i = 0; i < layout->columns.count; i++)
		need_column(layout, layout->columns.items[i]);
	for (size_t i = 0; i < layout->sort.count; i++) {
		const struct column *column = layout->sort.items[i].column;

		/* The keys that only break ties need nothing. */
		if (i < query->shape.sort.count || report_column_is_measure(column))
			need_column(layout, column);
		layout->sorts_by_percentile |= column_traits(column)->per_mille != 0;
	}
	layout->needs.classes |= layout->by & BY_CLASS || selection_narrows(selection, SELECT_CLASSES);
	need_measures(layout, query);
	needs->only_totals = selection->event == EVENT_VMEXIT &&
			     !selection_narrows(selection, SELECT_REASONS) && !(layout->by & BY_EV_NAME) &&
			     !needs->classes && !needs->vcpus && !needs->waits &&
			     !(layout->measures & ~MEASURES_OF_TOTALS);
}

int layout_init(struct layout *layout, const struct query *query, struct arena *arena, struct error *err)
{
	struct builder builder = { layout, query, arena, err };
	int ret = choose_keys(&builder);

	if (ret == 0 && layout->by & BY_WAIT_KIND)
		ret = check_waits(&builder);
	if (ret == 0)
		ret = choose_columns(&builder);
	if (ret == 0)
		ret = choose_order(&builder);
	if (ret == 0)
		work_out_needs(layout, query);
	return ret;
}

void layout_release(struct layout *layout)
{
	free(layout->keys.items);
	free(layout->columns.items);
	free(layout->sort.items);
}
