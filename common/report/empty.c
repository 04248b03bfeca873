/* empty.c: finds the parts of a selection that matched nothing, and the name that was meant. */
#include <stdlib.h>
#include <string.h>

#include "common/base/suggest.h"
#include "common/base/text.h"
#include "common/model/summary_check.h"
#include "common/model/vm_identity.h"
#include "common/model/vm_labels.h"
#include "common/report/internal.h"

#define MAX_EXAMPLES 5
#define MAX_CHECKED_PATTERNS 32

static void add_labels(struct keymap *pairs, const struct labels *labels)
{
	for (size_t i = 0; i < labels->count; i++) {
		char pair[SUMMARY_MAX_LABEL_KEY_BYTES + SUMMARY_MAX_TEXT_BYTES + 2];

		snprintf(pair, sizeof(pair), "%s=%s", labels->items[i].key, labels->items[i].value);
		keymap_add_text(pairs, pair);
	}
}

/* --vm takes a VM's given name, and its number under Proxmox, as further names. */
static void add_vm(struct keymap *vms, const struct vm *vm)
{
	const char *number = labels_get(&vm->labels, VM_LABEL_PROXMOX_ID);

	vm_number(vms, vm);
	if (number)
		vm_number(vms, &(struct vm){ .name = number, .id = "" });
	if (vm_given_name(vm))
		vm_number(vms, &(struct vm){ .name = vm_given_name(vm), .id = vm->id, .pid = vm->pid });
}

bool report_wants_names(const struct report *report)
{
	return report->lists_names ||
	       (!report->rows.count && selection_narrows(&report->query.selection, SELECT_ALL_PARTS));
}

int report_add_names(void *any_report, const struct summary *summary, struct error *err)
{
	struct report *report = any_report;
	const struct selection *selection = &report->query.selection;
	struct known_names *names = &report->names;

	for (size_t i = 0; report->unmet_vm_labels && i < summary->vm_count; i++)
		for (size_t j = 0;
		     j < summary->vms[i].labels.count && selection_has_vm(selection, &summary->vms[i]); j++)
			keymap_add_text(&names->vm_label_keys, summary->vms[i].labels.items[j].key);
	if (!report_wants_names(report))
		return 0;
	if (*summary->host_group)
		keymap_add_text(&names->groups, summary->host_group);
	if (*summary->host)
		keymap_add_text(&names->hosts, summary->host);
	if (selection_narrows(selection, SELECT_LABELS))
		add_labels(&names->labels, &summary->labels);
	for (size_t i = 0; i < summary->vm_count && selection_narrows(selection, SELECT_VMS); i++)
		add_vm(&names->vms, &summary->vms[i]);
	for (size_t i = 0; i < summary->vm_count && selection_narrows(selection, SELECT_VM_LABELS); i++)
		add_labels(&names->vm_labels, &summary->vms[i].labels);
	for (size_t i = 0; i < summary->reason_count && selection_narrows(selection, SELECT_EV_NAMES); i++)
		if (summary->reasons[i].event == selection->event)
			keymap_add_text(&names->reasons, summary->reasons[i].name);
	return 0;
}

void known_names_release(struct known_names *names)
{
	keymap_release(&names->groups);
	keymap_release(&names->hosts);
	keymap_release(&names->labels);
	keymap_release(&names->vms);
	keymap_release(&names->vm_labels);
	keymap_release(&names->vm_label_keys);
	keymap_release(&names->reasons);
}

/* One pattern of the selection, set against the known names of its kind. */
struct search {
	struct strings pattern;	   /* a list of one */
	struct strings candidates; /* the names that it does not match */
	const char *prefix;	   /* what stands before a candidate on the command line */
	struct arena *arena;
};

/* These return whether the pattern matches the name of that number. If not, they add it as a candidate. */
typedef bool name_test(struct search *search, const struct keymap *names, uint32_t number);

static bool unless_matched(struct search *search, bool matched, const char *name)
{
	if (!matched && *name)
		strings_add(&search->candidates, name, search->arena);
	return matched;
}

static bool test_group(struct search *search, const struct keymap *names, uint32_t number)
{
	const struct selection only = { .host_groups = search->pattern };
	const char *name = keymap_key(names, number);

	return unless_matched(search, selection_has_host(&only, name, "", &(struct labels){ 0 }), name);
}

