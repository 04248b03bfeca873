/* selection.c: the options that select cells, and the tests that they make. */
#include "common/report/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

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

static int option_label(void *field, const char *text, struct arena *arena, struct error *err)
{
	if (*text == '=' || !strchr(text, '='))
		return error_set(err, -EUSAGE, "'%s' is not KEY=VALUE, such as kernel=6.1.*", text);
	return option_each(field, text, arena, err);
}

static int option_vcpus(void *field, const char *text, struct arena *arena, struct error *err)
{
	const struct strings *list = field;
	int ret = option_list(field, text, arena, err);
	u128 number;

	for (size_t i = 0; i < list->count; i++)
		if (!text_to_u128(list->items[i], strlen(list->items[i]), &number) || number > INT32_MAX)
			return error_set(err, -EUSAGE, "'%s' is not the number of a vCPU, such as 0",
					 list->items[i]);
	return ret;
}

#define FIELD(name) offsetof(struct selection, name)
static const struct option_def defs[] = {
	{ "event", "KIND", option_event, FIELD(event), "the kind of event", "vmexit",
	  .choices = selection_list_events },
	{ "host-group", "GLOB", option_each, FIELD(host_groups), "only this group of hosts; repeatable" },
	{ "host", "GLOB", option_each, FIELD(hosts), "only this host; repeatable" },
	{ "label", "KEY=GLOB", option_label, FIELD(labels), "only hosts with this label; repeatable" },
	{ "vm", "GLOB", option_each, FIELD(vms), "only the VM of this name or id; repeatable" },
	{ "vcpu", "N", option_vcpus, FIELD(vcpus), "only this vCPU; repeatable" },
	{ "ev-name", "GLOB", option_each, FIELD(ev_names),
	  "only this reason, even if it is an idle one; repeatable" },
	{ "no-idle", NULL, option_flag, FIELD(no_idle), "leave out halts and other idle exits" },
	{ "since", "TIME", option_instant, FIELD(since),
	  "from 15m (that long ago, or before a recording's end), 14:05, 'yesterday 14:05', an RFC 3339 "
	  "time, or @SECONDS (on a recording's clock too); the aggregator's default is 15 minutes before "
	  "--until" },
	{ "until", "TIME", option_instant, FIELD(until), "up to this time; the aggregator's default is now" },
	{ 0 },
};
const struct option_group selection_options = { "Selection", defs, sizeof(struct selection) };

int selection_window(const struct selection *selection, uint64_t now_ns, uint64_t *since_ns,
		     uint64_t *until_ns, struct error *err)
{
	*until_ns = instant_resolve(selection->until, now_ns, now_ns);
	*since_ns = instant_resolve(selection->since, now_ns,
				    *until_ns - MIN(*until_ns, SELECTION_DEFAULT_WINDOW_NS));
	if (*since_ns < *until_ns)
		return 0;
	return error_set(err, -EUSAGE, "--since (%s) must be before --until (%s)", time_local(*since_ns).text,
			 time_local(*until_ns).text);
}

/* A name that has brackets or stars of its own can be given as it is. */
static bool matches(const char *glob, const char *name, int flags)
{
	return !strcmp(glob, name) || (strpbrk(glob, "*?[\\") || flags ? !fnmatch(glob, name, flags) : false);
}

static bool any_matches(const struct strings *globs, const char *name, int flags)
{
	for (size_t i = 0; i < globs->count; i++)
		if (matches(globs->items[i], name, flags))
			return true;
	return !globs->count;
}

/* Whether any of the globs for the key that `pair` starts with matches. A missing label is an empty one. */
static bool has_label(const struct strings *pairs, const char *pair, const struct labels *labels)
{
	size_t length = strcspn(pair, "=");
	const char *value = "";

	for (size_t i = 0; i < labels->count; i++)
		if (!strncmp(labels->items[i].key, pair, length) && !labels->items[i].key[length])
			value = labels->items[i].value;
	for (size_t i = 0; i < pairs->count; i++)
		if (!strncmp(pairs->items[i], pair, length + 1) &&
		    matches(pairs->items[i] + length + 1, value, 0))
			return true;
	return false;
}

