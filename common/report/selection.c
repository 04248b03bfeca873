/* selection.c: what a selection matches, and selections made from others. */
#include "common/report/selection.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/patterns.h"
#include "common/base/text.h"
#include "common/model/reason_names.h"
#include "common/model/summary_check.h"
#include "common/model/vm_labels.h"

uint64_t selection_since_ns(const struct selection *selection, uint64_t now_ns, uint64_t if_unset_ns)
{
	return instant_resolve(instant_as_since(selection->since, now_ns), now_ns, if_unset_ns);
}

uint64_t selection_until_ns(const struct selection *selection, uint64_t now_ns, uint64_t if_unset_ns)
{
	return instant_resolve(instant_as_until(selection->until, selection->since, now_ns), now_ns,
			       if_unset_ns);
}

int selection_window(const struct selection *selection, uint64_t now_ns, uint64_t *since_ns,
		     uint64_t *until_ns, struct error *err)
{
	*until_ns = selection_until_ns(selection, now_ns, now_ns);
	*since_ns = selection_since_ns(selection, now_ns,
				       *until_ns - MIN(*until_ns, SELECTION_DEFAULT_WINDOW_NS));
	if (*since_ns < *until_ns)
		return 0;
	return error_set(err, -EUSAGE, "--since (%s) must be before --until (%s)", time_local(*since_ns).text,
			 time_local(*until_ns).text);
}

static bool has_name(const struct strings *items, const char *name)
{
	struct pattern_votes votes = { 0 };

	for (size_t i = 0; i < items->count; i++)
		patterns_vote(items->items[i], name, 0, &votes);
	return patterns_choose(votes);
}

/* The length of an item's "KEY=". */
static size_t key_length(const char *item)
{
	return strcspn(item, "=") + 1;
}

/* Tests the label whose key `item` starts with, by all items of that key. */
static bool has_label(const struct strings *items, const char *item, const struct labels *labels)
{
	size_t length = key_length(item);
	struct pattern_votes votes = { 0 };
	const char *value = "";

	for (size_t i = 0; i < labels->count; i++)
		if (!strncmp(labels->items[i].key, item, length - 1) && !labels->items[i].key[length - 1])
			value = labels->items[i].value;
	for (size_t i = 0; i < items->count; i++)
		if (!strncmp(items->items[i], item, length))
			patterns_vote(items->items[i] + length, value, PATTERN_EMPTY_IS_ABSENT, &votes);
	return patterns_choose(votes);
}

static bool has_labels(const struct strings *items, const struct labels *labels)
{
	for (size_t i = 0; i < items->count; i++)
		if (!has_label(items, items->items[i], labels))
			return false;
	return true;
}

bool selection_has_host_name(const struct selection *selection, const char *host)
{
	return has_name(&selection->hosts, host);
}

bool selection_has_host(const struct selection *selection, const char *host_group, const char *host,
			const struct labels *labels)
{
	if ((selection->host_groups.count && !has_name(&selection->host_groups, host_group)) ||
	    (selection->hosts.count && *host && !selection_has_host_name(selection, host)))
		return false;
	return has_labels(&selection->labels, labels);
}

/* Tools print a UUID in either case: dmidecode and Windows in upper, libvirt in lower. */
static unsigned case_of(const char *name)
{
	size_t length = strlen(name);
	bool is_uuid = text_is_shaped_as_uuid(name, length) ||
		       (length == 32 && !name[strspn(name, "0123456789abcdefABCDEF")]);

	return is_uuid ? PATTERN_ANY_CASE : 0;
}

/* NAME@ID is NAME@PID for a VM that has no id. */
static void vote_on_name(const char *item, const char *name, const struct vm *vm, struct pattern_votes *votes)
{
	char both[2 * SUMMARY_MAX_TEXT_BYTES + 2];

	patterns_vote(item, name, case_of(name), votes);
	if ((!*vm->id && !vm->pid) || !strchr(item, '@'))
		return;
	if (*vm->id)
		snprintf(both, sizeof(both), "%s@%s", name, vm->id);
	else
		snprintf(both, sizeof(both), "%s@%u", name, vm->pid);
	patterns_vote(item, both, case_of(vm->id) | PATTERN_ONLY_WITH_AT, votes);
}

static void vote_on_vm(const char *item, const struct vm *vm, const char *given, struct pattern_votes *votes)
{
	const char *number = labels_get(&vm->labels, VM_LABEL_PROXMOX_ID);

	vote_on_name(item, vm->name, vm, votes);
	if (given)
		vote_on_name(item, given, vm, votes);
	if (number && *number)
		patterns_vote(item, number, 0, votes);
	if (*vm->id)
		patterns_vote(item, vm->id, case_of(vm->id), votes);
}

static bool starts_with_name(const char *item, const char *name)
{
	return !strncasecmp(item, name, strlen(name));
}

