/* hosts.c: the table of hosts, for `kvmstat-agg hosts` and the API. */
#include "aggregator/queries/hosts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "aggregator/queries/setups.h"
#include "aggregator/store/host_state.h"

struct host_row {
	const struct host *host;
	uint64_t now_ns;
	enum host_state state;
	uint32_t setup;
};

/* Skew is measured over the network, so digits below a millisecond would be noise. */
static double whole_milliseconds(int64_t time_ns)
{
	return (double)(time_ns - time_ns % (int64_t)NS_PER_MS);
}

#define DEFINE_VALUE(name, expression) COLUMN_VALUE(value_of_##name, struct host_row, expression)
/* What only a running agent can say. */
#define IF_LIVE(value) (row->host->live ? (value) : value_absent())

DEFINE_VALUE(host, value_text(row->host->name))
DEFINE_VALUE(host_group, value_text(row->host->group))
DEFINE_VALUE(state, value_text(host_state_names[row->state]))
DEFINE_VALUE(trouble, value_flag(host_state_is_trouble(row->state)))
DEFINE_VALUE(last_seen, value_integer(row->host->last_seen_ns))
DEFINE_VALUE(age, value_integer(row->now_ns - MIN(row->now_ns, row->host->last_seen_ns)))
DEFINE_VALUE(data_until, value_integer(row->host->data_until_ns))
DEFINE_VALUE(quantum, value_integer(row->host->quantum_ns))
DEFINE_VALUE(version, value_text(row->host->status.version))
DEFINE_VALUE(key, value_text(row->host->status.key_id))
DEFINE_VALUE(skew, IF_LIVE(value_real(whole_milliseconds(row->host->status.skew_ns))))
DEFINE_VALUE(cpu, IF_LIVE(value_real(row->host->status.cpu_percent)))
DEFINE_VALUE(memory, IF_LIVE(value_integer(row->host->status.resident_bytes)))
DEFINE_VALUE(spooled, IF_LIVE(value_integer(row->host->status.spooled_bytes)))
DEFINE_VALUE(lost, value_integer(row->host->lost_events))
DEFINE_VALUE(missing, value_integer(row->host->missing_quanta))
DEFINE_VALUE(dropped, IF_LIVE(value_integer(row->host->status.dropped_quanta)))
DEFINE_VALUE(labels, value_labels(&row->host->labels))
DEFINE_VALUE(setup, row->setup ? value_integer(row->setup) : value_absent())

const struct column host_columns[] = {
	{ "host", "Host", UNIT_TEXT, value_of_host },
	{ "host_group", "Group", UNIT_TEXT, value_of_host_group },
	{ "state", "State", UNIT_TEXT, value_of_state },
	{ "last_seen", "Last seen at", UNIT_TIME, value_of_last_seen },
	{ "age_ns", "Last seen", UNIT_DURATION, value_of_age },
	{ "data_until", "Data until", UNIT_TIME, value_of_data_until },
	{ "quantum_ns", "Quantum", UNIT_DURATION, value_of_quantum },
	{ "version", "Version", UNIT_TEXT, value_of_version },
	{ "key", "Key", UNIT_TEXT, value_of_key },
	{ "skew_ns", "Skew", UNIT_DURATION, value_of_skew },
	{ "cpu_percent", "CPU", UNIT_PERCENT, value_of_cpu },
	{ "resident_bytes", "Memory", UNIT_BYTES, value_of_memory },
	{ "spooled_bytes", "Spooled", UNIT_BYTES, value_of_spooled },
	{ "lost_events", "Lost", UNIT_COUNT, value_of_lost },
	{ "missing_quanta", "Missing", UNIT_COUNT, value_of_missing },
	{ "dropped_quanta", "Dropped", UNIT_COUNT, value_of_dropped },
	{ "labels", "Labels", UNIT_TEXT, value_of_labels },
	{ "trouble", "Trouble", UNIT_TEXT, value_of_trouble },
};

const size_t host_column_count = ARRAY_SIZE(host_columns);

static const struct column setup_column = { "setup", "Setup", UNIT_ID, value_of_setup };

/* Version, key and labels stand under the table. JSON and CSV have them all. */
static const char *const for_people[] = {
	"host",	       "host_group",	 "state",	"age_ns",	  "skew_ns",
	"cpu_percent", "resident_bytes", "lost_events", "missing_quanta",
};

static void list_columns(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < host_column_count; i++)
		strings_add(words, host_columns[i].name, arena);
}

