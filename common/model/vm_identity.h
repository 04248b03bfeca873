/*
 * vm_identity.h: what makes two VMs the same. Nothing else may compare names, ids or pids to decide that.
 *
 * On one host, a VM is its name and its id together; with no id, its name and its pid. An id alone is not
 * enough: Proxmox's repeat across clusters, KubeVirt's across namespaces, and clones share their template's.
 * A renamed VM is therefore a new one, since it cannot be told from a stranger with the same id.
 *
 * Across hosts, only a VM with an id is followed. A random UUID and a name are proof enough. Any other id
 * and a name are proof unless two hosts had them at once for longer than a migration takes.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"

/* These read only a VM's name, id and pid. */

/* A VM with nothing but what identifies it on its host. */
static inline struct vm vm_identity(const struct vm *vm)
{
	return (struct vm){ .name = vm->name, .id = vm->id, .pid = *vm->id ? 0 : vm->pid };
}

/* Whether two VMs of one host are the same. */
bool vm_same(const struct vm *a, const struct vm *b);
/* Equal for VMs that are the same on one host. */
uint64_t vm_hash(const struct vm *vm);
/* Numbers the distinct VMs of one host, as keymap_add does. The map must hold nothing else. */
uint32_t vm_number(struct keymap *map, const struct vm *vm);
/* The name, id and pid that have this number. Their text is the map's. */
struct vm vm_of_number(const struct keymap *map, uint32_t number);

/* Whether a VM of the same name and id on another host may be this one. */
static inline bool vm_can_be_followed(const struct vm *vm)
{
	return *vm->id;
}

/* Whether it always is: the id is a UUID that was not derived from a name. */
bool vm_id_is_unique(const char *id);

/*
 * Numbers the families of VMs, as keymap_add does. A family has those that may be one VM: all of a name and
 * an id, or with no id, all of that name on one host. The map must hold nothing else.
 */
uint32_t vm_family_number(struct keymap *map, const struct vm *vm, const char *host);

/*
 * Decides, for a window of data, which VMs are the same across hosts and restarts. A stay is one VM on one
 * host. Add every summary, in any order, then settle, and then ask.
 */
struct vm_stays;

/* How far a VM was followed. */
enum vm_reach {
	VM_REACH_FLEET,
	VM_REACH_GROUP, /* another group of hosts had its name and id at the same time */
	VM_REACH_HOST,	/* its own group had, or it has no id */
};

struct vm_stays *vm_stays_new(void);
void vm_stays_free(struct vm_stays *stays);
/*
 * Yields the number of the stay of `vm`, which is one of the summary's. Times are compared only between
 * stays of the same `clock`, so that two recordings are never taken to be simultaneous.
 */
uint32_t vm_stays_add(struct vm_stays *stays, const struct summary *summary, const struct vm *vm,
		      unsigned clock);
/* The same number, for a summary that was added before or will be. */
uint32_t vm_stays_find(struct vm_stays *stays, const struct summary *summary, const struct vm *vm,
		       unsigned clock);
void vm_stays_settle(struct vm_stays *stays);
/*
 * The lowest number among the stays of the same VM. Namesakes with no id on one host count as one VM that
 * was restarted, unless two of them ran at once.
 */
uint32_t vm_stays_first(const struct vm_stays *stays, uint32_t stay);
/* Whether the VM has no id and had several pids, so that none of them stands for it. */
bool vm_stays_restarted(const struct vm_stays *stays, uint32_t stay);
enum vm_reach vm_stays_reach(const struct vm_stays *stays, uint32_t stay);