/* A scan for one VM meets all the others, so a plain name is tested quickly. Only a UUID has any case. */
static bool rules_out(const char *item, const struct vm *vm, const char *given)
{
	size_t length = strcspn(item, PATTERN_SPECIALS "@");

	if (item[length] == '@' && !strpbrk(item, PATTERN_SPECIALS))
		return !starts_with_name(item, vm->name) && !(given && starts_with_name(item, given)) &&
		       strcmp(item, vm->id);
	if (item[length] || (vm->labels.count && isdigit((uint8_t)*item)) ||
	    (given && !strcasecmp(item, given)))
		return false;
	if (length == 32 || length == 36)
		return strcasecmp(item, vm->name) && strcasecmp(item, vm->id);
	return strcmp(item, vm->name) && (*item != *vm->id || strcmp(item, vm->id));
}

bool selection_has_vm(const struct selection *selection, const struct vm *vm)
{
	const char *given = selection->vms.count && vm->labels.count ? vm_given_name(vm) : NULL;
	struct pattern_votes votes = { 0 };

	for (size_t i = 0; i < selection->vms.count; i++) {
		const char *item = selection->vms.items[i];

		if (rules_out(item, vm, given))
			votes.any_wanted = true;
		else
			vote_on_vm(item, vm, given, &votes);
	}
	return patterns_choose(votes) && has_labels(&selection->vm_labels, &vm->labels);
}

bool selection_has_vcpu(const struct selection *selection, int32_t vcpu)
{
	struct pattern_votes votes = { 0 };

	/* A cell of all vCPUs together holds those that are left out, too. */
	if (vcpu == VCPU_NONE)
		return !selection->vcpus.count;
	for (size_t i = 0; i < selection->vcpus.count; i++) {
		const char *item = selection->vcpus.items[i];
		bool negated = *item == '!';
		char *end;
		long low = strtol(item + negated, &end, 10), high = *end ? strtol(end + 1, NULL, 10) : low;

		votes.any_wanted |= !negated;
		*(negated ? &votes.refused : &votes.wanted) |= low <= vcpu && vcpu <= high;
	}
	return patterns_choose(votes);
}

/* Not inlined, so that the test without --ev-name and --class needs no room on the stack. */
static __attribute__((noinline)) bool has_class_and_name(const struct selection *selection,
							 const struct reason *reason)
{
	const struct strings *items = &selection->ev_names;
	struct pattern_votes votes = { 0 };
	char basic[SUMMARY_MAX_TEXT_BYTES + 1];

	if (selection->classes.count && !has_name(&selection->classes, class_names[reason_class(reason)]))
		return false;
	for (size_t i = 0; i < items->count; i++) {
		size_t length = reason_basic_name_length(reason);

		/* In any case: Intel's HLT is AMD's hlt. */
		patterns_vote(items->items[i], reason->name, PATTERN_ANY_CASE, &votes);
		if (!reason->name[length])
			continue;
		/* EPT_VIOLATION also stands for "EPT_VIOLATION BUS_LOCK_DETECTED". */
		snprintf(basic, sizeof(basic), "%.*s", (int)length, reason->name);
		patterns_vote(items->items[i], basic, PATTERN_ANY_CASE, &votes);
	}
	return patterns_choose(votes);
}

bool selection_has_reason(const struct selection *selection, const struct reason *reason)
{
	if (reason->event != selection->event || (selection->no_idle && reason_is_idle(reason)))
		return false;
	return !(selection->ev_names.count | selection->classes.count) ||
	       has_class_and_name(selection, reason);
}

/* The list of one part. As with strchr, the result is writable if the argument was. */
static struct strings *items_of(const struct selection *selection, enum selection_part part)
{
	const struct strings *lists[] = { &selection->host_groups, &selection->hosts,	  &selection->labels,
					  &selection->vms,	   &selection->vm_labels, &selection->vcpus,
					  &selection->ev_names,	   &selection->classes };

	return (struct strings *)lists[__builtin_ctz(part)];
}

static enum selection_part first_of(unsigned parts)
{
	return parts & -parts;
}

/* Walks the patterns of all items of a part. It starts with only `selection` and `part` set. */
struct walk {
	const struct selection *selection;
	enum selection_part part;
	size_t item, at;
	const char *key; /* of a label, with its '='; else empty */
	size_t key_length;
	struct pattern pattern;
};

static bool walk_next(struct walk *walk)
{
	const struct strings *items = items_of(walk->selection, walk->part);

	for (; walk->item < items->count; walk->item++, walk->at = 0) {
		walk->key = items->items[walk->item];
		walk->key_length =
			walk->part & (SELECT_LABELS | SELECT_VM_LABELS) ? key_length(walk->key) : 0;
		if (pattern_next(walk->key + walk->key_length, &walk->at, &walk->pattern))
			return true;
	}
	return false;
}

