/* explain_vms.h: what an explanation learns from the history of VMs: whom a name means, and where it went. */
#pragma once

#include "aggregator/store/vm_history.h"
#include "common/explain/explain.h"

/* It starts zeroed, and stays so unless the selection has one plain name. */
struct named_vms {
	bool is_one_name;
	bool is_name_of_other_time; /* no VM had the name within the window */
	struct vm_history history;  /* of the window */
};

/*
 * A customer knows a VM by the name that they gave it, which it need not have had for all of the window, or
 * at all. So such a name is replaced in `selection` by the identities of the VMs that had it.
 */
int named_vms_find(struct named_vms *named, struct store *store, struct selection *selection, uint64_t now_ns,
		   struct arena *arena, struct error *err);
/* If it is a single VM, gives the explanation its moves, and notes any new name or owner. */
void named_vms_tell(const struct named_vms *named, struct explanation *explanation, struct arena *arena);

/* Looks up the given names and owners of the neighbours that the first findings of a finished one blame. */
int name_blamed_neighbours(struct store *store, struct explanation *explanation, struct range range,
			   struct arena *arena, struct error *err);
