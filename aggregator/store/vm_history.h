/* vm_history.h: where each VM of a window ran, when, and under which labels. */
#pragma once

#include "aggregator/store/store.h"

/* From when a VM was first seen on a host, with some labels, to when it was last seen so. */
struct vm_period {
	const char *host, *host_group;
	struct labels labels;
	uint64_t since_ns, until_ns;
};

/* One VM, as vm_identity.h follows it. Both lists are in order of time. During a migration, two overlap. */
struct vm_life {
	struct vm vm; /* with its latest labels, and no measures */
	const struct vm_period *periods;
	const struct vm_period *stays; /* the same, whatever the labels; each has its latest */
	size_t period_count, stay_count;
};

struct vm_history {
	struct vm_life *vms; /* by name, id and first host */
	size_t count;
	/* If some times are estimates from a rollup of an hour or a day: how far off they can be; else 0. */
	uint64_t error_ns;
	bool is_cut_short;    /* finer data may exist, but there were too many such times to look them up */
	struct range expired; /* a part of the window that has no data by VM any more; its end is 0 if none */
};

enum vm_history_flags {
	/* Looks into the rollups within which VMs came, went or changed, to find the very quantum. */
	VM_HISTORY_EXACT_TIMES = 1,
	/* A VM that was on a selected host comes with its stays on all others too. */
	VM_HISTORY_ALL_STAYS = 2,
	/* Exact times, and only the VMs whose labels changed. */
	VM_HISTORY_EXACT_CHANGES = 4 | VM_HISTORY_EXACT_TIMES,
	/* Reads the finest data that is left, as an export does. It is slow, and goes with no other flag. */
	VM_HISTORY_FINEST_DATA = 8,
};

/* The selection's own window is not read. All of the result is in `arena`. */
int store_vm_history(struct store *store, const struct selection *selection, uint64_t since_ns,
		     uint64_t until_ns, unsigned flags, struct arena *arena, struct vm_history *out,
		     struct error *err);

/* The same with no flags, for the whole days around a range, which are the cheapest to read. */
int store_vm_history_of_days(struct store *store, const struct selection *selection, struct range range,
			     struct arena *arena, struct vm_history *out, struct error *err);

/* Selects just the hosts of these names, if there are any and they are few enough to list. */
void vm_history_narrow_to_hosts(struct selection *selection, const struct strings *hosts,
				struct arena *arena);
/* The same for the hosts of its VMs. */
void vm_history_narrow(const struct vm_history *history, struct selection *selection, struct arena *arena);

struct vm_change {
	uint64_t time_ns;
	const struct vm_period *period; /* the one that began with it */
	const char *key, *from, *to;	/* either value is NULL where the VM lacked the label */
};

/* The changes of a VM's labels, by time and key. */
const struct vm_change *vm_life_changes(const struct vm_life *life, size_t *count, struct arena *arena);
/* Sentences on what the history lacks. */
struct strings vm_history_notes(const struct vm_history *history, struct arena *arena);
