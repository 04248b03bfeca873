/*
 * moved_vms.c: lets a VM that has moved, or been restarted, keep its baselines. Hosts come back from a new
 * kernel with other VMs, so without this the change that matters most would never be judged.
 */
#include "aggregator/alerts/checks/latency/moved_vms.h"

#include <stdlib.h>
#include <xxhash.h>

/* How many steps a VM with no id may be away, for one of its name elsewhere to be taken for it. */
#define NAMESAKE_STEPS 10

struct origin {
	struct watched_vm *vm; /* the one seen last */
	const struct watched_host *host;
	unsigned count;
};

struct origins {
	struct keymap keys;
	VECTOR(struct origin) list;
};

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* Equal for two VMs that may be one, on hosts as fast as each other. A name holds only within a group. */
static uint64_t origin_key(const struct baselines *baselines, const struct watched_host *host,
			   const struct watched_vm *vm)
{
	const char *cpu = labels_get(&baselines->label_sets.items[host->labels], "cpu");
	uint64_t hardware = cpu ? hash_text(cpu, 0) : hash_text(host->name, 1);

	return hash_text(vm->name, *vm->id ? hash_text(vm->id, hardware) : hardware + host->group);
}

static void list_origins(const struct baselines *baselines, struct origins *origins)
{
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		const struct watched_host *host = &baselines->hosts.items[i];

		for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
			struct origin *origin;
			uint32_t number;
			uint64_t key;

			if (vm->moved || (vm->tries && vm->seconds))
				continue;
			key = origin_key(baselines, host, vm);
			number = keymap_add(&origins->keys, &key, sizeof(key));
			if (number == origins->list.count)
				*VECTOR_PUSH(&origins->list) = (struct origin){ vm, host };
			origin = &origins->list.items[number];
			origin->count++;
			if (vm->seen_ns > origin->vm->seen_ns)
				*origin = (struct origin){ vm, host, origin->count };
		}
	}
}

/* Proxmox's ids repeat from cluster to cluster, so even an id proves nothing while both VMs run. */
static bool is_same_vm(const struct baselines *baselines, const struct origin *origin,
		       const struct watched_vm *vm, uint64_t now_ns)
{
	if (origin->vm->seconds || origin->vm->moved || origin->vm->seen_ns <= vm->known_ns)
		return false;
	return *vm->id || (origin->count == 1 &&
			   origin->vm->seen_ns + NAMESAKE_STEPS * baselines->rule->step_ns >= now_ns);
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
			uint32_t number;
			uint64_t key;

			if (!vm->tries || !vm->seconds)
				continue;
			vm->tries--;
			key = origin_key(baselines, host, vm);
			number = keymap_find(&origins.keys, &key, sizeof(key));
			if (number < origins.list.count &&
			    is_same_vm(baselines, &origins.list.items[number], vm, end_ns))
				inherit(vm, origins.list.items[number].vm);
		}
	}
	keymap_release(&origins.keys);
	free(origins.list.items);
}
