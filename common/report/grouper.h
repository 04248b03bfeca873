/* grouper.h: the state that grouper.c builds up and that completion.c turns into finished rows. */
#pragma once

#include "common/model/reason_index.h"
#include "common/model/vm_identity.h"
#include "common/report/internal.h"

#define NO_VM UINT32_MAX
/* In the place of a scope or a topic that is not selected. */
#define SKIPPED UINT32_MAX
/* A scope keeps the rows of the first topics in an array. That is all of them, but for accesses. */
#define DIRECT_TOPICS 32

struct scope_key {
	uint32_t place;
	/* The VM's number; where rows follow VMs, that of its stay; NO_VM unless rows are by VM. */
	uint32_t vm;
	int32_t vcpu;
	uint32_t vm_labels; /* the number of their values; 0 unless rows are by them */
};

struct grouped_scope {
	struct row_scope shown;
	struct scope_key key;
	const char *host_group, *host; /* of a stay */
	u128 present_ns; /* of its VMs in the summary at hand, where rows are by their labels alone */
	uint32_t rows_plus_1[DIRECT_TOPICS];
};

struct topic {
	const char *class_name; /* NULL if rows have none, or if its cells differ in that */
	bool is_idle;		/* and so left out of the mean exit latency */
	const struct wait *wait;
};

struct row_key {
	uint32_t scope, topic;
};

struct grouper {
	struct report *report;
	unsigned by;
	bool idle_is_asked_for, has_all_vms;
	struct keymap vm_numbers, vm_label_numbers;
	VECTOR(char) vm_label_values;
	struct vm_stays *stays; /* only where rows follow VMs */
	struct keymap scope_numbers;
	VECTOR(struct grouped_scope *) scopes;
	/* A topic's number is that of its reason; by class alone, it is the class. */
	struct reason_index reasons;
	struct keymap wait_numbers; /* the topics of a report by wait */
	VECTOR(struct topic) topics;
	struct keymap other_row_numbers;
	VECTOR(uint32_t) other_rows;
	VECTOR(struct row_key) row_keys; /* beside the report's rows */

	/* Of the summary at hand. */
	const struct summary *summary;
	uint32_t place, next_scope;
	uint64_t weight;
	/* In rows by vCPU each cell has its own scope, and scope_of_vm holds only the `vm` of its key. */
	VECTOR(uint32_t) scope_of_vm, topic_of_reason;
	VECTOR(struct working_time) working_of_vm;
};

static inline struct vm vm_of_scope(const struct grouped_scope *scope)
{
	return (struct vm){ .name = scope->shown.vm, .id = scope->shown.vm_id, .pid = scope->shown.pid };
}

/* Adds the row if it is new, which may move the others. */
struct row *grouper_find_row(struct grouper *grouper, struct row_key key);
