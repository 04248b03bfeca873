/* tracker.c: keeps the findings and the alerts of one check. */
#include "aggregator/alerts/findings/tracker.h"

#include <inttypes.h>
#include <stdlib.h>

/* A bad step whose value is under this share of the one before is a dip. */
#define DIP 0.8

void tracker_release(struct tracker *tracker)
{
	free(tracker->findings.items);
	free(tracker->cleared.items);
	arena_release(&tracker->arena);
	keymap_release(&tracker->index);
}

/* The separator is not UTF-8, so no name has it. */
static char *scope_key(const struct scope *scope)
{
	struct vm vm = scope_vm(scope);

	return xasprintf("%s\xff%s\xff%s\xff%d\xff%" PRIx64, scope->host_group ?: "", scope->host ?: "",
			 scope->ev_name ?: "", scope->trouble, vm_hash(&vm));
}

struct finding *tracker_find(struct tracker *tracker, const struct scope *scope)
{
	uint32_t number;
	char *key;

	if (!tracker->findings.count)
		return NULL;
	key = scope_key(scope);
	number = keymap_find(&tracker->index, key, strlen(key));
	free(key);
	return number == KEYMAP_NONE ? NULL : &tracker->findings.items[number];
}

static struct finding finding_copy(const struct finding *finding, struct arena *arena)
{
	struct finding copy = *finding;
	const char **texts[] = { &copy.scope.host_group, &copy.scope.host,    &copy.scope.vm,
				 &copy.scope.vm_id,	 &copy.scope.ev_name, &copy.change };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(arena, *texts[i]);
	return copy;
}

static struct finding *find_or_add(struct tracker *tracker, const struct finding *finding)
{
	char *key = scope_key(&finding->scope);
	uint32_t number = keymap_add(&tracker->index, key, strlen(key));

	free(key);
	if (number == tracker->findings.count)
		*VECTOR_PUSH(&tracker->findings) = finding_copy(finding, &tracker->arena);
	return &tracker->findings.items[number];
}

struct finding *tracker_raise(struct tracker *tracker, const struct scope *scope, uint64_t onset_ns)
{
	return find_or_add(tracker, &(struct finding){ *scope, .onset_ns = onset_ns, .alert = NO_ALERT });
}

/*
 * The step in which trouble ends is only partly bad, and its figures would understate the ended alert. So
 * one dip is passed over; a second in a row is kept.
 */
void finding_note(struct finding *finding, const struct figures *figures)
{
	finding->dipped =
		finding->fired_ns && !finding->dipped && figures->value < DIP * finding->figures.value;
	if (!finding->dipped)
		finding->figures = *figures;
}

void tracker_compact(struct tracker *tracker)
{
	struct findings old = tracker->findings;
	struct alerts firing = tracker->firing, ended = tracker->ended;
	struct arena old_arena = tracker->arena, *arena = &tracker->arena;
	int *moved_to = ARENA_NEW(&old_arena, int, firing.count);

	*arena = (struct arena){ 0 };
	tracker->findings = (struct findings){ 0 };
	tracker->firing = tracker->ended = (struct alerts){ 0 };
	keymap_reset(&tracker->index);
	for (size_t i = 0; i < firing.count + ended.count; i++) {
		bool was_firing = i < firing.count;
		struct alert copy =
			alert_copy(was_firing ? &firing.items[i] : &ended.items[i - firing.count], arena);

		if (was_firing)
			moved_to[i] = copy.end_ns ? NO_ALERT : (int)tracker->firing.count;
		alerts_add(copy.end_ns ? &tracker->ended : &tracker->firing, &copy, arena);
	}
	for (struct finding *finding = old.items; finding < END_OF(&old); finding++) {
		if (finding->alert != NO_ALERT)
			finding->alert = moved_to[finding->alert];
		find_or_add(tracker, finding);
	}
	for (size_t i = 0; i < tracker->cleared.count; i++)
		tracker->cleared.items[i] = finding_copy(&tracker->cleared.items[i], arena);
	free(old.items);
	arena_release(&old_arena);
}

void tracker_end(struct tracker *tracker, const char *id, bool accepted)
{
	struct alert *alert = alerts_find(&tracker->firing, id);

	if (!alert)
		return;
	for (size_t i = 0; i < tracker->findings.count; i++) {
		struct finding *finding = &tracker->findings.items[i];

		if (accepted && finding->alert == alert - tracker->firing.items) {
			finding->accepted = true;
			finding->calm_steps = 0;
			finding->clear_steps = tracker->clear_steps;
		}
	}
	alert->end_ns = alert->start_ns;
	tracker_compact(tracker);
}

bool finding_has_cleared(const struct finding *finding)
{
	return finding->fired_ns && finding->calm_steps >= finding->clear_steps;
}
