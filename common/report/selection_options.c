/* selection_options.c: a selection from the options that users type, and back. */
#include <ctype.h>
#include <string.h>

#include "common/base/patterns.h"
#include "common/base/text.h"
#include "common/report/selection.h"

/* Testing a host takes time that grows with the square of their number. */
#define MAX_LABEL_ITEMS 256

static int option_event(void *field, const char *text, struct arena *arena, struct error *err)
{
	int chosen = OPTION_CHOOSE("event", text, event_names, err);

	if (chosen >= 0)
		*(enum event_kind *)field = chosen;
	return MIN(chosen, 0);
}

void selection_list_events(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(event_names); i++)
		strings_add(words, event_names[i], arena);
}

int selection_option_globs(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct pattern pattern;

	for (size_t at = 0; pattern_next(text, &at, &pattern);)
		if (pattern.negated && !pattern.length)
			return error_set(err, -EUSAGE,
					 "'!' needs the name to leave out after it, as in '!hv01'");
	return patterns_check(text, err) < 0 ? -EUSAGE : option_each(field, text, arena, err);
}

/* Adds "KEY=LIST" as it is, and "KEY!=a,b" or "!KEY=a,b" as "KEY=!a,!b". */
static int add_label(struct strings *labels, const char *text, struct arena *arena, struct error *err)
{
	const char *key = text + (*text == '!'), *end = strchrnul(key, '='), *list = end + 1;
	bool negated = key > text || (end > key && end[-1] == '!');
	struct strings refusals = { 0 };
	struct pattern pattern;

	if (!*end)
		return error_set(err, -EUSAGE,
				 "'%.200s' is not KEY=VALUE, such as kernel=6.1.*; '%.100s=*' selects those "
				 "that have the label, and '%.100s=' those that lack it",
				 text, key, key);
	if (labels->count == MAX_LABEL_ITEMS)
		return error_set(err, -EUSAGE,
				 "over the limit of %d labels; list the values of a key, as in rack=a,b",
				 MAX_LABEL_ITEMS);
	end -= negated && key == text;
	/* "rack = b12", as in a file. */
	for (; end > key && end[-1] == ' '; end--)
		list += strspn(list, " ");
	if (end == key)
		return error_set(err, -EUSAGE, "'%.200s' is not KEY=VALUE, such as kernel=6.1.*", text);
	if (patterns_check(list, err) < 0)
		return -EUSAGE;
	for (size_t at = 0; negated && pattern_next(list, &at, &pattern);) {
		if (pattern.negated || end[-1] == '!')
			return error_set(err, -EUSAGE, "'%.200s' is negated twice; write one !", text);
		strings_add(&refusals, arena_printf(arena, "!%.*s", (int)pattern.length, pattern.text),
			    arena);
	}
	strings_add(labels,
		    arena_printf(arena, "%.*s=%s", (int)(end - key), key,
				 negated ? text_join(arena, &refusals, ",") : list),
		    arena);
	return 0;
}

/* Whether an entry of a list is "KEY=..." or "KEY!=...", rather than one more value. */
static bool starts_label(struct pattern entry)
{
	const char *at = entry.text;

	while (isalnum((uint8_t)*at) || (*at && strchr("_-./", *at)))
		at++;
	return at > entry.text && at[*at == '!'] == '=';
}

int selection_option_label(void *field, const char *text, struct arena *arena, struct error *err)
{
	const char *label = text, *list = strchrnul(text, '=');
	struct pattern entry;
	int ret = 0;

	/* As in kubectl, "tier=web,rack=b12" is two labels. The first entry holds the first one's '='. */
	for (size_t at = 0, start = 0; ret == 0 && pattern_next(list, &at, &entry); start = at) {
		if (!start || !starts_label(entry))
			continue;
		ret = add_label(field, arena_strndup(arena, label, list + start - 1 - label), arena, err);
		label = entry.text - entry.negated;
	}
	return ret < 0 ? ret : add_label(field, label, arena, err);
}

static int option_vcpus(void *field, const char *text, struct arena *arena, struct error *err)
{
	const struct strings *list = field;
	size_t first = list->count;

	if (option_list(field, text, arena, err) < 0 || patterns_check(text, err) < 0)
		return -EUSAGE;
	for (size_t i = first; i < list->count; i++) {
		const char *range = list->items[i] + (*list->items[i] == '!'), *dash = strchrnul(range, '-');
		const char *last = *dash ? dash + 1 : range;
		u128 low, high;

		if (!text_to_u128(range, dash - range, &low) || !text_to_u128(last, strlen(last), &high) ||
		    low > high || high > INT32_MAX)
			return error_set(
				err, -EUSAGE,
				"'%s' is not the number of a vCPU, such as 0, or a range, such as 0-3",
				list->items[i]);
	}
	return 0;
}

