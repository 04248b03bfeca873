/* layout.c: from --group-by, --fields and --sort to the keys, columns and order of a report. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/report/internal.h"

#define MAX_LABEL_KEYS 32
#define LOCAL_QUANTUM_NS (100 * NS_PER_MS)
#define FLEET_QUANTUM_NS (10 * NS_PER_S)

static const struct column_traits *traits(const struct column *column)
{
	return column->extra;
}

static void list_keys(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < report_column_count; i++)
		if (traits(&report_columns[i])->key)
			strings_add(words, report_columns[i].name, arena);
	strings_add(words, LABEL_PREFIX "KEY", arena);
}

static void list_columns(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < report_column_count; i++)
		strings_add(words, report_columns[i].name, arena);
	strings_add(words, LABEL_PREFIX "KEY", arena);
}

#define FIELD(name) offsetof(struct report_shape, name)
static const struct option_def defs[] = {
	{ "group-by", "LIST", option_list, FIELD(group_by), "a row for each of these", "ev_name",
	  .choices = list_keys },
	{ "time-quantum", "TIME", option_duration, FIELD(quantum_ns),
	  "also a row for each period this long, such as 1m" },
	{ "sort", "LIST", option_list, FIELD(sort),
	  "order by these columns; numbers descend and names ascend, unless NAME:asc or NAME:desc says "
	  "otherwise",
	  .alias = "key", .letter = 'k', .choices = list_columns },
	{ "fields", "LIST", option_list, FIELD(fields), "show these columns, or add some with +NAME",
	  .letter = 'F', .choices = list_columns },
	{ "limit", "N", option_count, FIELD(limit), "show only the first N rows" },
	{ "histogram", NULL, option_flag, FIELD(histogram), "show the distribution of each row" },
	{ 0 },
};
const struct option_group report_shape_options = { "Rows and columns", defs, sizeof(struct report_shape) };

struct query query_from_options(const struct options *options)
{
	return (struct query){
		.selection = *(struct selection *)options_values(options, &selection_options),
		.shape = *(struct report_shape *)options_values(options, &report_shape_options),
	};
}

struct builder {
	struct layout *layout;
	const struct query *query;
	struct arena *arena;
	struct error *err;
};

static int refuse_name(struct builder *builder, const char *noun, const char *name,
		       void (*list)(struct strings *, struct arena *))
{
	struct strings names = { 0 };

	list(&names, builder->arena);
	return error_set(builder->err, -EUSAGE, "unknown %s '%.100s'; choose from %s", noun, name,
			 text_join(builder->arena, &names, ", "));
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

static void add_key(struct builder *builder, const struct column *column)
{
	struct layout *layout = builder->layout;

	if (is_among(layout->keys.items, layout->keys.count, column))
		return;
	layout->by |= traits(column)->key;
	*VECTOR_PUSH(&layout->keys) = column;
	if (traits(column)->label_key)
		strings_add(&layout->needs.label_keys, traits(column)->label_key, builder->arena);
}

static int choose_keys(struct builder *builder)
{
	const struct report_shape *shape = &builder->query->shape;
	const struct column **asked = ARENA_NEW(builder->arena, const struct column *, shape->group_by.count);
	struct layout *layout = builder->layout;
	unsigned by = 0;

	for (size_t i = 0; i < shape->group_by.count; i++) {
		asked[i] = find(builder, shape->group_by.items[i]);
		if (!asked[i] || !(traits(asked[i])->key || traits(asked[i])->label_key))
			return refuse_name(builder, "key to group by", shape->group_by.items[i], list_keys);
		by |= traits(asked[i])->key;
	}
	if (shape->quantum_ns && !(by & BY_QUANTUM))
		add_key(builder, find(builder, "quantum"));
	for (size_t i = 0; i < shape->group_by.count; i++) {
		unsigned key = traits(asked[i])->key;

		/* A vCPU is one of a VM, and a VM's name means something only on its host. */
		if (key == BY_VM || (key == BY_VCPU && !(by & BY_VM_ID))) {
			if (!builder->query->local)
				add_key(builder, find(builder, "host"));
			add_key(builder, find(builder, "vm"));
		}
		add_key(builder, asked[i]);
		if (layout->needs.label_keys.count > MAX_LABEL_KEYS)
			return error_set(builder->err, -EUSAGE, "group by no more than %d labels",
					 MAX_LABEL_KEYS);
	}
	if (!shape->group_by.count)
		add_key(builder, find(builder, "ev_name"));
	if (layout->by & BY_QUANTUM)
		layout->needs.quantum_ns = shape->quantum_ns
						   ?: builder->query->local ? LOCAL_QUANTUM_NS
									    : FLEET_QUANTUM_NS;
	return 0;
}

