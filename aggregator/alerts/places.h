/*
 * places.h: what an alert is about, exactly. Its scope may be a whole group, of which only a few hosts, or a
 * few VMs of each, are in trouble.
 */
#pragma once

#include "aggregator/store/store.h"

/* A VM; with no `vm`, a whole host; with no `host` either, a whole group. It borrows its text. */
struct place {
	const char *host_group, *host, *vm, *vm_id;
	uint64_t since_ns, until_ns; /* when it joined its alert, and when it left before the end; or 0 */
	/* As they were when it joined, since Alertmanager takes other labels for another alert. */
	struct labels labels, vm_labels;
};

/* Its fields, for storing and printing, as ALERT_FIELDS has an alert's. */
/* clang-format off */
#define PLACE_FIELDS(TEXT, TIME, LABELS)                                                   \
	TEXT(host_group, "Group") TEXT(host, "Host") TEXT(vm, "VM") TEXT(vm_id, "VM id")   \
	TIME("since", since_ns, "Since") TIME("until", until_ns, "Until")                    \
	LABELS(vm_labels, "VM labels") LABELS(labels, "Host labels")
/* clang-format on */

struct places {
	struct place *items;
	size_t count;
};

/* Its VM, as vm_identity.h takes it. It has no pid, since Alertmanager's labels must outlast a restart. */
static inline struct vm place_vm(const struct place *place)
{
	return (struct vm){ place->vm ?: "", place->vm_id ?: "", .labels = place->vm_labels };
}

/* Copies the place and its text. */
void places_add(struct places *list, const struct place *place, struct arena *arena);
/* Whether the place may have something that is selected. A host has any VM, and a group any host. */
bool place_is_selected(const struct place *place, const struct selection *selection);

/* Narrows the hosts and VMs of `scope` to the places, as far as lists of a bounded length can. */
struct selection places_selection(const struct places *list, const struct selection *scope,
				  struct arena *arena);
/* A store_scan that leaves out the hosts and VMs that are in none of the places. */
int places_scan(const struct places *list, struct store *store, const struct selection *selection,
		const struct report_needs *needs, uint64_t since_ns, uint64_t until_ns,
		summary_visitor *visit, void *context, struct error *err);
/* Equal for two that are the same place, whatever their times and labels. */
const char *place_key(const struct place *place, struct arena *arena);