static void list_classes(struct strings *words, struct arena *arena)
{
	for (int i = CLASS_UNSTATED + 1; i < CLASS_COUNT; i++)
		strings_add(words, class_names[i], arena);
}

/* There are few classes, so a name that is none of them is a mistake. */
static int option_classes(void *field, const char *text, struct arena *arena, struct error *err)
{
	const struct strings *list = field;
	struct strings names = { 0 };
	size_t first = list->count;

	if (option_list(field, text, arena, err) < 0)
		return -EUSAGE;
	list_classes(&names, arena);
	for (size_t i = first; i < list->count; i++) {
		bool negated = *list->items[i] == '!';
		int chosen = option_choose("class", list->items[i] + negated, &names, err);

		if (chosen < 0)
			return chosen;
		list->items[i] = arena_printf(arena, "%s%s", negated ? "!" : "", names.items[chosen]);
	}
	return 0;
}

#define FIELD(name) offsetof(struct selection, name)
/* The lists follow the first entry, in the order of enum selection_part. */
static const struct option_def defs[] = {
	{ "event", "KIND", option_event, FIELD(event), "the kind of event", "vmexit",
	  .choices = selection_list_events },
	{ "host-group", "GLOBS", selection_option_globs, FIELD(host_groups), "only these groups of hosts" },
	{ "host", "GLOBS", selection_option_globs, FIELD(hosts),
	  "only these hosts. Each of these options is repeatable, and takes a list in which ! leaves out: "
	  "'hv*,!hv03'" },
	{ "label", "KEY=GLOBS", selection_option_label, FIELD(labels),
	  "only hosts with this label; 'KEY!=GLOBS' for all others, and KEY= for those that lack the key" },
	{ "vm", "GLOBS", selection_option_globs, FIELD(vms),
	  "only the VMs of these names or ids; the name that its owner gave a VM will do" },
	{ "vm-label", "KEY=GLOBS", selection_option_label, FIELD(vm_labels),
	  "only VMs while they had this label, such as project=acme" },
	{ "vcpu", "LIST", option_vcpus, FIELD(vcpus), "only these vCPUs, such as 0,2-3" },
	{ "ev-name", "GLOBS", selection_option_globs, FIELD(ev_names),
	  "only these reasons, even if they are idle ones" },
	{ "class", "LIST", option_classes, FIELD(classes), "only exits of these classes, such as io,clock",
	  .choices = list_classes },
	{ "no-idle", NULL, option_flag, FIELD(no_idle), "leave out halts and other idle exits" },
	{ "since", "TIME", option_instant, FIELD(since),
	  "from 15m (that long ago, or before a recording's end), 14:05, 'yesterday 14:05', 'tuesday 14:05', "
	  "an RFC 3339 time, or @SECONDS (on a recording's clock too); the aggregator's default is 15 "
	  "minutes before --until" },
	{ "until", "TIME", option_instant, FIELD(until),
	  "up to this time; a time of day alone is the first after --since; the aggregator's default is "
	  "now" },
	{ 0 },
};
const struct option_group selection_options = { "Selection", defs, sizeof(struct selection) };

const struct setting *selection_settings(const struct selection *selection, unsigned parts, size_t *count,
					 struct arena *arena)
{
	struct setting *settings = NULL;

	/* The first pass only counts. */
	for (int pass = 0; pass < 2; pass++) {
		settings = pass ? ARENA_NEW(arena, struct setting, *count) : NULL;
		*count = 0;
		for (unsigned i = 0; 1u << i & SELECT_ALL_PARTS; i++) {
			const struct option_def *def = &defs[1 + i];
			const struct strings *list = (const void *)((const char *)selection + def->offset);

			for (size_t j = 0; parts & 1u << i && j < list->count; j++, ++*count)
				if (settings)
					settings[*count] = (struct setting){ def, list->items[j] };
		}
	}
	return settings;
}

const char *selection_text(const struct selection *selection, struct arena *arena)
{
	struct strings words = { 0 };
	size_t count;
	const struct setting *settings = selection_settings(selection, SELECT_ALL_PARTS, &count, arena);

	for (size_t i = 0; i < count; i++)
		strings_add(&words, option_for_shell(settings[i].def->name, settings[i].text, arena), arena);
	return text_join(arena, &words, " ");
}

const char *selection_literal(const char *name, struct arena *arena)
{
	return pattern_literal(name, arena);
}

const char *selection_vm_literal(const struct vm *vm, struct arena *arena)
{
	if (*vm->id)
		return pattern_literal(arena_printf(arena, "%s@%s", vm->name, vm->id), arena);
	return pattern_literal(vm->pid ? arena_printf(arena, "%s@%u", vm->name, vm->pid) : vm->name, arena);
}

const char *selection_label_literal(const struct label *label, struct arena *arena)
{
	return arena_printf(arena, "%s=%s", label->key, pattern_literal(label->value, arena));
}
