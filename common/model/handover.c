/* handover.c: keeps only such text of a summary as is known to be the tenant's own, or nobody's. */
#include "common/model/handover.h"

#include <string.h>

#include "common/model/subset.h"
#include "common/model/wait_sums.h"

static bool is_own_vm(const struct keymap *own_names, const char *name)
{
	return keymap_find(own_names, name, strlen(name)) != KEYMAP_NONE;
}

/* A process may be named after a VM or its pid, as vhost's threads are, and so may a cgroup. */
static const char *name_of_wait(const struct wait *wait, const struct keymap *own_names, struct arena *arena)
{
	switch (wait->kind) {
	case WAIT_VM:
		return is_own_vm(own_names, wait->name) ? wait->name : "";
	case WAIT_SLEEP:
		/* A cgroup may follow the place. */
		return arena_strndup(arena, wait->name, strcspn(wait->name, " "));
	case WAIT_DEVICE:
		return wait->name;
	default:
		return "";
	}
}

static void hide_in_waits(struct summary *summary, const struct keymap *own_names, struct arena *arena)
{
	struct wait_sums sums = { 0 };
	struct wait *waits;

	for (size_t i = 0; i < summary->wait_count; i++) {
		struct wait wait = summary->waits[i];

		wait.name = name_of_wait(&wait, own_names, arena);
		wait_sums_add(&sums, wait.vm, &wait);
	}
	summary->waits = waits = ARENA_NEW(arena, struct wait, summary->wait_count = sums.list.count);
	for (size_t i = 0; i < sums.list.count; i++) {
		waits[i] = sums.list.items[i];
		waits[i].name = arena_strdup(arena, waits[i].name);
	}
	wait_sums_release(&sums);
}

static void hide_holders(struct summary *summary, const struct keymap *own_names, struct arena *arena)
{
	struct slow_sample *samples = ARENA_NEW(arena, struct slow_sample, summary->slow_sample_count);

	for (size_t i = 0; i < summary->slow_sample_count; i++) {
		samples[i] = summary->slow_samples[i];
		if (*samples[i].holder && !is_own_vm(own_names, samples[i].holder))
			samples[i].holder = HANDOVER_WITHHELD;
	}
	summary->slow_samples = samples;
}

struct summary summary_for_handover(const struct summary *summary, const bool *keep_vms, struct arena *arena)
{
	struct summary own = summary_subset(summary, keep_vms, NULL, arena);
	struct label *labels = ARENA_NEW(arena, struct label, summary->labels.count);
	struct keymap own_names = { 0 };

	for (size_t i = 0; i < own.vm_count; i++)
		keymap_add_text(&own_names, own.vms[i].name);
	hide_in_waits(&own, &own_names, arena);
	hide_holders(&own, &own_names, arena);
	keymap_release(&own_names);
	own.labels = (struct labels){ labels };
	for (size_t i = 0; i < summary->labels.count; i++)
		if (strings_contain(&agent_label_keys, summary->labels.items[i].key))
			labels[own.labels.count++] = summary->labels.items[i];
	return own;
}
