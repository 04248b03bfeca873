/* labels.c: counts who has each label in a window, or lists when labels changed. */
#include "aggregator/queries/labels.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/queries/damage_notes.h"
#include "aggregator/store/host_periods.h"
#include "aggregator/store/vm_history.h"
#include "common/base/keymap.h"
#include "common/base/patterns.h"
#include "common/base/text.h"

#define DEFAULT_CHANGES_WINDOW_NS (30 * NS_PER_DAY)
/* A selection tests its names one by one. */
#define MAX_LISTED_VMS 256

enum labels_of { OF_BOTH, OF_HOSTS, OF_VMS };
static const char *const of_names[] = { "host", "vm" };

struct labels_config {
	struct selection selection;
	struct strings keys;
	enum labels_of of;
	bool changes;
	uint64_t limit;
};

static int option_of(void *field, const char *text, struct arena *arena, struct error *err)
{
	int chosen = OPTION_CHOOSE("kind of label", text, of_names, err);

	if (chosen >= 0)
		*(enum labels_of *)field = OF_HOSTS + chosen;
	return MIN(chosen, 0);
}

#define FIELD(name) offsetof(struct labels_config, name)

static const struct option_def defs[] = {
	{ "changes", NULL, option_flag, FIELD(changes),
	  "list when labels changed, oldest first, and not their values" },
	{ "of", "host|vm", option_of, FIELD(of), "only the labels of hosts, or only those of VMs" },
	{ "key", "GLOBS", selection_option_globs, FIELD(keys), "only these keys, as in 'kernel,microcode'" },
	{ "host-group", "GLOBS", selection_option_globs, FIELD(selection.host_groups), "only these groups" },
	{ "host", "GLOBS", selection_option_globs, FIELD(selection.hosts),
	  "only these hosts, as in 'hv*,!hv03'" },
	{ "label", "KEY=GLOBS", selection_option_label, FIELD(selection.labels),
	  "only hosts with this label, before or after a change; repeatable" },
	{ "vm", "GLOBS", selection_option_globs, FIELD(selection.vms), "only the labels of these VMs" },
	{ "vm-label", "KEY=GLOBS", selection_option_label, FIELD(selection.vm_labels),
	  "only those of VMs with this label, before or after a change" },
	{ "since", "TIME", option_instant, FIELD(selection.since),
	  "from this time, written as for `report`; the default is 15 minutes before --until, and 30 days "
	  "with --changes" },
	{ "until", "TIME", option_instant, FIELD(selection.until), "up to this time; the default is now" },
	{ "limit", "N", option_count, FIELD(limit),
	  "only the N commonest values of each key, or the N latest changes" },
	{ 0 },
};

const struct option_group labels_options = { "Labels", defs, sizeof(struct labels_config) };

struct label_use {
	const char *of; /* "host" or "vm" */
	struct label label;
	uint64_t count;
	const void *counted; /* the host or VM that was counted last */
};

struct label_change_row {
	uint64_t time_ns;
	const char *of, *host, *host_group;
	const char *vm, *vm_id;	     /* NULL for a host */
	const char *key, *from, *to; /* a value is NULL where there was no such label */
};

struct label_listing {
	const struct labels_config *config;
	uint64_t since_ns, until_ns;
	struct arena arena;
	struct strings notes;
	struct keymap use_numbers;
	VECTOR(struct label_use) uses;
	VECTOR(struct label_change_row) changes;
};

#define USE_VALUE(name, expression) COLUMN_VALUE(use_##name, struct label_use, expression)
USE_VALUE(of, value_text(row->of))
USE_VALUE(key, value_text(row->label.key))
USE_VALUE(value, value_text(row->label.value))
USE_VALUE(count, value_integer(row->count))

static const struct column use_columns[] = {
	{ "of", "Of", UNIT_TEXT, use_of },
	{ "key", "Key", UNIT_TEXT, use_key },
	{ "value", "Value", UNIT_TEXT, use_value },
	{ "count", "Count", UNIT_COUNT, use_count },
};

