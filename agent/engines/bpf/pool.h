/* pool.h: the agent's side of the slots and cells in layout.h: it switches banks, empties and frees them. */
#pragma once

#include "agent/core/window.h"
#include "agent/engines/bpf/loader.h"

struct pool;

/* Stocks the loader's maps, which must happen before any program runs. Borrows `loader`. */
int pool_new(struct pool **out, const struct loader *loader, struct error *err);
void pool_free(struct pool *pool);

/* Readable when there are new threads. */
int pool_fd(const struct pool *pool);
/* Adds all threads to `win` that it lacks, while their processes are still there to be looked up. */
void pool_meet_threads(struct pool *pool, struct window *win);
/* Whether so many threads have come since the last drain that those which ended should be freed now. */
bool pool_is_crowded(const struct pool *pool);

/*
 * Ends the open bank at `time_ns`, however late the agent is by then. Returns when it really ends, which is
 * later if that time has passed. Until the bank has ended, another call may bring its end forward.
 */
uint64_t pool_end_bank_at(struct pool *pool, uint64_t time_ns);
/* Once that time has come, moves the bank's samples and losses into `win`. */
int pool_drain(struct pool *pool, struct window *win, struct error *err);

struct pool_vcpu {
	const struct window_thread *thread;
	uint32_t pid, tid;
	uint64_t address; /* of its struct kvm_vcpu */
};

typedef void pool_visitor(void *context, const struct pool_vcpu *vcpu);

/* Visits the threads in the window that still run, and whose vCPU has been found. */
void pool_each_vcpu(struct pool *pool, pool_visitor *visit, void *context);

/* Whether this kernel can name the addresses of a stack. */
bool pool_names_stacks(const struct pool *pool);
/* ISA_NONE before the first exit. */
enum isa pool_isa(const struct pool *pool);