bool selection_has_host(const struct selection *selection, const char *host_group, const char *host,
			const struct labels *labels)
{
	if (!any_matches(&selection->host_groups, host_group, 0) ||
	    (*host && !any_matches(&selection->hosts, host, 0)))
		return false;
	for (size_t i = 0; i < selection->labels.count; i++)
		if (!has_label(&selection->labels, selection->labels.items[i], labels))
			return false;
	return true;
}

bool selection_has_vm(const struct selection *selection, const struct vm *vm)
{
	return any_matches(&selection->vms, vm->name, 0) ||
	       (*vm->id && any_matches(&selection->vms, vm->id, 0));
}

bool selection_has_vcpu(const struct selection *selection, int32_t vcpu)
{
	for (size_t i = 0; i < selection->vcpus.count; i++)
		if (strtol(selection->vcpus.items[i], NULL, 10) == vcpu)
			return true;
	return !selection->vcpus.count;
}

bool selection_has_reason(const struct selection *selection, const struct reason *reason)
{
	/* In any case: Intel's HLT is AMD's hlt. */
	return reason->event == selection->event &&
	       !(selection->no_idle && reason_class(reason) == CLASS_IDLE) &&
	       any_matches(&selection->ev_names, reason->name, FNM_CASEFOLD);
}

const char *selection_literal(const char *name, struct arena *arena)
{
	char *glob = arena_alloc(arena, 2 * strlen(name) + 1), *end = glob;

	for (; *name; name++) {
		if (strchr("*?[\\", *name))
			*end++ = '\\';
		*end++ = *name;
	}
	*end = '\0';
	return glob;
}

const char *selection_text(const struct selection *selection, struct arena *arena)
{
	struct strings words = { 0 };

	for (const struct option_def *def = defs; def->name; def++) {
		const struct strings *list = (const void *)((const char *)selection + def->offset);

		if (def->parse != option_each && def->parse != option_label && def->parse != option_vcpus)
			continue;
		for (size_t i = 0; i < list->count; i++)
			strings_add(&words,
				    arena_printf(arena, "--%s %s", def->name,
						 text_shell_word(arena, list->items[i])),
				    arena);
	}
	return text_join(arena, &words, " ");
}

static struct strings override_labels(const struct strings *first, const struct strings *second,
				      struct arena *arena)
{
	struct strings labels = { 0 };

	for (size_t i = 0; i < first->count; i++) {
		bool replaced = false;

		for (size_t j = 0; j < second->count; j++)
			replaced |= !strncmp(first->items[i], second->items[j],
					     strcspn(first->items[i], "=") + 1);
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
	return (struct selection){
		.event = second->event ?: first->event,
		.host_groups = second->host_groups.count ? second->host_groups : first->host_groups,
		.hosts = second->hosts.count ? second->hosts : first->hosts,
		.labels = override_labels(&first->labels, &second->labels, arena),
		.vms = second->vms.count ? second->vms : first->vms,
		.vcpus = second->vcpus.count ? second->vcpus : first->vcpus,
		.ev_names = second->ev_names.count ? second->ev_names : first->ev_names,
		.no_idle = first->no_idle || second->no_idle,
		.since = second->since.kind ? second->since : first->since,
		.until = second->until.kind ? second->until : first->until,
	};
}

static bool same_words(const struct strings *a, const struct strings *b)
{
	for (size_t i = 0; i < a->count; i++)
		if (!strings_contain(b, a->items[i]))
			return false;
	return a->count == b->count;
}

bool selection_same_machines(const struct selection *a, const struct selection *b)
{
	return same_words(&a->host_groups, &b->host_groups) && same_words(&a->hosts, &b->hosts) &&
	       same_words(&a->labels, &b->labels) && same_words(&a->vms, &b->vms) &&
	       same_words(&a->vcpus, &b->vcpus);
}

bool selection_same_reasons(const struct selection *a, const struct selection *b)
{
	return same_words(&a->ev_names, &b->ev_names);
}
