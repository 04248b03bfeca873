/* instance.h: the agent's own tracefs instance. Nothing outside it is ever written to. */
#pragma once

#include "agent/trace/formats.h"

/* Where tracefs is mounted. Fails, with the remedy, if it is not or we may not look inside. */
int instance_find_tracefs(const char **dir, struct error *err);
/* Removes the instances of agents that were killed, if it can. */
void instance_clear_abandoned(void);

struct instance;

/* An instance on the `mono` clock that records nothing yet. */
int instance_new(struct instance **out, struct error *err);
/* The caller must have closed the pipes, or the kernel refuses to remove the instance. */
void instance_free(struct instance *instance);

/* Starts to record, all at the same moment, the tracepoints that serve `kinds`. */
int instance_start(struct instance *instance, const struct trace_formats *formats, unsigned kinds,
		   struct error *err);
/* Fails with -EAGAIN if it has stopped recording: the kvm module was unloaded, or someone reset it. */
int instance_check(const struct instance *instance, struct error *err);

/* The non-blocking trace_pipe_raw of a CPU, even one that is offline; -ENOENT if there can be no such CPU. */
int instance_open_pipe(const struct instance *instance, unsigned cpu, struct error *err);
/* Whether a pipe polls readable at its first event, or only when its buffer begins to fill. */
void instance_wake_at_once(struct instance *instance, bool at_once);
/* How many events were overwritten before they were read, on all CPUs, since the start. */
uint64_t instance_overruns(const struct instance *instance);
/* One more than the highest number that a CPU can have. */
unsigned instance_cpu_limit(void);
