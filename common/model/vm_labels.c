/* vm_labels.c: reads a VM's given name and its owner from its labels. */
#include "common/model/vm_labels.h"

#include <string.h>

static const char *owner_keys[] = { "tenant", "project", "project_id", "namespace", "pool" };

const char *vm_given_name(const struct vm *vm)
{
	const char *name = labels_get(&vm->labels, VM_LABEL_NAME);

	return name && *name ? name : NULL;
}

const char *vm_display_name(const struct vm *vm, struct arena *arena)
{
	const char *given = vm_given_name(vm);

	return given && strcmp(given, vm->name) ? arena_printf(arena, "%s (%s)", given, vm->name) : vm->name;
}

static const struct label *find_label(const struct vm *vm, const char *key)
{
	for (size_t i = 0; i < vm->labels.count; i++)
		if (!strcmp(vm->labels.items[i].key, key) && *vm->labels.items[i].value)
			return &vm->labels.items[i];
	return NULL;
}

const struct label *vm_owner(const struct vm *vm)
{
	const struct label *owner = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(owner_keys) && !owner; i++)
		owner = find_label(vm, owner_keys[i]);
	return owner;
}

const struct label *vm_owner_identity(const struct vm *vm)
{
	const struct label *owner = vm_owner(vm);

	return owner && !strcmp(owner->key, "project") ? find_label(vm, "project_id") ?: owner : owner;
}

const char *vm_full_name(const struct vm *vm, struct arena *arena)
{
	const struct label *owner = vm_owner(vm);

	return owner ? arena_printf(arena, "%s of %s", vm_display_name(vm, arena), owner->value)
		     : vm_display_name(vm, arena);
}

bool vm_label_tells_owner(const char *key)
{
	return strings_contain(&(struct strings){ owner_keys, ARRAY_SIZE(owner_keys) }, key);
}
