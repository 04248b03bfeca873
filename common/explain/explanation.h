/* explanation.h: the state that explain.c gathers, findings.c judges and print.c prints. */
#pragma once

#include "common/explain/explain.h"
#include "common/explain/profile.h"
#include "common/explain/trouble.h"
#include "common/model/vm_identity.h"
#include "common/model/wait_sums.h"

/* One of the sets of labels that a VM had during a stay. */
struct label_time {
	struct labels labels;
	u128 present_ns;
	struct label_time *next;
};

/* One VM on one host. */
struct explained_stay {
	const char *host;
	struct vm vm; /* with no measures; once it is settled, with the labels that it had for longest */
	uint32_t host_number;
	uint32_t first; /* the first stay of the same VM, once it is settled */
	struct vm_profile profile;
	struct label_time *label_times;
	VECTOR(struct lost_time) losses; /* only if episodes are followed */
};

struct explanation {
	struct explain_source source;
	struct arena arena;
	uint64_t since_ns, until_ns; /* of the data */
	uint32_t latest_stay;
	bool lacks_exits;     /* some VM was on a host that measured only other kinds of event */
	bool is_partly_blind; /* the data cannot show some causes */
	struct strings notes;
	VECTOR(struct explain_move) moves;
	VECTOR(struct episode) episodes; /* the worst first */
	uint64_t longest_slice_ns;

	struct vm_stays *identities;
	VECTOR(struct explained_stay) stays;
	bool is_settled;	    /* no more stays come, and it is known which are of one VM */
	struct episodes *following; /* or NULL */
	struct keymap hosts, reason_names;
	struct wait_sums waits; /* their `vm` is the number of a stay */
	/* For the summary that is being added. */
	VECTOR(uint32_t) stay_numbers;
	VECTOR(struct working_time) times;
	VECTOR(struct profiled_reason) reasons;

	const struct explain_story *story;
	struct working_time total;
	uint64_t vm_count;
	const struct label *owner; /* if all VMs have the same one; else NULL */
	VECTOR(struct explain_finding) findings;
};

/* The options that select just this VM; `host` is NULL unless that takes its host too. */
const char *explanation_option_for(const struct explanation *explanation, const struct vm *vm,
				   const char *host, struct arena *arena);
void explanation_settle(struct explanation *explanation);
/* Keeps what a stay lost in one summary. */
void episodes_add_loss(struct episodes *episodes, uint32_t stay, const struct summary *summary,
		       const struct working_time *time);
/* Fills `findings` from the finished stays. */
void explanation_find(struct explanation *explanation);
