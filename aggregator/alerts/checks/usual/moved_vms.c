/*
 * moved_vms.c: finds the VMs that have arrived among those that have left, as vm_identity.h allows. Hosts
 * come back from a new kernel with other VMs, so this is how the change that matters most is judged.
 */
#include "aggregator/alerts/checks/usual/moved_vms.h"

#include <stdlib.h>

/* The VMs of one key that an arriving VM may have been. Two or more ran at once, or one would have moved. */
struct departure {
	const struct watched_host *host;
	struct watched_vm *vm; /* the one seen last */
	unsigned count;
};

struct departures {
	struct keymap keys;
	VECTOR(struct departure) list;
};

/* Equal for VMs of one name and id, within `reach`, on hosts that are as fast as each other. */
static uint64_t origin_key(const struct watched_host *host, const struct watched_vm *vm, enum vm_reach reach)
{
	const uint64_t parts[] = { vm->name_key,
				   vm_can_be_followed(&(struct vm){ .id = vm->id }) ? host->hardware
										    : (uintptr_t)host,
				   reach == VM_REACH_GROUP ? host->group : UINT64_MAX };

	return XXH3_64bits(parts, sizeof(parts));
}

static void add_origin(struct departures *origins, const struct watched_host *host, struct watched_vm *vm)
{
	for (enum vm_reach reach = VM_REACH_FLEET; reach <= VM_REACH_GROUP; reach++) {
		uint64_t key = origin_key(host, vm, reach);
		uint32_t number = keymap_add(&origins->keys, &key, sizeof(key));
		struct departure *origin;

		if (number == origins->list.count)
			*VECTOR_PUSH(&origins->list) = (struct departure){ host, vm };
		origin = &origins->list.items[number];
		*origin = vm->seen_ns > origin->vm->seen_ns ? (struct departure){ host, vm, origin->count }
							    : *origin;
		origin->count++;
		if (vm_id_is_unique(vm->id))
			return;
	}
}

/* The same VM elsewhere, or NULL. An id that others have too is looked for in the group only. */
static const struct departure *find_origin(const struct departures *origins, const struct watched_host *host,
					   const struct watched_vm *vm)
{
	for (enum vm_reach reach = VM_REACH_FLEET; reach <= VM_REACH_GROUP; reach++) {
		uint64_t key = origin_key(host, vm, reach);
		uint32_t number = keymap_find(&origins->keys, &key, sizeof(key));

		if (number < origins->list.count &&
		    (origins->list.items[number].count == 1 || vm_id_is_unique(vm->id)))
			return &origins->list.items[number];
	}
	return NULL;
}

static void inherit(struct watched_host *host, struct watched_vm *vm, const struct departure *from)
{
	FOR_EACH_SERIES(old, from->vm) {
		const struct host_reason *reason = &from->host->reasons.items[old->reason];
		struct series *series = vm_series(host, vm, reason->key, reason->name, 0);

		if (!series)
			continue;
		series->trend = old->trend;
		series->mean_ns = old->mean_ns;
		series->load_ns = old->load_ns;
		series->slot_count = old->slot_count;
		memcpy(series->slot_means, old->slot_means, sizeof(old->slot_means));
		memcpy(series->slot_loads, old->slot_loads, sizeof(old->slot_loads));
	}
	for (size_t i = 0; i < COSTS && vm->overhead_basis == from->vm->overhead_basis; i++)
		vm->costs[i].trend = from->vm->costs[i].trend;
	for (size_t i = 0; i < HABITS; i++) {
		free(vm->habits[i]);
		vm->habits[i] = from->vm->habits[i];
		from->vm->habits[i] = NULL;
	}
	from->vm->moved = true;
	vm->tries = vm->drift_hours = 0;
}

/* A job that runs on all VMs of a host each night will run on a new one too. */
static void share_habits(const struct watched_host *host)
{
	for (size_t i = 0; i < HABITS; i++) {
		struct habit *of_host = NULL;

		FOR_EACH_RUNNING_VM(vm, host)
			habit_merge(&of_host, vm->habits[i]);
		FOR_EACH_RUNNING_VM(vm, host)
			if (vm->tries && !vm->known_ns)
				habit_merge(&vm->habits[i], of_host);
		free(of_host);
	}
}

/* Only namesakes of the VMs that have arrived are looked at closely, since those are few. */
static struct departures find_departures(const struct baselines *self)
{
	struct departures origins = { 0 };
	struct keymap arrivals = { 0 };

	FOR_EACH_HOST(host, self)
		FOR_EACH_RUNNING_VM(vm, host)
			if (vm->tries)
				keymap_add(&arrivals, &vm->name_key, sizeof(vm->name_key));
	FOR_EACH_HOST(host, self)
		FOR_EACH_VM(vm, host)
			if (!vm->moved && !(vm->tries && vm->seconds) &&
			    keymap_find(&arrivals, &vm->name_key, sizeof(vm->name_key)) != KEYMAP_NONE)
				add_origin(&origins, host, vm);
	keymap_release(&arrivals);
	return origins;
}

void moved_vms_follow(struct baselines *self)
{
	struct departures origins = find_departures(self);

	FOR_EACH_HOST(host, self) {
		bool has_new_vms = false;

		FOR_EACH_RUNNING_VM(vm, host) {
			const struct departure *from;

			if (!vm->tries)
				continue;
			vm->tries--;
			from = find_origin(&origins, host, vm);
			/* It must have stopped running there, and know more than is known here. */
			if (from && !from->vm->seconds && !from->vm->moved &&
			    from->vm->seen_ns > vm->known_ns)
				inherit(host, vm, from);
			has_new_vms |= vm->tries;
		}
		if (has_new_vms)
			share_habits(host);
	}
	keymap_release(&origins.keys);
	free(origins.list.items);
}
