/* label_names.c: what the labels of hosts and VMs are called in Prometheus and Alertmanager. */
#include "common/model/label_names.h"

#include <string.h>

#define VM_PREFIX "vm_label_"
#define DIGITS "0123456789"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

static char *name_of(const char *prefix, const char *key, struct arena *arena)
{
	char *name = arena_printf(arena, "%s%s", prefix, key);

	for (char *at = name; *(at += strspn(at, NAME_BYTES));)
		*at = '_';
	return name;
}

const char *label_name_of_host(const char *key, struct arena *arena)
{
	static const char *taken[] = { "alertname", "ev_name",	"event",   "host", "host_group",
				       "incident",  "instance", "job",	   "kind", "limit",
				       "rule",	    "severity", "version", "vm",   "vm_id" };
	const char *name = name_of("", key, arena);

	if (strspn(name, DIGITS) || !strncmp(name, "__", 2) || !strncmp(name, VM_PREFIX, strlen(VM_PREFIX)) ||
	    strings_contain(&(struct strings){ taken, ARRAY_SIZE(taken) }, name))
		return name_of("label_", key, arena);
	return name;
}

const char *label_name_of_vm(const char *key, struct arena *arena)
{
	return name_of(VM_PREFIX, key, arena);
}