struct host_sort_key {
	const struct column *column;
	bool descending;
};

struct hosts_config {
	struct selection selection;
	unsigned states; /* a bit for each that is wanted; 0 for all but HOST_RETIRED */
	struct strings fields, sort;
};

static void list_states(struct strings *words, struct arena *arena)
{
	for (enum host_state state = 0; state < HOST_STATE_COUNT; state++)
		strings_add(words, host_state_names[state], arena);
}

static int option_states(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct strings words = { 0 };
	int ret = option_list(&words, text, arena, err);

	for (size_t i = 0; i < words.count && ret >= 0; i++) {
		ret = OPTION_CHOOSE("state", words.items[i], host_state_names, err);
		if (ret >= 0)
			*(unsigned *)field |= 1u << ret;
	}
	return MIN(ret, 0);
}

#define FIELD(name) offsetof(struct hosts_config, name)

static const struct option_def defs[] = {
	{ "host-group", "GLOBS", selection_option_globs, FIELD(selection.host_groups), "only these groups" },
	{ "host", "GLOBS", selection_option_globs, FIELD(selection.hosts),
	  "only these hosts, as in 'hv*,!hv03'" },
	{ "label", "KEY=GLOBS", selection_option_label, FIELD(selection.labels),
	  "only hosts with this label; repeatable" },
	{ "state", "LIST", option_states, FIELD(states),
	  "only hosts in these states; retired ones are listed only if they are asked for",
	  .choices = list_states },
	{ "sort", "LIST", option_list, FIELD(sort),
	  "order by these columns: names ascend, and numbers, states and the size of the skew have the "
	  "largest or worst first, unless NAME:asc or NAME:desc says otherwise",
	  .letter = 'k', .choices = list_columns },
	{ "fields", "LIST", option_list, FIELD(fields),
	  "which columns, in which order; +NAME adds to the default", .letter = 'F',
	  .choices = list_columns },
	{ 0 },
};

const struct option_group hosts_options = { "Hosts", defs, sizeof(struct hosts_config) };

static bool keeps_defaults(const struct strings *fields)
{
	return !fields->count || *fields->items[0] == '+';
}

static int choose_columns(struct table *table, const struct strings *fields, enum format format,
			  struct arena *arena, struct error *err)
{
	struct strings all = { 0 }, wanted = { 0 };
	const struct column **chosen;

	list_columns(&all, arena);
	if (keeps_defaults(fields))
		for (size_t i = 0; i < (format == FORMAT_TABLE ? ARRAY_SIZE(for_people) : all.count); i++)
			strings_add(&wanted, format == FORMAT_TABLE ? for_people[i] : all.items[i], arena);
	for (size_t i = 0; i < fields->count; i++) {
		const char *name = fields->items[i] + (*fields->items[i] == '+');

		if (!strings_contain(&wanted, name))
			strings_add(&wanted, name, arena);
	}
	table->columns = chosen = ARENA_NEW(arena, const struct column *, wanted.count);
	table->column_count = wanted.count;
	for (size_t i = 0; i < wanted.count; i++) {
		chosen[i] = column_find(host_columns, ARRAY_SIZE(host_columns), wanted.items[i]);
		if (!chosen[i])
			return option_refuse("column", wanted.items[i], &all, NULL, err);
	}
	return 0;
}

bool hosts_config_selects(const struct hosts_config *config, const struct host *host, uint64_t now_ns)
{
	return (config->states ?: ~(1u << HOST_RETIRED)) & 1u << host_state(host, now_ns) &&
	       selection_has_host(&config->selection, host->group, host->name, &host->labels);
}

static int select_hosts(const struct endpoint_call *call, const struct hosts_config *config,
			struct arena *arena, struct host **out, size_t *selected, struct error *err)
{
	struct host *hosts;
	size_t count, retired = 0;
	int ret;

	ret = store_all_hosts(call->store, arena, &hosts, &count, err);
	if (ret < 0)
		return ret;
	*out = hosts;
	*selected = 0;
	for (size_t i = 0; i < count; i++) {
		retired += hosts[i].retired;
		if (hosts_config_selects(config, &hosts[i], call->now_ns))
			hosts[(*selected)++] = hosts[i];
	}
	if (!*selected && count)
		fprintf(call->aside, "None of the %zu known hosts is selected.%s\n", count,
			retired && !config->states ? " `--state retired` lists those that are retired." : "");
	else if (!count)
		fputs("No host has reported yet. `kvmstat-agg enroll` makes a key for an agent.\n",
		      call->aside);
	return 0;
}