/* Each pattern as an item of its own. */
static struct strings split(const struct selection *selection, enum selection_part part, bool negated_too,
			    struct arena *arena)
{
	struct strings items = { 0 };

	for (struct walk walk = { selection, part }; walk_next(&walk);)
		if (negated_too || !walk.pattern.negated)
			strings_add(&items,
				    arena_printf(arena, "%.*s%s%.*s", (int)walk.key_length, walk.key,
						 walk.pattern.negated ? "!" : "", (int)walk.pattern.length,
						 walk.pattern.text),
				    arena);
	return items;
}

bool selection_narrows(const struct selection *selection, unsigned parts)
{
	for (unsigned part; (part = first_of(parts)); parts -= part) {
		if (items_of(selection, part)->count)
			return true;
	}
	return false;
}

bool selection_names(const struct selection *selection, unsigned parts)
{
	for (unsigned part; (part = first_of(parts)); parts -= part) {
		for (struct walk walk = { selection, part }; walk_next(&walk);)
			if (!walk.pattern.negated)
				return true;
	}
	return false;
}

bool selection_names_one(const struct selection *selection, enum selection_part part)
{
	struct walk walk = { selection, part };

	return walk_next(&walk) && !walk.pattern.negated && !pattern_has_wildcard(walk.pattern) &&
	       !(part == SELECT_VCPUS && strchr(walk.key, '-')) && !walk_next(&walk);
}

struct strings selection_wanted(const struct selection *selection, enum selection_part part,
				struct arena *arena)
{
	return split(selection, part, false, arena);
}

static struct strings keys_of(const struct strings *labels, struct arena *arena)
{
	struct strings keys = { 0 };

	for (size_t i = 0; i < labels->count; i++) {
		const char *item = labels->items[i];
		const char *key = arena_strndup(arena, item, key_length(item) - 1);

		if (!strings_contain(&keys, key))
			strings_add(&keys, key, arena);
	}
	return keys;
}

struct strings selection_label_keys(const struct selection *selection, struct arena *arena)
{
	return keys_of(&selection->labels, arena);
}

struct strings selection_vm_label_keys(const struct selection *selection, struct arena *arena)
{
	return keys_of(&selection->vm_labels, arena);
}

struct selection selection_without(const struct selection *selection, unsigned parts)
{
	struct selection rest = *selection;

	for (unsigned part; (part = first_of(parts)); parts -= part) {
		*items_of(&rest, part) = (struct strings){ 0 };
	}
	return rest;
}

static struct strings override_labels(const struct strings *first, const struct strings *second,
				      struct arena *arena)
{
	struct strings labels = { 0 };

	for (size_t i = 0; i < first->count; i++) {
		bool replaced = false;

		for (size_t j = 0; j < second->count; j++)
			replaced |= !strncmp(first->items[i], second->items[j], key_length(first->items[i]));
		if (!replaced)
			strings_add(&labels, first->items[i], arena);
	}
	for (size_t i = 0; i < second->count; i++)
		strings_add(&labels, second->items[i], arena);
	return labels;
}

struct selection selection_override(const struct selection *first, const struct selection *second,
				    struct arena *arena)
{
	struct selection both = *first;

	for (unsigned part = 1; part & SELECT_ALL_PARTS; part <<= 1) {
		if (selection_narrows(second, part))
			*items_of(&both, part) = *items_of(second, part);
	}
	both.labels = override_labels(&first->labels, &second->labels, arena);
	both.vm_labels = override_labels(&first->vm_labels, &second->vm_labels, arena);
	both.event = second->event ?: first->event;
	both.no_idle |= second->no_idle;
	both.since = second->since.kind ? second->since : first->since;
	both.until = second->until.kind ? second->until : first->until;
	return both;
}

static bool contains_all(const struct strings *list, const struct strings *items)
{
	for (size_t i = 0; i < items->count; i++)
		if (!strings_contain(list, items->items[i]))
			return false;
	return true;
}

static bool same_patterns(const struct selection *a, const struct selection *b, unsigned parts)
{
	struct arena arena = { 0 };
	bool same = true;

	for (unsigned part; (part = first_of(parts)); parts -= part) {
		struct strings of_a = split(a, part, true, &arena), of_b = split(b, part, true, &arena);

		same = same && contains_all(&of_a, &of_b) && contains_all(&of_b, &of_a);
	}
	arena_release(&arena);
	return same;
}

bool selection_same_machines(const struct selection *a, const struct selection *b)
{
	return same_patterns(a, b, SELECT_ALL_PARTS & ~SELECT_REASONS);
}

bool selection_same_reasons(const struct selection *a, const struct selection *b)
{
	return same_patterns(a, b, SELECT_REASONS);
}