#define CHANGE_VALUE(name, expression) COLUMN_VALUE(change_##name, struct label_change_row, expression)
CHANGE_VALUE(time, value_integer(row->time_ns))
CHANGE_VALUE(of, value_text(row->of))
CHANGE_VALUE(host, value_text(row->host))
CHANGE_VALUE(host_group, value_text(row->host_group))
CHANGE_VALUE(vm, value_text(row->vm))
CHANGE_VALUE(vm_id, value_text(row->vm_id))
CHANGE_VALUE(key, value_text(row->key))
CHANGE_VALUE(from, value_text(row->from))
CHANGE_VALUE(to, value_text(row->to))

static const struct column change_columns[] = {
	{ "time", "Time", UNIT_TIME, change_time },
	{ "of", "Of", UNIT_TEXT, change_of },
	{ "host", "Host", UNIT_TEXT, change_host },
	{ "host_group", "Group", UNIT_TEXT, change_host_group },
	{ "key", "Key", UNIT_TEXT, change_key },
	{ "from", "From", UNIT_TEXT, change_from },
	{ "to", "To", UNIT_TEXT, change_to },
	{ "vm", "VM", UNIT_TEXT, change_vm },
	{ "vm_id", "VM id", UNIT_TEXT, change_vm_id },
};

static bool wants_key(const struct label_listing *listing, const char *key)
{
	struct pattern_votes votes = { 0 };

	for (size_t i = 0; i < listing->config->keys.count; i++)
		patterns_vote(listing->config->keys.items[i], key, 0, &votes);
	return patterns_choose(votes);
}

/* `whose` stands for one host or VM, which counts once for each label. Its calls must follow one another. */
static void count_uses(struct label_listing *listing, const char *of, const void *whose,
		       const struct labels *labels)
{
	struct keymap *numbers = &listing->use_numbers;

	for (const struct label *label = labels->items; label != END_OF(labels); label++) {
		const char *name;
		struct label_use *use;
		uint32_t number;

		if (!wants_key(listing, label->key))
			continue;
		name = arena_printf(&listing->arena, "%s %zu %s%s", of, strlen(label->key), label->key,
				    label->value);
		number = keymap_add_text(numbers, name);
		if (number == listing->uses.count)
			*VECTOR_PUSH(&listing->uses) = (struct label_use){ of, *label };
		use = &listing->uses.items[number];
		use->count += use->counted != whose;
		use->counted = whose;
	}
}

/* `row` has all but the key and its values. */
static void add_change(struct label_listing *listing, struct label_change_row row, const char *key,
		       const char *from, const char *to)
{
	if (!strcmp(from ?: "", to ?: "") || !wants_key(listing, key))
		return;
	row.key = key;
	row.from = from;
	row.to = to;
	*VECTOR_PUSH(&listing->changes) = row;
}

static void add_changes(struct label_listing *listing, struct label_change_row row, const struct labels *old,
			const struct labels *now)
{
	for (const struct label *label = now->items; label != END_OF(now); label++)
		add_change(listing, row, label->key, labels_get(old, label->key), label->value);
	for (const struct label *label = old->items; label != END_OF(old); label++)
		if (!labels_get(now, label->key))
			add_change(listing, row, label->key, label->value, NULL);
}

static bool is_selected(const struct label_listing *listing, const struct host_period *period)
{
	return selection_has_host(&listing->config->selection, period->host_group, period->host,
				  &period->labels);
}

static void add_host_changes(struct label_listing *listing, const struct host_period *old,
			     const struct host_period *now)
{
	const struct label_change_row row = { now->since_ns, "host", now->host, now->host_group };

	if (now->since_ns < listing->since_ns || (!is_selected(listing, old) && !is_selected(listing, now)))
		return;
	add_change(listing, row, "host_group", old->host_group, now->host_group);
	add_changes(listing, row, &old->labels, &now->labels);
}

