/* joiners.c: keeps the places of a check's alerts in step with its findings, and labels those that join. */
#include "aggregator/alerts/engine/joiners.h"

#include <stdlib.h>

#include "aggregator/alerts/engine/step_data.h"

/* An alert with this many forgets those that have left, and then takes further ones as their whole group. */
#define MAX_PLACES 10000

/* A place that joins in this step. Those of one host are a chain, and so are those of whole groups. */
struct joiner {
	struct place *place;
	struct joiner *next;
	bool has_met_vm;
};

struct joiners {
	struct check *check;
	struct keymap hosts;
	VECTOR(struct joiner *) chains; /* by the number of the host; "" for groups */
	struct arena arena;
};

/* Each place leaves at `now_ns`, unless take_finding takes that back. `numbers` gets them in order. */
static void number_places(struct places *places, struct keymap *numbers, uint64_t now_ns, struct arena *arena)
{
	size_t count = places->count;

	places->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct place place = places->items[i];

		if ((count < MAX_PLACES || !place.until_ns) &&
		    keymap_add_text(numbers, place_key(&place, arena)) == places->count) {
			place.until_ns = place.until_ns ?: now_ns;
			places->items[places->count++] = place;
		}
	}
}

static void take_finding(struct alert *alert, struct keymap *numbers, const struct scope *scope,
			 uint64_t now_ns, struct arena *arena)
{
	struct place place = { scope->host_group, scope->host, scope->vm, scope->vm_id, now_ns }, *known;
	const char *key = place_key(&place, arena);
	uint32_t number;

	if (alert->places.count >= MAX_PLACES && keymap_find(numbers, key, strlen(key)) == KEYMAP_NONE) {
		place = (struct place){ scope->host_group, .since_ns = now_ns };
		key = place_key(&place, arena);
	}
	number = keymap_add_text(numbers, key);
	if (number == alert->places.count)
		places_add(&alert->places, &place, arena);
	known = &alert->places.items[number];
	if (known->until_ns && known->until_ns != now_ns)
		known->since_ns = now_ns;
	known->until_ns = 0;
	if (known->since_ns == now_ns && alert->start_ns < now_ns)
		alert->grown_ns = now_ns;
}

static void follow_findings(struct tracker *tracker, int index, uint64_t now_ns)
{
	struct alert *alert = &tracker->firing.items[index];
	struct keymap numbers = { 0 };

	number_places(&alert->places, &numbers, now_ns, &tracker->arena);
	for (const struct finding *finding = tracker->findings.items; finding < END_OF(&tracker->findings);
	     finding++)
		if (finding->alert == index && !finding_has_cleared(finding))
			take_finding(alert, &numbers, &finding->scope, now_ns, &tracker->arena);
	keymap_release(&numbers);
}

/* A whole host or group is the operator's, unless its rule is about some VMs: it then has what they share. */
static void meet_vm(struct check *check, struct joiner *joiner, const struct vm *vm)
{
	const struct selection *selection = &check->rule->selection;
	struct place *place = joiner->place;
	struct labels shared = { 0 };
	struct vm own = place_vm(place);

	if (place->vm ? !vm_same(&own, &(struct vm){ vm->name, vm->id })
		      : !selection_narrows(selection, SELECT_VMS) || !selection_has_vm(selection, vm))
		return;
	for (const struct label *label = own.labels.items; label < END_OF(&own.labels); label++)
		if (same_text(labels_get(&vm->labels, label->key), label->value))
			labels_set(&shared, label->key, label->value, &check->tracker.arena);
	place->vm_labels =
		place->vm || !joiner->has_met_vm ? labels_copy(&vm->labels, &check->tracker.arena) : shared;
	joiner->has_met_vm = true;
}

static void label_chain(struct joiners *joiners, const char *host, const struct summary *summary)
{
	uint32_t number = keymap_find(&joiners->hosts, host, strlen(host));

	for (struct joiner *joiner = number == KEYMAP_NONE ? NULL : joiners->chains.items[number]; joiner;
	     joiner = joiner->next) {
		if (*host)
			joiner->place->labels = labels_copy(&summary->labels, &joiners->check->tracker.arena);
		for (size_t i = 0;
		     same_text(joiner->place->host_group, summary->host_group) && i < summary->vm_count; i++)
			meet_vm(joiners->check, joiner, &summary->vms[i]);
	}
}

static int take_labels(void *joiners, const struct summary *summary, struct error *err)
{
	label_chain(joiners, summary->host, summary);
	label_chain(joiners, "", summary);
	return 0;
}

/* A silent host has no summary, so its labels are those that the store knows. */
static void add_joiner(struct joiners *joiners, struct place *place, const struct host *host)
{
	uint32_t number = keymap_add_text(&joiners->hosts, place->host ?: "");
	struct joiner **chain;

	if (number == joiners->chains.count)
		*VECTOR_PUSH(&joiners->chains) = NULL;
	chain = &joiners->chains.items[number];
	*chain = arena_copy(&joiners->arena, &(struct joiner){ place, *chain }, sizeof(**chain));
	if (host)
		place->labels = labels_copy(&host->labels, &joiners->check->tracker.arena);
}

int joiners_admit(struct check *check, const struct step *step, struct error *err)
{
	const struct report_needs needs = { .hosts = true,
					    .vms = true,
					    .quantum_ns = check->needs.quantum_ns };
	struct joiners joiners = { check };
	struct places joined = { 0 };
	struct selection selection;
	int ret = 0;

	for (size_t i = 0; i < check->tracker.firing.count; i++) {
		struct places *places = &check->tracker.firing.items[i].places;

		follow_findings(&check->tracker, i, step->end_ns);
		for (struct place *place = places->items; place < END_OF(places); place++) {
			if (place->since_ns != step->end_ns)
				continue;
			add_joiner(&joiners, place, step_host(step, place->host));
			*ARENA_PUSH(&joiners.arena, &joined) = *place;
		}
	}
	selection = places_selection(&joined, &check->rule->selection, &joiners.arena);
	selection.event = check->rule->selection.event;
	if (joined.count && check->store)
		ret = step_scan(check->store, step, &selection, &needs, take_labels, &joiners, err);
	keymap_release(&joiners.hosts);
	free(joiners.chains.items);
	arena_release(&joiners.arena);
	return ret;
}
