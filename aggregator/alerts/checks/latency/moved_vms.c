/*
 * moved_vms.c: lets a VM that has moved, or been restarted, keep its baselines. Hosts come back from a new
 * kernel with other VMs, so without this the change that matters most would never be judged.
 *
 * It follows vm_identity.h, and goes one step further: a VM with no id gets the baselines of the only
 * namesake in its group, if that has just gone. Reports keep such VMs apart, but here they would go unjudged.
 */
#include "aggregator/alerts/checks/latency/moved_vms.h"

#include <stdlib.h>
#include <xxhash.h>

/* How many steps a VM with no id may be away, for one of its name elsewhere to be taken for it. */
#define NAMESAKE_STEPS 10

/* The VMs of one key that an arriving VM may have been. Two or more ran at once, or one would have moved. */
struct origin {
	struct watched_vm *vm; /* the one seen last */
	unsigned count;
};

struct origins {
	struct keymap keys;
	VECTOR(struct origin) list;
};

/* Equal for VMs of one name and id, within `reach`, on hosts that are as fast as each other. */
static uint64_t origin_key(const struct baselines *baselines, const struct watched_host *host,
			   const struct watched_vm *vm, enum vm_reach reach)
{
	const char *cpu = labels_get(&baselines->label_sets.items[host->labels], "cpu"),
		   *hardware = cpu ?: host->name;
	const uint64_t parts[] = { vm_hash(&(struct vm){ .name = vm->name, .id = vm->id }), !cpu,
				   XXH3_64bits(hardware, strlen(hardware)),
				   reach == VM_REACH_GROUP ? host->group : UINT64_MAX };

	return XXH3_64bits(parts, sizeof(parts));
}

static void add_origin(struct origins *origins, uint64_t key, struct watched_vm *vm)
{
	uint32_t number = keymap_add(&origins->keys, &key, sizeof(key));
	struct origin *origin;

	if (number == origins->list.count)
		*VECTOR_PUSH(&origins->list) = (struct origin){ vm };
	origin = &origins->list.items[number];
	origin->count++;
	if (vm->seen_ns > origin->vm->seen_ns)
		origin->vm = vm;
}

static bool is_arriving(const struct watched_vm *vm)
{
	return vm->tries && vm->seconds;
}

static void list_origins(const struct baselines *baselines, struct origins *origins)
{
	for (const struct watched_host *host = baselines->hosts.items; host < END_OF(&baselines->hosts);
	     host++) {
		for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
			if (vm->moved || is_arriving(vm))
				continue;
			if (vm_can_be_followed(&(struct vm){ .id = vm->id }))
				add_origin(origins, origin_key(baselines, host, vm, VM_REACH_FLEET), vm);
			if (!vm_id_is_unique(vm->id))
				add_origin(origins, origin_key(baselines, host, vm, VM_REACH_GROUP), vm);
		}
	}
}

/* The same VM elsewhere, or NULL. An id that others have too, or no id, is looked for in the group only. */
static struct watched_vm *find_origin(const struct baselines *baselines, const struct origins *origins,
				      const struct watched_host *host, const struct watched_vm *vm)
{
	for (enum vm_reach reach = VM_REACH_FLEET; reach <= VM_REACH_GROUP; reach++) {
		uint64_t key = origin_key(baselines, host, vm, reach);
		uint32_t number = keymap_find(&origins->keys, &key, sizeof(key));

		if (number < origins->list.count &&
		    (origins->list.items[number].count == 1 || vm_id_is_unique(vm->id)))
			return origins->list.items[number].vm;
	}
	return NULL;
}

/* True once `from` has stopped running, if its baselines are newer than those that `vm` has. */
static bool may_inherit(const struct baselines *baselines, const struct watched_vm *vm,
			const struct watched_vm *from, uint64_t now_ns)
{
	if (from->seconds || from->moved || from->seen_ns <= vm->known_ns)
		return false;
	return vm_can_be_followed(&(struct vm){ .id = vm->id }) ||
	       from->seen_ns + NAMESAKE_STEPS * baselines->rule->step_ns >= now_ns;
}

static void inherit(struct watched_vm *vm, struct watched_vm *from)
{
	for (size_t i = 0; i < from->series.count; i++) {
		const struct series *old = &from->series.items[i];
		struct series *series = old->slot_count ? vm_series(vm, old->reason, i) : NULL;

		if (!series)
			continue;
		series->mean_ns = old->mean_ns;
		series->load_ns = old->load_ns;
		series->slot_count = old->slot_count;
		memcpy(series->slot_means, old->slot_means, sizeof(old->slot_means));
		memcpy(series->slot_loads, old->slot_loads, sizeof(old->slot_loads));
	}
	from->moved = true;
	vm->tries = 0;
}

void moved_vms_follow(struct baselines *baselines, uint64_t end_ns)
{
	struct origins origins = { 0 };

	if (!baselines->has_arrivals)
		return;
	list_origins(baselines, &origins);
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		const struct watched_host *host = &baselines->hosts.items[i];

		for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
			struct watched_vm *from;

			if (!is_arriving(vm))
				continue;
			vm->tries--;
			from = find_origin(baselines, &origins, host, vm);
			if (from && may_inherit(baselines, vm, from, end_ns))
				inherit(vm, from);
		}
	}
	keymap_release(&origins.keys);
	free(origins.list.items);
}
