/* engine.h: a way to measure this host: BPF or tracefs. All times are CLOCK_MONOTONIC. */
#pragma once

#include "agent/core/window.h"

#define ENGINE_MOST_VCPUS 32768

/* What users can tune in the BPF engine. A zeroed one is the default. */
struct engine_tuning {
	bool no_scheduler_hooks, no_vmm_hooks;
	uint64_t max_vcpus; /* or 0, to go by the host's CPUs */
};

struct engine_config {
	unsigned events; /* a bit for each kind to measure */
	bool per_vcpu;
	struct slow_watch *slow; /* or NULL; only for tracefs */
	struct engine_tuning tuning;
};

struct engine {
	const struct engine_ops *ops;
	const struct reason_names *names;
	enum isa isa; /* ISA_NONE until it is known */
	/* Whether it splits exits into parts, and so can measure `wakeup`. */
	bool splits;
	/* What it cannot measure on this host although it was not turned off, each with its cause. */
	struct strings gaps;
};

struct engine_ops {
	const char *name;
	/*
	 * Starts measuring. Fails with -EAGAIN while the kvm module is not loaded, and otherwise says why
	 * this engine cannot work here and what would mend it.
	 */
	int (*open)(struct engine **out, const struct engine_config *config, struct error *err);
	/* Stops, and leaves nothing behind in the kernel. */
	void (*close)(struct engine *engine);
	/*
	 * Measures until `until_ns`, or until `stop_fd` is readable, and puts every sample that ended
	 * before the moment at which it stopped into `win`, and no other. Sets `*reached_ns` to that moment.
	 * Fails with -EAGAIN, having done that, if it can see no more events and must be opened anew.
	 */
	int (*measure)(struct engine *engine, struct window *win, uint64_t until_ns, int stop_fd,
		       uint64_t *reached_ns, struct error *err);
};

extern const struct engine_ops bpf_engine, tracefs_engine;
