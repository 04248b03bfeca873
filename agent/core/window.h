/* window.h: the samples of one quantum, gathered by thread, and the summary that they become. */
#pragma once

#include "agent/core/parts.h"
#include "common/model/summary.h"

/* The kinds of event that are accesses, as a set of bits. */
#define ACCESS_KINDS (1u << EVENT_IOPORT | 1u << EVENT_MMIO | 1u << EVENT_MSR)

/* No directory gives a VM a longer name or id. */
#define VM_NAME_MAX_BYTES 255

/* The thread that a sample came from, as far as its source knows. */
struct thread_id {
	uint32_t tid;
	uint32_t pid;		 /* or 0 */
	int32_t vcpu;		 /* KVM's id for it, which on x86 is the APIC id; or VCPU_NONE */
	uint32_t index_plus_one; /* its place among the VM's vCPUs, in order of creation; 0 if unknown */
	uint64_t seen_ns; /* the time of an early event of it, which a late agent finds long after; or 0 */
};

enum cgroup_limit { LIMIT_OF_CPU, LIMIT_OF_MEMORY, LIMIT_COUNT };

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
	/* Optional: the cgroup whose limit holds a thread back, or "". It is copied at once. */
	const char *(*find_cgroup)(struct vm_directory *directory, const struct thread_id *thread,
				   enum cgroup_limit limit);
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
/*
 * Adds one sample, all of which was spent in the kernel as far as is known. `key` is as reason_key() makes
 * it. Samples of kinds that the summary leaves out still count: `wakeup` for working time, accesses for
 * waits.
 */
void window_add(struct window *win, struct window_thread *thread, enum event_kind event, uint64_t key,
		enum reason_class stated_class, uint64_t duration_ns);
/* The same with its parts. */
void window_add_split(struct window *win, struct window_thread *thread, const struct reason *reason,
		      uint64_t duration_ns, const struct parts *parts);
/*
 * Adds samples that were accumulated elsewhere, as in the kernel. `parts` may be NULL, for all zeroes.
 * Neither here nor below is the name of a reason read.
 */
void window_merge(struct window *win, const struct window_thread *thread, const struct reason *reason,
		  const struct moments *moments, const struct histogram *histogram,
		  const struct parts *parts);

/*
 * Says which parts are measured in this quantum and later ones, as a set of MEASURE_BITs; at first none is.
 * Without vmm_time, that time is in kernel_time, and without throttled_time it is in waiting_time. Without
 * `sees_stops`, VMs get no stopped_ns.
 */
void window_set_parts(struct window *win, uint64_t parts, bool sees_stops);

/*
 * Working time. An exit reaches a cell only when it ends, so at least once before each close an engine calls
 * window_reach, and then for each of its threads window_follow and, if need be, window_add_open_exit.
 */

/* All samples that ended before `now_ns` are in, or about to be. Forgets the open exits of earlier calls. */
void window_reach(struct window *win, uint64_t now_ns);
/* Adds time in which a thread's exits were seen: from its first or the last call, to now or its end. */
void window_follow(struct window *win, const struct window_thread *thread, uint64_t duration_ns);

/* An exit that has begun and not ended, as far as it has come. */
struct open_exit {
	struct reason reason; /* with the class or CODE_STOPPED that it has earned so far */
	uint64_t elapsed_ns;
	uint64_t wakeup_ns, stopped_ns; /* of that */
};

void window_add_open_exit(struct window *win, const struct window_thread *thread,
			  const struct open_exit *open);
/* For an open exit that will reach no cell, as when its thread has ended. Its time stays counted. */
void window_drop_exit(struct window *win, const struct window_thread *thread, const struct open_exit *open);

/* Who had the CPU during a wait. */
struct window_holder {
	uint32_t pid;	  /* of its process, or else of its thread; 0 for an idle CPU or an unknown task */
	const char *name; /* any bytes */
};

/* The window tells the VM's own threads, other VMs and host processes apart as it closes. */
void window_add_holder(struct window *win, const struct window_thread *thread,
		       const struct window_holder *holder, uint64_t duration_ns);
/*
 * `name` is any bytes, and "" if it is not known. For WAIT_QUOTA, NULL has the directory asked for the
 * cgroup. The sleep place `memory_limit` gets a space and its cgroup added.
 */
void window_add_wait(struct window *win, const struct window_thread *thread, enum wait_kind kind,
		     const char *name, uint64_t duration_ns);
/*
 * The time that exits for one access took, without waiting and throttling. `access` states their class. In a
 * quantum without this call, the window takes that from the samples of accesses.
 */
void window_add_access(struct window *win, const struct window_thread *thread, const struct reason *access,
		       uint64_t duration_ns);
/* Adds measures of the thread's VM, such as KVM's counters. */
void window_add_measures(struct window *win, const struct window_thread *thread,
			 const struct measures *measures);

/* A summary lists no sample as slow that took less. */
#define WINDOW_SLOW_FROM_NS 1000000

/* A single sample, which is also counted in its cell. */
struct window_slow {
	uint64_t end_ns, duration_ns; /* on the clock of window_reach */
	struct reason reason;
	bool has_access;
	enum event_kind access_kind;
	uint64_t access_code;
	const struct parts *parts; /* or NULL, for all zeroes */
	struct window_holder holder;
	const char *stack; /* or NULL */
};

/* Offers a sample for the summary's few slowest. One that is idle, stopped or too short is ignored. */
void window_add_slow(struct window *win, const struct window_thread *thread, const struct window_slow *slow);

/* For a list of single samples: what a summary would say of these. All are allocated in `arena`. */
struct reason window_name_reason(const struct window *win, struct reason reason, struct arena *arena);
struct measures window_measures_of(const struct window *win, const struct parts *parts, uint64_t duration_ns,
				   struct arena *arena);
const char *window_name_holder(const struct window *win, const struct window_thread *thread,
			       const struct window_holder *holder, struct arena *arena);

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