static bool test_host(struct search *search, const struct keymap *names, uint32_t number)
{
	const struct selection only = { .hosts = search->pattern };
	const char *name = keymap_key(names, number);

	return unless_matched(search, selection_has_host_name(&only, name), name);
}

static bool test_label(struct search *search, const struct keymap *names, uint32_t number)
{
	const struct selection only = { .labels = search->pattern };
	const char *pair = keymap_key(names, number);
	size_t key_length = strcspn(pair, "=");
	const struct label label = { arena_strndup(search->arena, pair, key_length), pair + key_length + 1 };
	bool has_key = !strncmp(pair, search->pattern.items[0], key_length + 1);

	return unless_matched(search, selection_has_host(&only, "", "", &(struct labels){ &label, 1 }),
			      has_key ? label.value : "");
}

static bool test_vm(struct search *search, const struct keymap *names, uint32_t number)
{
	const struct selection only = { .vms = search->pattern };
	struct vm vm = vm_of_number(names, number);

	/* Ids are long and many, so one is a candidate only if it is near. */
	if (*vm.id && suggest_nearest(search->pattern.items[0], &(struct strings){ &vm.id, 1 }))
		strings_add(&search->candidates, vm.id, search->arena);
	return unless_matched(search, selection_has_vm(&only, &vm), vm.name);
}

static bool test_reason(struct search *search, const struct keymap *names, uint32_t number)
{
	const struct selection only = { .ev_names = search->pattern };
	const struct reason reason = { .name = keymap_key(names, number) };

	return unless_matched(search, selection_has_reason(&only, &reason), reason.name);
}

/* The nearest candidate, or else the first few. Sorted, so that every store gives the same. */
static const char *suggestion(struct search *search, const char *typed)
{
	struct strings *all = &search->candidates, examples = { 0 };
	const char *nearest;

	if (!all->count)
		return "";
	strings_sort(all);
	nearest = suggest_nearest(typed, all);
	if (nearest)
		return arena_printf(search->arena, "; the nearest is %s%s", search->prefix, nearest);
	for (size_t i = 0; i < all->count && examples.count <= MAX_EXAMPLES; i++)
		if (!i || strcmp(all->items[i], all->items[i - 1]))
			strings_add(&examples, examples.count < MAX_EXAMPLES ? all->items[i] : "and more",
				    search->arena);
	return arena_printf(search->arena, "; there is %s%s", search->prefix,
			    text_join(search->arena, &examples, ", "));
}

/* The candidates of a label are the values of its key, or the keys if no host or VM has that one. */
static const char *label_suggestion(struct search *search, const struct keymap *pairs, bool of_hosts)
{
	const char *pair = search->pattern.items[0];
	const char *key = arena_strndup(search->arena, pair, strcspn(pair, "="));

	if (search->candidates.count) {
		search->prefix = arena_printf(search->arena, "%s=", key);
		return suggestion(search, pair + strlen(key) + 1);
	}
	if (of_hosts && vm_label_tells_owner(key))
		return arena_printf(search->arena,
				    ": no host has the label %s; --vm-label selects by those of VMs", key);
	for (uint32_t i = 0; i < keymap_count(pairs); i++) {
		const char *known = keymap_key(pairs, i);

		unless_matched(search, false, arena_strndup(search->arena, known, strcspn(known, "=")));
	}
	return arena_printf(search->arena, ": no %s has the label %s%s", of_hosts ? "host" : "VM", key,
			    suggestion(search, key));
}

struct kind {
	enum selection_part part;
	const char *option;
	const struct keymap *names;
	name_test *test;
};

static bool matches_any(struct search *search, const struct kind *kind)
{
	for (uint32_t number = 0; number < keymap_count(kind->names); number++)
		if (kind->test(search, kind->names, number))
			return true;
	return false;
}

/* A sentence on the first pattern of the kind that matches no name; or NULL. */
static const char *find_unmatched(struct report *report, const struct kind *kind)
{
	struct arena *arena = &report->arena;
	struct strings patterns = selection_wanted(&report->query.selection, kind->part, arena);

	for (size_t i = 0; i < patterns.count; i++) {
		struct search search = { .pattern = { &patterns.items[i], 1 }, .prefix = "", .arena = arena };

		if (!matches_any(&search, kind))
			return arena_printf(
				arena, NOTHING_MATCHED " --%s %s%s.", kind->option,
				text_shell_word(arena, patterns.items[i]),
				kind->test == test_label
					? label_suggestion(&search, kind->names, kind->part == SELECT_LABELS)
					: suggestion(&search, patterns.items[i]));
	}
	return NULL;
}