static int add_hosts(struct label_listing *listing, struct store *store, struct error *err)
{
	struct host_period *periods;
	size_t count = 0;
	int ret = store_host_periods(store, listing->since_ns, listing->until_ns, &listing->arena, &periods,
				     &count, err);

	damage_notes_add(&listing->notes, store, &listing->config->selection, &listing->arena);
	for (size_t i = 0; i < count && ret >= 0; i++) {
		if (!listing->config->changes && periods[i].in_window && is_selected(listing, &periods[i]))
			count_uses(listing, "host", periods[i].host, &periods[i].labels);
		if (listing->config->changes && i && periods[i - 1].host == periods[i].host)
			add_host_changes(listing, &periods[i - 1], &periods[i]);
	}
	return ret;
}

static bool is_selected_vm(const struct label_listing *listing, const struct vm_life *life,
			   const struct vm_period *period)
{
	struct vm vm = life->vm;

	vm.labels = period->labels;
	return selection_has_vm(&listing->config->selection, &vm);
}

static void add_vm(struct label_listing *listing, const struct vm_life *life)
{
	for (const struct vm_period *now = life->periods; now < life->periods + life->period_count; now++) {
		const struct label_change_row row = { now->since_ns,   "vm",	      now->host,
						      now->host_group, life->vm.name, life->vm.id };

		if (!listing->config->changes)
			count_uses(listing, "vm", life, &now->labels);
		else if (now > life->periods &&
			 (is_selected_vm(listing, life, now - 1) || is_selected_vm(listing, life, now)))
			add_changes(listing, row, &now[-1].labels, &now->labels);
	}
}

/* A change may be what takes a VM into the selection or out of it, so such VMs are read throughout. */
static struct selection whole_lives(const struct selection *selection, const struct vm_history *history,
				    struct arena *arena)
{
	struct selection whole = selection_without(selection, SELECT_VMS);

	for (size_t i = 0; i < history->count && history->count <= MAX_LISTED_VMS; i++)
		strings_add(&whole.vms, selection_vm_literal(&history->vms[i].vm, arena), arena);
	return whole;
}

static int add_vms(struct label_listing *listing, struct store *store, struct error *err)
{
	struct selection selection = listing->config->selection;
	bool changes = listing->config->changes;
	struct arena *arena = &listing->arena;
	struct vm_history history;
	struct strings notes;
	int ret;

	if (changes && selection_narrows(&selection, SELECT_VMS)) {
		ret = store_vm_history(store, &selection, listing->since_ns, listing->until_ns, 0, arena,
				       &history, err);
		damage_notes_add(&listing->notes, store, &listing->config->selection, arena);
		if (ret < 0 || !history.count)
			return ret;
		selection = whole_lives(&selection, &history, arena);
	}
	ret = store_vm_history(store, &selection, listing->since_ns, listing->until_ns,
			       changes ? VM_HISTORY_EXACT_CHANGES : 0, arena, &history, err);
	if (ret < 0)
		return ret;
	for (size_t i = 0; i < history.count; i++)
		add_vm(listing, &history.vms[i]);
	history.error_ns = changes ? history.error_ns : 0;
	notes = vm_history_notes(&history, arena);
	for (size_t i = 0; i < notes.count; i++)
		strings_add(&listing->notes, notes.items[i], arena);
	damage_notes_add(&listing->notes, store, &listing->config->selection, arena);
	return 0;
}

static int by_key(const struct label_use *a, const struct label_use *b)
{
	return strcmp(a->of, b->of) ?: strcmp(a->label.key, b->label.key);
}

static int by_key_then_count(const void *left, const void *right)
{
	const struct label_use *a = left, *b = right;

	return by_key(a, b) ?: COMPARE(b->count, a->count) ?: strcmp(a->label.value, b->label.value);
}

static int by_time(const void *left, const void *right)
{
	const struct label_change_row *a = left, *b = right;
	int order = COMPARE(a->time_ns, b->time_ns) ?: strcmp(a->of, b->of);

	order = order ?: strcmp(a->host, b->host);
	order = order ?: strcmp(a->vm ?: "", b->vm ?: "");
	order = order ?: strcmp(a->vm_id ?: "", b->vm_id ?: "");
	return order ?: strcmp(a->key, b->key);
}

static struct table table_of_uses(struct label_listing *listing, size_t limit)
{
	struct label_use *uses = listing->uses.items;
	struct table table = { .rows = uses, .row_bytes = sizeof(*uses) };

