/* label_names.h: what the labels of hosts and VMs are called in Prometheus and Alertmanager. */
#pragma once

#include "common/base/arena.h"

/*
 * The key itself, with "_" for each byte that such a name cannot have. "label_" comes before one that cannot
 * start a name, or that would take the place of a label which kvmstat or Prometheus sets.
 */
const char *label_name_of_host(const char *key, struct arena *arena);
/* "vm_label_KEY", so that no tenant's label can pass for a host's. */
const char *label_name_of_vm(const char *key, struct arena *arena);
