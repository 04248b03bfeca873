/* catalog.c: what makes two reasons, or two VMs, one entry of a summary. */
#include "common/model/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/vm_identity.h"

static void key_append(struct catalog *catalog, const void *data, size_t size_bytes)
{
	VECTOR_RESERVE(&catalog->key, catalog->key.count + size_bytes);
	memcpy(catalog->key.items + catalog->key.count, data, size_bytes);
	catalog->key.count += size_bytes;
}

/*
 * The name and the class are part of the key: they must select the same cells in a rollup as before. Returns
 * where the name starts in it.
 */
static size_t make_reason_key(struct catalog *catalog, const struct reason *reason)
{
	const uint64_t identity[] = { reason->code,
				      reason->event | reason->isa << 8 | reason->stated_class << 16 };

	catalog->key.count = 0;
	key_append(catalog, identity, sizeof(identity));
	key_append(catalog, reason->name, strlen(reason->name));
	return sizeof(identity);
}

bool catalog_has_reason(struct catalog *catalog, const struct reason *reason)
{
	make_reason_key(catalog, reason);
	return keymap_find(&catalog->reason_numbers, catalog->key.items, catalog->key.count) != KEYMAP_NONE;
}

uint32_t catalog_reason(struct catalog *catalog, const struct reason *reason, size_t guess)
{
	const struct reason *known = guess < catalog->reasons.count ? &catalog->reasons.items[guess] : NULL;
	uint32_t number;
	size_t name_at;

	if (known && known->code == reason->code && known->event == reason->event &&
	    known->isa == reason->isa && known->stated_class == reason->stated_class &&
	    !strcmp(known->name, reason->name))
		return guess;
	name_at = make_reason_key(catalog, reason);
	number = keymap_add(&catalog->reason_numbers, catalog->key.items, catalog->key.count);
	if (number == catalog->reasons.count) {
		struct reason *added = VECTOR_PUSH(&catalog->reasons);

		*added = *reason;
		added->name = (const char *)keymap_key(&catalog->reason_numbers, number) + name_at;
	}
	return number;
}

/* The labels are part of the key too, for the same reason. */
uint32_t catalog_vm(struct catalog *catalog, const struct vm *vm)
{
	size_t name_bytes = strlen(vm->name) + 1;
	uint32_t pid = vm_identity(vm).pid, number;

	catalog->key.count = 0;
	key_append(catalog, &pid, sizeof(pid));
	key_append(catalog, vm->name, name_bytes);
	key_append(catalog, vm->id, strlen(vm->id) + 1);
	for (size_t i = 0; i < vm->labels.count; i++) {
		const struct label *label = &vm->labels.items[i];

		key_append(catalog, label->key, strlen(label->key) + 1);
		key_append(catalog, label->value, strlen(label->value) + 1);
	}
	number = keymap_add(&catalog->vm_numbers, catalog->key.items, catalog->key.count);
	if (number == catalog->vms.count) {
		const char *name = (const char *)keymap_key(&catalog->vm_numbers, number) + sizeof(pid);

		*VECTOR_PUSH(&catalog->vms) =
			(struct vm){ .name = name,
				     .id = name + name_bytes,
				     .pid = vm->pid,
				     .labels = labels_copy(&vm->labels, &catalog->arena) };
	}
	return number;
}

uint32_t catalog_merge_vm(struct catalog *catalog, const struct vm *vm)
{
	uint32_t number = catalog_vm(catalog, vm);

	measures_merge(&catalog->vms.items[number].measures, &vm->measures, &catalog->arena);
	return number;
}

void catalog_copy_to(const struct catalog *catalog, struct summary *summary, struct arena *arena)
{
	const struct summary own = { .host = "",
				     .host_group = "",
				     .reasons = catalog->reasons.items,
				     .reason_count = catalog->reasons.count,
				     .vms = catalog->vms.items,
				     .vm_count = catalog->vms.count };
	const struct summary *copy = summary_copy(&own, arena);

	summary->reasons = copy->reasons;
	summary->reason_count = copy->reason_count;
	summary->vms = copy->vms;
	summary->vm_count = copy->vm_count;
}

void catalog_reset(struct catalog *catalog)
{
	keymap_reset(&catalog->reason_numbers);
	keymap_reset(&catalog->vm_numbers);
	arena_reset(&catalog->arena);
	catalog->reasons.count = catalog->vms.count = 0;
}

void catalog_release(struct catalog *catalog)
{
	keymap_release(&catalog->reason_numbers);
	keymap_release(&catalog->vm_numbers);
	free(catalog->reasons.items);
	free(catalog->vms.items);
	free(catalog->key.items);
	arena_release(&catalog->arena);
}
