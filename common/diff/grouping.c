/* grouping.c: the keys of --group-by. They are spelled as for a report. */
#include <string.h>

#include "common/diff/internal.h"

static const char *const key_names[] = {
	[KEY_EV_NAME] = "ev_name", [KEY_CLASS] = "class",	    [KEY_HOST] = "host",
	[KEY_VM] = "vm",	   [KEY_VM_ID] = "vm_id",	    [KEY_GROUP] = "host_group",
	[KEY_LABEL] = "label:KEY", [KEY_VM_LABEL] = "vm_label:KEY",
};

void grouping_list_keys(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(key_names); i++)
		strings_add(words, key_names[i], arena);
}

static int refuse(const char *word, struct error *err)
{
	return option_refuse("key to group by", word,
			     &(struct strings){ (const char **)key_names, ARRAY_SIZE(key_names) }, NULL, err);
}

/* Returns -1 for a column that is no key of a diff. */
static int kind_of(const struct column *column)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(key_names); kind++)
		if (!strncmp(column->name, key_names[kind], strcspn(key_names[kind], ":") + 1))
			return kind;
	return -1;
}

static int add_key(struct grouping *grouping, const char *word, struct arena *arena, struct error *err)
{
	const struct column *named = report_find_column(word, arena);
	const struct column *column =
		named ?: report_find_column(arena_printf(arena, "label:%s", word), arena);
	int kind = column && (named || !strpbrk(word, "+:=")) ? kind_of(column) : -1;
	struct row_key_column *key;

	/* The label `isa` is also the name of a report's column. */
	if (named && !strcmp(named->name, "isa"))
		return add_key(grouping, "label:isa", arena, err);
	if (kind < 0)
		return refuse(word, err);
	for (size_t i = 0; i < grouping->count; i++)
		if (!strcmp(grouping->keys[i].column.name, column->name))
			return 0;
	if (grouping->count == MOST_KEYS)
		return error_set(err, -EUSAGE, "group by no more than %d keys", MOST_KEYS);
	key = &grouping->keys[grouping->count];
	*key = (struct row_key_column){
		.column = { column->name, column->header, UNIT_TEXT, diff_key_value, column->help, 0,
			    arena_copy(arena, &grouping->count, sizeof(grouping->count)) },
		.kind = kind,
		.label = kind >= KEY_LABEL ? strchr(column->name, ':') + 1 : NULL,
		.is_guess = !named,
	};
	grouping->count++;
	grouping->kinds |= 1u << kind;
	return 0;
}

int grouping_choose(struct grouping *grouping, const struct strings *words, struct arena *arena,
		    struct error *err)
{
	int ret = words->count ? 0 : add_key(grouping, "ev_name", arena, err);

	for (size_t i = 0; i < words->count && ret == 0; i++) {
		const struct column *column = report_find_column(words->items[i], arena);
		int kind = column ? kind_of(column) : -1;

		/* A VM's name means something only on its host, and its id nothing to people. */
		if (kind == KEY_VM || kind == KEY_VM_ID)
			ret = add_key(grouping, kind == KEY_VM ? "host" : "vm", arena, err);
		if (ret == 0)
			ret = add_key(grouping, words->items[i], arena, err);
	}
	return ret;
}

uint32_t grouping_find_labels(struct diff *diff, const struct summary *summary, const struct vm *vm)
{
	struct grouping *grouping = &diff->grouping;
	const char **values;
	size_t size_bytes = 0;
	char *packed, *end;

	if (!(grouping->kinds & KEYS_OF_LABELS))
		return 0;
	values = ARENA_NEW(&diff->scratch, const char *, grouping->count);
	for (size_t i = 0; i < grouping->count; i++) {
		struct row_key_column *key = &grouping->keys[i];
		const char *value = key->kind == KEY_GROUP ? summary->host_group : NULL;

		if (key->label)
			value = labels_get(key->kind == KEY_LABEL ? &summary->labels : &vm->labels,
					   key->label);
		key->was_seen |= value != NULL;
		values[i] = value ?: "";
		size_bytes += strlen(values[i]) + 1;
	}
	end = packed = arena_alloc(&diff->scratch, size_bytes);
	for (size_t i = 0; i < grouping->count; i++)
		end = stpcpy(end, values[i]) + 1;
	return keymap_add(&diff->labels, packed, size_bytes);
}

int grouping_check_labels(struct diff *diff, struct error *err)
{
	for (size_t i = 0; i < diff->grouping.count && keymap_count(&diff->labels); i++) {
		const struct row_key_column *key = &diff->grouping.keys[i];

		if (!key->label || key->was_seen)
			continue;
		if (key->is_guess)
			return refuse(key->label, err);
		diff_note(diff, "No selected %s has the label %s.", key->kind == KEY_LABEL ? "host" : "VM",
			  key->label);
	}
	return 0;
}
