/*
 * summary.h: one host's cells for one quantum. Agents make it, the wire and the stores carry it, and
 * reports, alerts and metrics read it. A rollup of many is the same struct.
 *
 * It is a plain value that borrows all that it points to, usually from an arena. Text is UTF-8, never NULL.
 */
#pragma once

#include "common/model/reason.h"
#include "common/model/stats.h"

struct label {
	const char *key, *value;
};

/* Sorted by key, each key once. */
struct labels {
	const struct label *items;
	size_t count;
};

/* A rollup across VMs has one entry, with empty name and id, that holds the sums. */
struct vm {
	const char *name;
	const char *id; /* "" if it has none */
	uint32_t pid;	/* tells VMs of one name apart where they have no id; else 0 */
	/* The time it was there, and that time over all its vCPUs (0 if their number is unknown). */
	u128 present_ns, vcpu_ns;
	/* From /proc: of `watched_ns` of vCPU wall time, the part waiting for a CPU and the part in the host.
	 */
	u128 watched_ns, runq_ns, host_cpu_ns;
};

#define VCPU_NONE (-1)

/* Holds at least one sample. Several cells may have the same keys. */
struct cell {
	struct moments moments;
	struct histogram histogram;
	uint32_t reason, vm; /* indexes into the summary's arrays */
	int32_t vcpu;	     /* or VCPU_NONE */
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
};

typedef int summary_visitor(void *context, const struct summary *summary, struct error *err);

/* The value, or NULL. */
const char *labels_get(const struct labels *labels, const char *key);
/* Adds or replaces one, in a new array. Borrows `key` and `value`. */
void labels_set(struct labels *labels, const char *key, const char *value, struct arena *arena);
struct labels labels_copy(const struct labels *labels, struct arena *arena);

/* A deep copy. */
struct summary *summary_copy(const struct summary *summary, struct arena *arena);
