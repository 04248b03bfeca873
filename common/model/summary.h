/*
 * summary.h: one host's cells for one quantum. Agents make it, the wire and the stores carry it, and
 * reports, alerts and metrics read it. A rollup of many is the same struct.
 *
 * It is a plain value that borrows all that it points to, usually from an arena. Text is UTF-8, never NULL.
 */
#pragma once

#include "common/model/labels.h"
#include "common/model/measures.h"
#include "common/model/reason.h"
#include "common/model/stats.h"

/* A rollup across VMs has one entry, with empty name and id, that holds the sums. */
struct vm {
	const char *name;
	const char *id;	      /* "" if it has none */
	uint32_t pid;	      /* tells VMs of one name apart where they have no id; else 0 */
	struct labels labels; /* a VM whose labels change within a rollup has an entry for each set */
	struct measures measures;
};

/* The key of the label that has a Proxmox VM's number. Selecting a VM by name or id matches it too. */
#define VM_LABEL_PROXMOX_ID "vmid"

#define VCPU_NONE (-1)

/* Holds at least one sample. Several cells may have the same keys. */
struct cell {
	struct moments moments;
	struct histogram histogram;
	uint32_t reason, vm; /* indexes into the summary's arrays */
	int32_t vcpu;	     /* or VCPU_NONE */
	struct measures measures;
};

/* These numbers are stored and sent. */
enum wait_kind {
	WAIT_OTHER,	  /* all that has no entry of its own; its name is "" */
	WAIT_PROCESS,	  /* a host process or kernel thread had the CPU */
	WAIT_VM,	  /* another VM had it */
	WAIT_OWN_THREADS, /* another thread of the same VMM had it */
	WAIT_QUOTA,	  /* the named cgroup's CPU quota had run out */
	WAIT_SLEEP,	  /* it slept, in the named place */
	WAIT_DEVICE, /* the named port, address or MSR was emulated; a sleep meanwhile is a WAIT_SLEEP too */
	WAIT_KIND_COUNT
};

extern const char *const wait_kind_names[WAIT_KIND_COUNT];

/* The time that a VM's vCPUs spent waiting for one thing. Those of one VM, kind and name merge by adding. */
struct wait {
	u128 time_ns;
	const char *name;
	uint32_t vm;
	enum wait_kind kind;
};

/* A single sample that took long. It is counted in its cell too. These do not merge, so no rollup has any. */
struct slow_sample {
	uint64_t end_offset_ns; /* when it ended, from the start of its summary */
	uint64_t duration_ns;
	struct reason reason;
	struct reason access;	  /* the port, address or MSR; its name is NULL if none is known */
	struct measures measures; /* those of a cell */
	const char *holder;	  /* who had the CPU for most of its wait, or "" */
	const char *stack; /* where it slept: function names from the innermost on, with ";" between; or "" */
	uint32_t vm;
	int32_t vcpu;
};

struct summary {
	const char *host; /* "" in a rollup across hosts */
	const char *host_group;
	struct labels labels;
	uint64_t run, sequence; /* with `host`, the identity; run 0 means (host, start, length) is */
	/* In a rollup: from the first start to the last end of what it holds. */
	uint64_t start_ns, length_ns;
	/* The time really measured: length_ns, less for a part quantum, and the sum in a rollup. */
	u128 measured_ns;
	uint64_t lost_events, unpaired;
	unsigned events; /* a bit for each kind that was measured, even if it has no cell */

	const struct reason *reasons;
	const struct vm *vms;
	const struct cell *cells;
	size_t reason_count, vm_count, cell_count;

	const struct wait *waits;
	const struct slow_sample *slow_samples;
	size_t wait_count, slow_sample_count;
};

typedef int summary_visitor(void *context, const struct summary *summary, struct error *err);

/* The memory that its histograms would take as dense arrays, which is how a struct stats holds them. */
size_t summary_unpacked_histogram_bytes(const struct summary *summary);
/* A deep copy. */
struct summary *summary_copy(const struct summary *summary, struct arena *arena);
