/* loader.h: the embedded BPF programs in the kernel. Nothing is pinned, so they go when the process does. */
#pragma once

#include "agent/engines/bpf/layout.h"
#include "common/base/error.h"

/* In the order of attaching: what ends a sample or a thread comes before what starts one. */
enum hook {
	PROGRAM_THREAD_EXIT,
	PROGRAM_THREAD_EXEC,
	PROGRAM_WAKING,
	PROGRAM_SWITCH,
	PROGRAM_ENTRY,
	PROGRAM_FPU,
	PROGRAM_IOPORT,
	PROGRAM_MMIO,
	PROGRAM_FAST_MMIO,
	PROGRAM_MSR,
	PROGRAM_USERSPACE_EXIT,
	PROGRAM_EXIT_X86_GIVEN,
	PROGRAM_EXIT_X86_READ,
	PROGRAM_EXIT_ARM64,
	PROGRAM_COUNT
};

struct loader;

/* Makes the maps, and loads those `programs` whose bit is set. None is attached yet. */
int loader_new(struct loader **out, const struct settings *settings, const struct capacity *capacity,
	       unsigned programs, struct error *err);
void loader_free(struct loader *loader);

const struct settings *loader_settings(const struct loader *loader);
const struct capacity *loader_capacity(const struct loader *loader);

/* Fails with -EINVAL if the tracepoint has fewer arguments than the program reads. */
int loader_attach(struct loader *loader, enum hook program, struct error *err);
/* The descriptors last as long as the loader. */
int loader_program_fd(const struct loader *loader, enum hook program);
int loader_map_fd(const struct loader *loader, const char *name);
/* How often the kernel has skipped a program because it was already running on that CPU. */
uint64_t loader_missed_events(const struct loader *loader);
