/*
 * tracker.h: the findings and the alerts of one check. settle.h takes them from step to step.
 *
 * A finding is trouble in one place. It fires after some bad steps and clears after some calm ones. An
 * alert is a set of findings that are one incident; its scope is fixed, since that is its identity.
 */
#pragma once

#include <string.h>

#include "aggregator/alerts/alert.h"
#include "aggregator/alerts/rules.h"
#include "common/model/vm_identity.h"

/* What checks/usual looks for, the most pressing first. The numbers are stored. Other checks have only 0. */
enum trouble {
	TROUBLE_SUDDEN,	      /* exits are slower than in the last hour */
	TROUBLE_UNLIKE_PEERS, /* they have no past, and are slower than on like hosts */
	TROUBLE_ROLLOUT,      /* they are slower since a change of labels that several hosts share */
	TROUBLE_DRIFT,	      /* they are slower than on earlier days */
	TROUBLE_WAITING,      /* VMs wait longer for a CPU */
	TROUBLE_OVERHEAD,     /* VMs spend more time outside the guest for the same work */
};

/* The kind of an alert that has only such findings. */
#define ALERT_KIND_OVERHEAD "overhead"

static inline bool trouble_is_overhead(enum trouble trouble)
{
	return trouble >= TROUBLE_WAITING;
}

/* This many hosts or VMs in trouble together are no coincidence. Two need more in common than that. */
#define SEVERAL 3

/* Where a finding is. A name is NULL where the finding is wider: `vm` is NULL for a whole host. */
struct scope {
	const char *host_group, *host, *vm, *vm_id, *ev_name;
	uint32_t pid;
	enum trouble trouble;
};

/* The scope's VM, as vm_identity.h takes it. */
static inline struct vm scope_vm(const struct scope *scope)
{
	return (struct vm){ .name = scope->vm ?: "", .id = scope->vm_id ?: "", .pid = scope->pid };
}

/* What a check says of a finding in one step. */
enum finding_state {
	FINDING_UNKNOWN, /* there is no data */
	FINDING_BAD,
	FINDING_UNSURE, /* too good to fire and too bad to clear */
	FINDING_CALM,
	FINDING_LEFT,	   /* the host reports, without the VM */
	FINDING_WITHDRAWN, /* the host is no longer this check's to judge */
};

struct figures {
	double value; /* the ratio, the column, the share lost, or how long the silence is */
	double actual_ns, expected_ns, exits, seconds, runq_ns, watched_ns; /* latency */
	double whole_ns, vms; /* overhead: what `actual_ns` is a share of, and the VMs that it is of */
	double unpaired;      /* lossy: the number of unpaired exits, if `value` is their share; else 0 */
};

#define NO_ALERT (-1)

struct finding {
	struct scope scope;
	const char *change; /* labels of the host that changed just before; or NULL */
	bool shared;	    /* it was found by looking at the whole group */
	bool mild;	    /* it harms one VM only, and alone is a warning */
	bool accepted;
	bool dipped;		     /* the last step's figures were passed over */
	uint64_t onset_ns, fired_ns; /* `fired_ns` is 0 until it fires */
	uint64_t judged_ns;	     /* when it last had a state other than unknown */
	uint32_t bad_steps, calm_steps, left_steps, clear_steps;
	int alert; /* an index, or NO_ALERT */
	enum finding_state state;
	struct figures figures;
};

struct findings {
	struct finding *items;
	size_t count, capacity;
};

struct tracker {
	/* Set by its check. */
	const struct rule *rule;
	const struct alert_kind *kind;
	const char *name;
	unsigned for_steps, clear_steps;
	uint64_t related_ns; /* trouble that starts within this time of other trouble may be one incident */

	uint64_t judged_until_ns;
	struct findings findings;
	struct findings cleared; /* those that cleared lately, by which a relapse is recognized */
	struct alerts firing;
	struct alerts ended; /* in the last step */
	struct arena arena;
	struct keymap index; /* of the findings, by scope */
};

void tracker_release(struct tracker *tracker);

/* The finding with exactly this scope, or NULL. */
struct finding *tracker_find(struct tracker *tracker, const struct scope *scope);
/* The same, but makes it if there is none, which may move the others. */
struct finding *tracker_raise(struct tracker *tracker, const struct scope *scope, uint64_t onset_ns);
/* Keeps the figures of a bad step. */
void finding_note(struct finding *finding, const struct figures *figures);

/* Drops an alert that was ended elsewhere. Unless it was accepted, findings that last get a new one. */
void tracker_end(struct tracker *tracker, const char *id, bool accepted);

/* Copies what is still in use to new memory, and indexes it. */
void tracker_compact(struct tracker *tracker);
bool finding_has_cleared(const struct finding *finding);

/* Either may be NULL. */
static inline bool same_text(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}
