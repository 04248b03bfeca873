/* findings.c: merges the like blames of all VMs into findings, and words them. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/explain/blame.h"
#include "common/explain/explanation.h"
#include "common/model/vm_labels.h"

/* The blames of one cause and culprit. */
struct blame_group {
	struct cause_time worst;
	const struct explained_stay *worst_stay;
	double time_ns, exits, whole_ns, present_ns;
	uint64_t vms, hosts;
};

struct merger {
	struct explanation *explanation;
	struct keymap keys, members;
	VECTOR(struct blame_group) groups;
	/* For each VM, by its first stay: the sums over all its stays. */
	struct vm_profile *wholes;
};

/* Whether this is the first time that a group meets a VM, or a host. */
static bool is_new_member(struct merger *merger, uint32_t group, bool is_host, uint32_t number)
{
	const uint32_t key[] = { group, is_host, number };
	size_t count = keymap_count(&merger->members);

	return keymap_add(&merger->members, key, sizeof(key)) == count;
}

/* Stores give summaries in any order, so ties go by name. */
static int compare_stays(const struct explained_stay *a, const struct explained_stay *b)
{
	return strcmp(a->host, b->host) ?: strcmp(a->vm.name, b->vm.name) ?: strcmp(a->vm.id, b->vm.id);
}

static void merge_blame(struct merger *merger, const struct explained_stay *stay,
			const struct cause_time *blame)
{
	const struct cause *cause = blame->cause;
	const char *culprit = cause->has_own_culprits ? NULL : blame->culprit;
	char *key = xasprintf("%s/%s/%s", cause->name, cause->what, culprit ?: "");
	uint32_t number = keymap_add_text(&merger->keys, key);
	struct blame_group *group;

	free(key);
	if (number == merger->groups.count)
		*VECTOR_PUSH(&merger->groups) = (struct blame_group){ 0 };
	group = &merger->groups.items[number];
	group->time_ns += blame->time_ns;
	group->exits += blame->exits;
	group->hosts += is_new_member(merger, number, true, stay->host_number);
	if (is_new_member(merger, number, false, stay->first)) {
		group->vms++;
		group->whole_ns += blame_whole_ns(&merger->wholes[stay->first], cause);
		group->present_ns += profile_measure(&merger->wholes[stay->first], MEASURE_PRESENT_NS);
	}
	if (!group->worst_stay ||
	    (COMPARE(blame->time_ns, group->worst.time_ns) ?: compare_stays(group->worst_stay, stay)) > 0) {
		group->worst = *blame;
		group->worst_stay = stay;
	}
}

static const char *word_what(const struct blame_group *group, struct arena *arena)
{
	const struct cause *cause = group->worst.cause;
	const char *worst_name = group->worst.culprit ?: group->worst.detail;
	const char *name = cause->has_own_culprits && group->vms > 1 ? NULL : worst_name;
	const char *what =
		name ? arena_printf(arena, "%s%s%s", cause->what, cause->with_culprit, name) : cause->what;

	if (!group->exits || !group->present_ns)
		return what;
	return arena_printf(arena, "%s, %.0f times a second%s", what, group->exits / group->present_ns * 1e9,
			    group->vms > 1 ? " each" : "");
}

static const char *word_evidence(const struct blame_group *group, const char *what, struct arena *arena)
{
	const char *text =
		arena_printf(arena, "For %s of %s of %s time it was %s", duration_scaled(group->time_ns).text,
			     duration_scaled(group->whole_ns).text,
			     group->worst.cause->source == SOURCE_STOP ? "vCPU" : "working", what);

	return group->exits ? arena_printf(arena, "%s, at %s an exit.", text,
					   duration_scaled(group->time_ns / group->exits).text)
			    : arena_printf(arena, "%s.", text);
}

static const char *word_command(const struct explain_source *source, const struct blame_group *group,
				struct arena *arena)
{
	const struct explained_stay *stay = group->worst_stay;
	/* A pid would not outlast a restart, nor a second measurement. */
	const struct vm vm = { stay->vm.name, stay->vm.id };
	struct selection its = { .vms = strings_of(selection_vm_literal(&vm, arena), arena),
				 .vm_labels = source->selection->vm_labels };

	if (!source->is_local)
		its.hosts = strings_of(selection_literal(stay->host, arena), arena);
	return arena_printf(arena, "%s %s %s%s", source->command, selection_text(&its, arena),
			    group->worst.cause->more, source->command_end);
}

static struct explain_finding word_finding(struct explanation *self, const struct blame_group *group)
{
	const struct explained_stay *stay = group->worst_stay;
	const char *what = word_what(group, &self->arena);

