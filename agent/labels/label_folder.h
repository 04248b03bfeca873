/*
 * label_folder.h: gives VMs the labels in the files of --vm-labels. A thread of its own reads those, so a
 * file system that hangs holds up no measuring.
 */
#pragma once

#include "common/base/error.h"
#include "common/model/summary.h"

#define LABEL_FOLDER_MAX_FILES 10000

struct label_folder;

/* The folder need not exist. */
int label_folder_new(struct label_folder **out, const char *path, struct error *err);
void label_folder_free(struct label_folder *folder);
/* Waits for the first reading, but only for a moment. */
void label_folder_await(struct label_folder *folder);
/*
 * Adds their labels to the VMs of a summary that ends at `end_ns` on CLOCK_MONOTONIC, in a new array in
 * `arena`. A file that has been removed counts for the summary in which that happened, which is its VM's
 * last.
 */
void label_folder_apply(struct label_folder *folder, struct summary *summary, uint64_t end_ns,
			struct arena *arena);
/* The same for one VM, with the files as they are now. */
void label_folder_label_vm(struct label_folder *folder, struct vm *vm, struct arena *arena);