	if (listing->uses.count)
		qsort(uses, listing->uses.count, sizeof(*uses), by_key_then_count);
	for (size_t i = 0; i < listing->uses.count; i++)
		if (table.row_count < limit || by_key(&uses[table.row_count - limit], &uses[i]))
			uses[table.row_count++] = uses[i];
	table_use_columns(&table, use_columns, ARRAY_SIZE(use_columns), &listing->arena);
	return table;
}

static struct table table_of_changes(struct label_listing *listing, size_t limit)
{
	struct label_change_row *changes = listing->changes.items;
	struct table table = { .row_count = MIN(listing->changes.count, limit),
			       .row_bytes = sizeof(*changes) };

	if (table.row_count) {
		qsort(changes, listing->changes.count, sizeof(*changes), by_time);
		table.rows = END_OF(&listing->changes) - table.row_count;
	}
	table_use_columns(&table, change_columns, ARRAY_SIZE(change_columns), &listing->arena);
	return table;
}

static bool has_changes_of_vms(const struct table *table)
{
	for (size_t i = 0; i < table->row_count; i++)
		if (((const struct label_change_row *)table->rows)[i].vm)
			return true;
	return false;
}

static void print_listing(const struct endpoint_call *call, struct label_listing *listing)
{
	const struct output *output = options_values(call->options, &output_options);
	const struct labels_config *config = listing->config;
	size_t count = config->changes ? listing->changes.count : listing->uses.count;
	struct table table =
		(config->changes ? table_of_changes : table_of_uses)(listing, config->limit ?: SIZE_MAX);

	/* People are spared the two columns of VMs while they are empty. */
	if (config->changes && output->format == FORMAT_TABLE && !has_changes_of_vms(&table))
		table.column_count -= 2;
	table_print(call->out, &table, config->changes ? "changes" : "labels", output);
	for (size_t i = 0; i < listing->notes.count; i++)
		fprintf(call->aside, "%s\n", text_printable(&listing->arena, listing->notes.items[i]));
	if (table.row_count < count)
		fprintf(call->aside, "--limit leaves out %zu of %zu.\n", count - table.row_count, count);
	if (!count)
		fprintf(call->aside, "No selected label %s since %s; --since looks further back.\n",
			config->changes ? "has changed" : "was in use",
			time_local(time_floor(listing->since_ns, NS_PER_S)).text);
}

static int choose_window(struct label_listing *listing, uint64_t now_ns, struct error *err)
{
	struct selection selection = listing->config->selection;
	uint64_t until_ns = selection_until_ns(&selection, now_ns, now_ns);

	if (listing->config->changes && selection.since.kind == INSTANT_UNSET) {
		selection.since =
			(struct instant){ INSTANT_AT, until_ns - MIN(until_ns, DEFAULT_CHANGES_WINDOW_NS) };
		selection.until = (struct instant){ INSTANT_AT, until_ns };
	}
	return selection_window(&selection, now_ns, &listing->since_ns, &listing->until_ns, err);
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	struct label_listing listing = { options_values(call->options, &labels_options) };
	enum labels_of of = listing.config->of;
	bool selects_vms = selection_narrows(&listing.config->selection, SELECT_VMS);
	int ret = choose_window(&listing, call->now_ns, err);

	if (of == OF_HOSTS && selects_vms)
		return error_set(err, -EUSAGE,
				 "--vm and --vm-label do not go with --of host; `kvmstat-agg vms` lists the "
				 "hosts of VMs");
	if (ret >= 0 && of != OF_VMS && !selects_vms)
		ret = add_hosts(&listing, call->store, err);
	if (ret >= 0 && of != OF_HOSTS)
		ret = add_vms(&listing, call->store, err);
	if (ret >= 0)
		print_listing(call, &listing);
	free(listing.uses.items);
	free(listing.changes.items);
	keymap_release(&listing.use_numbers);
	arena_release(&listing.arena);
	return ret;
}

const struct api_endpoint labels_endpoint = { "labels", { &labels_options, &output_options }, NULL, answer };