const char *empty_reason(struct report *report)
{
	const struct known_names *names = &report->names;
	const struct kind kinds[] = {
		{ SELECT_HOST_GROUPS, "host-group", &names->groups, test_group },
		{ SELECT_HOSTS, "host", &names->hosts, test_host },
		{ SELECT_LABELS, "label", &names->labels, test_label },
		{ SELECT_VM_NAMES, "vm", &names->vms, test_vm },
		{ SELECT_VM_LABELS, "vm-label", &names->vm_labels, test_label },
		{ SELECT_EV_NAMES, "ev-name", &names->reasons, test_reason },
	};
	const char *selected = selection_text(&report->query.selection, &report->arena);

	if (report->idle_samples)
		return "All selected exits are idle ones; --group-by ev_name shows them.";
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		bool is_known = keymap_count(kind->part == SELECT_LABELS      ? &names->hosts
					     : kind->part == SELECT_VM_LABELS ? &names->vms
									      : kind->names);
		const char *note = is_known ? find_unmatched(report, kind) : NULL;

		if (note)
			return note;
	}
	if (*selected)
		return arena_printf(&report->arena, NOTHING_MATCHED " %s in this window.", selected);
	/* With no selection, the agent knows better why its host or recording has no exits. */
	return report->query.local ? NULL : NOTHING_MATCHED " in this window.";
}

/* The patterns of a part if it has several, though not so many that a program must have listed them. */
static struct strings typed_list(const struct selection *selection, enum selection_part part,
				 struct arena *arena)
{
	struct strings patterns = selection_wanted(selection, part, arena);

	return patterns.count > 1 && patterns.count <= MAX_CHECKED_PATTERNS ? patterns
									    : (struct strings){ 0 };
}

bool selection_has_typed_list(const struct selection *selection, struct arena *arena)
{
	return typed_list(selection, SELECT_HOST_GROUPS, arena).count ||
	       typed_list(selection, SELECT_HOSTS, arena).count ||
	       typed_list(selection, SELECT_VM_NAMES, arena).count;
}

void note_unmet_vm_labels(struct report *report)
{
	const struct strings *keys = &report->layout.needs.vm_label_keys;

	for (size_t i = 0; i < keys->count; i++) {
		struct search search = { .prefix = "", .arena = &report->arena };

		if (!(report->unmet_vm_labels >> i & 1))
			continue;
		for (uint32_t number = 0; number < keymap_count(&report->names.vm_label_keys); number++) {
			const char *known = keymap_key(&report->names.vm_label_keys, number);

			unless_matched(&search, !strcmp(known, keys->items[i]), known);
		}
		report_note(report, "No selected VM has the label %s%s.", keys->items[i],
			    suggestion(&search, keys->items[i]));
	}
}

/* A list of reasons often has one for each vendor, so it is not checked. */
void note_unmatched_in_lists(struct report *report)
{
	const struct known_names *names = &report->names;
	const struct kind kinds[] = {
		{ SELECT_HOST_GROUPS, "host-group", &names->groups, test_group },
		{ SELECT_HOSTS, "host", &names->hosts, test_host },
		{ SELECT_VM_NAMES, "vm", &names->vms, test_vm },
	};
	struct arena arena = { 0 };

	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		struct strings patterns = typed_list(&report->query.selection, kind->part, &arena),
			       unmatched = { 0 };

		for (size_t i = 0; i < patterns.count; i++)
			if (!matches_any(
				    &(struct search){ .pattern = { &patterns.items[i], 1 }, .arena = &arena },
				    kind))
				strings_add(&unmatched, text_shell_word(&arena, patterns.items[i]), &arena);
		if (unmatched.count && unmatched.count < patterns.count)
			report_note(report, "Of the list for --%s, nothing in this window matched %s.",
				    kind->option, text_join(&arena, &unmatched, ", "));
	}
	arena_release(&arena);
}
