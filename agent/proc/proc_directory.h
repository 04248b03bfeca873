/* proc_directory.h: the VMs of this host and their vCPU threads, from /proc. Times are CLOCK_MONOTONIC. */
#pragma once

#include "agent/core/window.h"

/* The pid of the one nameless VM that stands for all that were not selected. */
#define PID_UNSELECTED UINT32_MAX

struct proc_directory;

/* Finds the VMs that run now. Borrows `pids`, the processes to select; none selects all. */
struct proc_directory *proc_directory_new(const struct strings *pids);
void proc_directory_free(struct proc_directory *directory);
struct vm_directory *proc_directory_interface(struct proc_directory *directory);

/* Reads the times of all vCPU threads. A census gives what was read since the one before. */
void proc_directory_read(struct proc_directory *directory, uint64_t now_ns);

/* The process that a thread belongs to, or 0 if it is gone. */
uint32_t proc_process_of(uint32_t tid);
