/* threads.h: which VM and vCPU each thread of a recording is, from what the file and the user say. */
#pragma once

#include "agent/core/window.h"
#include "common/base/keymap.h"

/* It starts zeroed. Threads that the file does not tie to a process are each a VM of their own. */
struct recorded_threads {
	struct vm_directory directory;
	const struct strings *vm_names; /* PID=NAME, as option_vm_name checked them; borrowed */
	struct keymap ids;
	VECTOR(struct recorded_thread) threads;
	struct keymap seen; /* the ids, of processes and of threads, that had samples */
	struct arena arena;
	char fallback_name[24];
};

void recorded_threads_release(struct recorded_threads *threads);
/* Notes a thread's own name, which may tell its vCPU. `pid` is 0 if the file does not say. */
void recorded_threads_name(struct recorded_threads *threads, uint32_t pid, uint32_t tid, const char *name,
			   size_t max_length);
/* The number in `task_names` of the name that a process was last given; or `fallback`. */
uint32_t recorded_threads_process_name(const struct recorded_threads *threads, uint32_t pid,
				       struct keymap *task_names, uint32_t fallback);
/* Notes that the file calls this thread a vCPU of that guest. */
void recorded_threads_assign(struct recorded_threads *threads, uint32_t tid, const char *guest, int32_t vcpu);

struct vm_directory *recorded_threads_directory(struct recorded_threads *threads,
						const struct strings *vm_names);
/* The first of the user's names that no thread with samples has taken, or NULL. */
const char *recorded_threads_unused_name(const struct recorded_threads *threads);
