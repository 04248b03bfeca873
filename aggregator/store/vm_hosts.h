/* vm_hosts.h: finds the hosts of the VMs that a selection names, since the coverage is of those alone. */
#pragma once

#include "aggregator/store/plan.h"

struct vm_hosts;

/* Borrows both. Its scans must be within a read of the store. */
struct vm_hosts *vm_hosts_new(struct store *store, const struct selection *selection);
void vm_hosts_free(struct vm_hosts *hosts);

/* Takes the summary's host if it has a selected VM. Each summary of the report's window comes here once. */
void vm_hosts_add(struct vm_hosts *hosts, const struct summary *summary);
/* Takes the hosts that have a selected VM in the range, by a scan of its own. */
int vm_hosts_search(struct vm_hosts *hosts, struct range range, struct error *err);
/* After vm_hosts_add: takes the hosts that fell silent before the window while they had a selected VM. */
int vm_hosts_add_absent(struct vm_hosts *hosts, const struct fleet *fleet, struct range window,
			uint64_t now_ns, struct error *err);

const struct keymap *vm_hosts_names(const struct vm_hosts *hosts);
bool vm_hosts_have(const struct vm_hosts *hosts, const char *host);
/* Selects just these hosts, if they are few enough to list. Returns false if there are none. */
bool vm_hosts_narrow(struct vm_hosts *hosts, struct selection *selection);

/* For a window without such a VM: notes when there is one, and tells the report the names that there are. */
int vm_hosts_explain_none(struct vm_hosts *hosts, struct report *report, struct range window,
			  struct error *err);