	return (struct explain_finding){
		.cause = group->worst.cause->name,
		.culprit = group->worst.culprit,
		.host = stay->host,
		.vm = stay->vm.name,
		.vm_id = stay->vm.id,
		.vm_labels = stay->vm.labels,
		.vms = group->vms,
		.hosts = group->hosts,
		.time_ns = group->time_ns,
		.percent = 100 * group->time_ns / MAX(group->whole_ns, 1),
		.what = what,
		.evidence = word_evidence(group, what, &self->arena),
		.remedy = cause_remedy(group->worst.cause, group->worst.culprit),
		.command = word_command(&self->source, group, &self->arena),
	};
}

static const char *replace_once(const char *text, const char *old, const char *name, struct arena *arena)
{
	const char *at = strstr(text, old);

	return at ? arena_printf(arena, "%.*s%s%s", (int)(at - text), text, name, at + strlen(old)) : text;
}

bool explain_finding_blames_vm(const struct explain_finding *finding)
{
	return finding->culprit && !strcmp(finding->cause, "neighbour_vm");
}

void explanation_name_neighbour(struct explanation *self, const char *host, const struct vm *vm)
{
	for (struct explain_finding *finding = self->findings.items; finding < END_OF(&self->findings);
	     finding++) {
		const char *old = finding->what;
		size_t kept = strlen(old) - MIN(strlen(old), strlen(vm->name));

		if (!explain_finding_blames_vm(finding) || strcmp(finding->culprit, vm->name) ||
		    strcmp(finding->host, host) || strcmp(old + kept, vm->name))
			continue;
		finding->what =
			arena_printf(&self->arena, "%.*s%s", (int)kept, old, vm_full_name(vm, &self->arena));
		finding->evidence = replace_once(finding->evidence, old, finding->what, &self->arena);
	}
}

static int most_time_first(const void *left, const void *right)
{
	const struct explain_finding *a = left, *b = right;

	return COMPARE(b->time_ns, a->time_ns) ?: strcmp(a->what, b->what);
}

/*
 * Marks, by their first stay, the VMs that moved and whose causes account for most of what they lost. The
 * ordinary exits of their other stays are then not what made them worse.
 */
static bool *find_explained_vms(struct explanation *self)
{
	double *balances_ns = ARENA_NEW(&self->arena, double, self->stays.count);
	bool *is_explained = ARENA_NEW(&self->arena, bool, self->stays.count);

	for (uint32_t i = 0; i < self->stays.count; i++)
		is_explained[self->stays.items[i].first] |= self->stays.items[i].first != i;
	for (const struct explained_stay *stay = self->stays.items; stay < END_OF(&self->stays); stay++) {
		struct cause_times blames;

		if (!is_explained[stay->first])
			continue;
		blames = blames_of(&stay->profile, false, &self->arena);
		balances_ns[stay->first] -= profile_lost_ns(&stay->profile);
		for (const struct cause_time *blame = blames.items; blame < END_OF(&blames); blame++)
			balances_ns[stay->first] +=
				blame->cause == &cause_unexplained ? 0 : 2 * blame->time_ns;
	}
	for (size_t i = 0; i < self->stays.count; i++)
		is_explained[i] &= balances_ns[i] > 0;
	return is_explained;
}

void explanation_find(struct explanation *self)
{
	struct merger merger = { self, .wholes = xcalloc(self->stays.count + 1, sizeof(struct vm_profile)) };
	bool is_worse = self->source.is_worse || (self->story && self->story->until_ns);
	const bool *is_explained = is_worse ? find_explained_vms(self) : NULL;

	for (const struct explained_stay *stay = self->stays.items; stay < END_OF(&self->stays); stay++) {
		/* The VM times have the lowest ids, so their values can be used where they are. */
		const struct measures times = { stay->profile.measures.measured & MEASURES_OF_VM_TIMES,
						stay->profile.measures.values };

		working_time_merge(&merger.wholes[stay->first].time, &stay->profile.time);
		measures_merge(&merger.wholes[stay->first].measures, &times, &self->arena);
	}
	for (const struct explained_stay *stay = self->stays.items; stay < END_OF(&self->stays); stay++) {
		struct cause_times blames =
			blames_of(&stay->profile, is_worse && !is_explained[stay->first], &self->arena);

		for (const struct cause_time *blame = blames.items; blame < END_OF(&blames); blame++)
			merge_blame(&merger, stay, blame);
	}
	for (const struct blame_group *group = merger.groups.items; group < END_OF(&merger.groups); group++)
		*VECTOR_PUSH(&self->findings) = word_finding(self, group);
	if (self->findings.count)
		qsort(self->findings.items, self->findings.count, sizeof(*self->findings.items),
		      most_time_first);
	keymap_release(&merger.keys);
	keymap_release(&merger.members);
	free(merger.groups.items);
	free(merger.wholes);
}
