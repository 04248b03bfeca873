/* window.h: the samples of one quantum, gathered by thread, and the summary that they become. */
#pragma once

#include "common/model/summary.h"

/* The thread that a sample came from, as far as its source knows. */
struct thread_id {
	uint32_t tid;
	uint32_t pid;		 /* or 0 */
	int32_t vcpu;		 /* KVM's id for it, which on x86 is the APIC id; or VCPU_NONE */
	uint32_t index_plus_one; /* its place among the VM's vCPUs, in order of creation; 0 if unknown */
	uint64_t seen_ns; /* the time of an early event of it, which a late agent finds long after; or 0 */
};

/* Knows the VM of a thread: /proc on a live host, and what a recording says about itself. */
struct vm_directory {
	/*
	 * Fills in the name, id, pid and labels of `vm`, whose text is copied at once. `*vcpu` starts as
	 * KVM's id, and is replaced by the VMM's number if that is known. It never fails: an unknown thread
	 * gets a fallback name.
	 */
	void (*identify)(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
			 int32_t *vcpu);
	/*
	 * Optional: all VMs that were there since the last call, with their times filled in, even those
	 * without an exit. Without it, a VM's times follow from the threads that had samples.
	 */
	const struct vm *(*census)(struct vm_directory *directory, size_t *count);
	/* Optional: hears when a thread ended. It may be any thread of the host, and may be told twice. */
	void (*end_thread)(struct vm_directory *directory, const struct thread_id *thread, uint64_t time_ns);
};

/* Knows the kernel's names for `vmexit` and `userspace` reasons. Returns NULL if there is none. */
struct reason_names {
	const char *(*lookup)(const struct reason_names *names, enum event_kind event, enum isa isa,
			      uint64_t code);
};

struct window_config {
	unsigned events; /* a bit for each kind to keep */
	bool per_vcpu;
	bool capped; /* guests choose the keys of accesses: fold those past the pool into CODE_OTHER */
	struct vm_directory *directory;
	const struct reason_names *names;
	uint32_t shared_pool; /* if not 0: a pool of this many keys instead, of which one VM may take all */
};

/*
 * The pool of a capped window, in distinct (VM, port, address or MSR, direction). A VM gets at most
 * WINDOW_KEYS_PER_VM, and WINDOW_KEYS_ASSURED even after others have emptied the pool.
 */
#define WINDOW_KEYS_PER_HOST 16384
#define WINDOW_KEYS_PER_VM 2048
#define WINDOW_KEYS_ASSURED 32

struct window;

struct window *window_new(const struct window_config *config);
void window_free(struct window *win);

/* A thread's place in the window. It, and the text of `vm`, last until the window is closed. */
struct window_thread {
	struct vm vm;
	int32_t vcpu; /* the number that users see, or VCPU_NONE */
	uint32_t vm_index;
};

/* Asks the directory about a thread that has its first sample in this quantum. */
struct window_thread *window_add_thread(struct window *win, const struct thread_id *thread);
/* For a thread whose vCPU id was unknown when it was added. It does nothing unless the id is new. */
void window_learn_vcpu(struct window *win, struct window_thread *thread, const struct thread_id *id);
/* Passes the end of a thread on to the directory. */
void window_end_thread(struct window *win, const struct thread_id *thread, uint64_t time_ns);
/* Adds one sample, of a kind that the window keeps. `key` is as reason_key() makes it. */
void window_add(struct window *win, struct window_thread *thread, enum event_kind event, uint64_t key,
		uint64_t duration_ns);
/* Adds samples that were accumulated elsewhere, as in the kernel. `reason->name` is not read. */
void window_merge(struct window *win, const struct window_thread *thread, const struct reason *reason,
		  const struct moments *moments, const struct histogram *histogram);
/* With its name, which is allocated in `arena`. */
struct reason window_reason(const struct window *win, enum event_kind event, uint64_t key,
			    struct arena *arena);
/* A bit for each kind that it keeps. */
unsigned window_events(const struct window *win);
/* Changes with each close. */
uint64_t window_generation(const struct window *win);

void window_count_losses(struct window *win, uint64_t lost_events, uint64_t unpaired);

/*
 * Empties the window into a summary that lasts until the next close. The caller fills in its host,
 * group, labels and identity.
 */
struct summary *window_close(struct window *win, uint64_t start_ns, uint64_t length_ns, uint64_t measured_ns);
