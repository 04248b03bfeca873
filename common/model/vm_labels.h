/* vm_labels.h: the labels of a VM that have a meaning: what its owner calls it, and who that is. */
#pragma once

#include "common/model/summary.h"

/* The key of the name that its owner gave a VM. It is not unique, may change, and identifies nothing. */
#define VM_LABEL_NAME "name"

/* That name, or NULL. */
const char *vm_given_name(const struct vm *vm);
/* For people: "web-7 (instance-0000a3f1)", or just the name on the host. It is still tenants' text. */
const char *vm_display_name(const struct vm *vm, struct arena *arena);

/* The first that it has of the labels `tenant`, `project`, `project_id`, `namespace` and `pool`; or NULL. */
const struct label *vm_owner(const struct vm *vm);
/* The same, but `project_id` goes before `project`, since projects can be renamed and share a name. */
const struct label *vm_owner_identity(const struct vm *vm);
/* The display name with the owner, if it has one: "web-7 (instance-0000a3f1) of acme". */
const char *vm_full_name(const struct vm *vm, struct arena *arena);
/* Whether vm_owner reads the label of this key. */
bool vm_label_tells_owner(const char *key);