struct order {
	struct host_sort_key *keys;
	size_t count;
	uint64_t now_ns;
};

static int choose_order(struct order *order, const struct strings *words, struct arena *arena,
			struct error *err)
{
	order->keys = ARENA_NEW(arena, struct host_sort_key, words->count);
	order->count = words->count;
	for (size_t i = 0; i < words->count; i++) {
		const char *colon = strchrnul(words->items[i], ':');
		const char *name = arena_strndup(arena, words->items[i], colon - words->items[i]);
		const struct column *column = column_find(host_columns, ARRAY_SIZE(host_columns), name);
		struct strings all = { 0 };

		if (!column) {
			list_columns(&all, arena);
			return option_refuse("column", name, &all, NULL, err);
		}
		if (*colon && strcasecmp(colon, ":asc") != 0 && strcasecmp(colon, ":desc") != 0)
			return error_set(err, -EUSAGE, "--sort: write %s:asc or %s:desc", column->name,
					 column->name);
		order->keys[i] = (struct host_sort_key){ column, !strcasecmp(colon, ":desc") };
		if (!*colon)
			order->keys[i].descending = column->unit != UNIT_TEXT ||
						    column->value == value_of_state ||
						    column->value == value_of_trouble;
	}
	return 0;
}

static struct value sort_value(const struct column *column, const struct host *host, uint64_t now_ns)
{
	const struct host_row row = { host, now_ns, host_state(host, now_ns) };
	struct value value = column->value(&row, column);

	if (column->value == value_of_state)
		return value_integer(row.state);
	return column->value == value_of_skew && host->live ? value_real(fabs(value.real)) : value;
}

static int compare_hosts(const void *a, const void *b, void *context)
{
	const struct order *order = context;

	for (const struct host_sort_key *key = order->keys; key < order->keys + order->count; key++) {
		struct value of_a = sort_value(key->column, a, order->now_ns);
		struct value of_b = sort_value(key->column, b, order->now_ns);
		/* Hosts without a value go last either way. */
		bool is_reversed = key->descending || of_a.type == VALUE_ABSENT || of_b.type == VALUE_ABSENT;
		int result = is_reversed ? value_compare(of_b, of_a) : value_compare(of_a, of_b);

		if (result)
			return result;
	}
	return strcmp(((const struct host *)a)->name, ((const struct host *)b)->name);
}

static void add_setup_column(struct table *table, struct arena *arena)
{
	const struct column **columns = ARENA_NEW(arena, const struct column *, table->column_count + 1);

	memcpy(columns, table->columns, table->column_count * sizeof(const struct column *));
	columns[table->column_count++] = &setup_column;
	table->columns = columns;
}

static void print_hosts(const struct endpoint_call *call, struct table *table, const struct host *hosts,
			bool with_setups, struct arena *arena)
{
	struct host_row *rows = ARENA_NEW(arena, struct host_row, table->row_count);
	struct setups setups = setups_find(hosts, with_setups ? table->row_count : 0, arena);

	for (size_t i = 0; i < table->row_count; i++)
		rows[i] = (struct host_row){ &hosts[i], call->now_ns, host_state(&hosts[i], call->now_ns),
					     with_setups ? setups.of_host[i] : 0 };
	table->rows = rows;
	if (setups.count)
		add_setup_column(table, arena);
	table_print(call->out, table, "hosts", options_values(call->options, &output_options));
	setups_print(call->out, &setups);
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct hosts_config *config = options_values(call->options, &hosts_options);
	const struct output *output = options_values(call->options, &output_options);
	struct table table = { .row_bytes = sizeof(struct host_row) };
	struct arena arena = { 0 };
	struct order order = { .now_ns = call->now_ns };
	struct host *hosts = NULL;
	int ret = choose_columns(&table, &config->fields, output->format, &arena, err);

	if (ret >= 0)
		ret = choose_order(&order, &config->sort, &arena, err);
	if (ret >= 0)
		ret = select_hosts(call, config, &arena, &hosts, &table.row_count, err);
	if (ret >= 0 && order.count && table.row_count)
		qsort_r(hosts, table.row_count, sizeof(*hosts), compare_hosts, &order);
	if (ret >= 0)
		print_hosts(call, &table, hosts,
			    output->format == FORMAT_TABLE && keeps_defaults(&config->fields), &arena);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint hosts_endpoint = { "hosts", { &hosts_options, &output_options }, NULL, answer };