/* A column that has a value in this report. */
static int find_shown(struct builder *builder, const char *name, const struct column **out)
{
	const struct layout *layout = builder->layout;
	const struct column *column = find(builder, name);
	const char *key = name;

	if (!column)
		return refuse_name(builder, "column", name, list_columns);
	*out = column;
	if (traits(column)->label_key ? strings_contain(&layout->needs.label_keys, traits(column)->label_key)
				      : !traits(column)->shown_by || traits(column)->shown_by & layout->by)
		return 0;
	if (!traits(column)->key && !traits(column)->label_key)
		key = traits(column)->shown_by & BY_VM ? "vm" : "ev_name";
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
	bool of_machines = layout->by & (BY_HOST | BY_VM | BY_VM_ID) && !(layout->by & BY_VCPU);
	const char *const measures[] = { "sample", "percent_sample",
					 "time",   "percent_time",
					 "max_t",  of_machines ? "percent_runq" : "min_t",
					 "mean_t", "p99_t" };

	for (size_t i = 0; i < layout->keys.count; i++) {
		add_column(layout, layout->keys.items[i]);
		if (traits(layout->keys.items[i])->key == BY_VM_ID)
			add_column(layout, find(builder, "vm"));
	}
	for (size_t i = 0; i < ARRAY_SIZE(measures); i++)
		add_column(layout, find(builder, measures[i]));
	if (layout->by & BY_EV_NAME && event_is_access(builder->query->selection.event))
		add_column(layout, find(builder, "description"));
	layout->default_columns = true;
}

static int choose_columns(struct builder *builder)
{
	const struct strings *fields = &builder->query->shape.fields;

	if (!fields->count || *fields->items[0] == '+')
		add_default_columns(builder);
	for (size_t i = 0; i < fields->count; i++) {
		const struct column *column;
		int ret = find_shown(builder, fields->items[i] + (*fields->items[i] == '+'), &column);

		if (ret < 0)
			return ret;
		add_column(builder->layout, column);
	}
	return 0;
}

static int add_sort_key(struct builder *builder, const char *text)
{
	struct sort_key key;
	const struct column *column = report_find_sort_column(text, &key.descending, builder->arena);
	int ret = find_shown(builder, column ? column->name : text, &key.column);

	if (ret == 0)
		*VECTOR_PUSH(&builder->layout->sort) = key;
	return ret;
}

static int choose_order(struct builder *builder)
{
	static const char *const last_resort[] = { "host", "vm", "vm_id", "pid", "isa", "code" };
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
		add_sort_key(builder, "sample");
	for (size_t i = 0; i < layout->keys.count; i++)
		*VECTOR_PUSH(&layout->sort) = (struct sort_key){ layout->keys.items[i] };
	/* Two VMs, or two vendors' reasons, may share a name. */
	for (size_t i = 0; i < ARRAY_SIZE(last_resort); i++)
		if (traits(find(builder, last_resort[i]))->shown_by & layout->by)
			add_sort_key(builder, last_resort[i]);
	return 0;
}

static void work_out_needs(struct layout *layout, const struct query *query)
{
	struct report_needs *needs = &layout->needs;

	needs->vcpus = layout->by & BY_VCPU || query->selection.vcpus.count;
	needs->vms = needs->vcpus || layout->by & (BY_VM | BY_VM_ID) || query->selection.vms.count;
	needs->hosts = needs->vms || layout->by & BY_HOST || query->selection.hosts.count;
	needs->histograms = query->shape.histogram;
	for (size_t i = 0; i < layout->columns.count; i++)
		needs->histograms |= traits(layout->columns.items[i])->per_mille != 0;
	for (size_t i = 0; i < layout->sort.count; i++)
		layout->sorts_by_percentile |= traits(layout->sort.items[i].column)->per_mille != 0;
	needs->histograms |= layout->sorts_by_percentile;
}

int layout_init(struct layout *layout, const struct query *query, struct arena *arena, struct error *err)
{
	struct builder builder = { layout, query, arena, err };
	int ret = choose_keys(&builder);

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
