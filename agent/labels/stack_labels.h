/* stack_labels.h: the labels that the software of a cloud has for the VMs of this host. */
#pragma once

#include "agent/labels/lasting_faults.h"
#include "common/model/summary.h"

struct labelled_vm {
	const char *file_name; /* its id, which consists of hexadecimal digits and dashes */
	struct labels labels;
};

/* What one stack has. It starts zeroed but for `faults`. */
struct stack_labels {
	struct lasting_faults *faults; /* they quote nothing from the stack's files, which hold secrets */
	bool is_present;	       /* the stack's folder is there */
	bool is_partial;	       /* something could not be read, so VMs may be lacking */
	VECTOR(struct labelled_vm) vms;
	struct arena arena;
};

/* From libvirt's status files, which are in `folder`: what OpenStack's Nova has put there. */
void stack_labels_of_libvirt(struct stack_labels *found, const char *folder);
/* From Proxmox's /etc/pve, and the folder of its pid files: each VM's pool and tags. */
void stack_labels_of_proxmox(struct stack_labels *found, const char *folder, const char *pid_folder);

/* The rest is for those two readers. */

/* The UUID in lower case, or NULL if the text is none or all zeros. */
const char *stack_labels_uuid(struct stack_labels *found, const char *text);
/*
 * Adds the names in a folder that end with `suffix`, without it. Returns false if the folder cannot be
 * listed, which is noted as a fault unless it is missing.
 */
bool stack_labels_list(struct stack_labels *found, const char *folder, const char *suffix,
		       struct strings *names);
/* Notes that `path` could not be read, by errno, unless it has just been removed. */
void stack_labels_fail(struct stack_labels *found, const char *path);
void stack_labels_release(struct stack_labels *found);
