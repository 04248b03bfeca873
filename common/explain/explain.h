/*
 * explain.h: says what the VMs of some summaries lost time to. Both programs, the API and alerts sit on it.
 *
 * explanation_new, then explanation_add for each summary, then explanation_finish; after that it is only
 * read.
 */
#pragma once

#include "common/report/report.h"

struct explain_config {
	uint64_t limit, width; /* 0 is no limit, and the usual width */
};

/* Which VMs and which window. Its values are a struct selection. */
extern const struct option_group explain_selection_options;
/* Its values are a struct explain_config. */
extern const struct option_group explain_options;
/* What a scan must give. */
extern const struct report_needs explain_needs;

/* The cheapest report that tells how complete the selected data is. */
struct query explain_coverage_query(const struct selection *selection);

/* What one cause, with one culprit, has cost one VM or many. */
struct explain_finding {
	const char *cause, *culprit;   /* the second may be NULL */
	const char *host, *vm, *vm_id; /* of the VM that lost most */
	struct labels vm_labels;
	uint64_t vms, hosts;
	double time_ns, percent;
	const char *what; /* "waiting for a host CPU, held by the host process backup-agent" */
	const char *evidence, *remedy, *command;
};

struct explain_source {
	const struct selection *selection;
	bool is_local; /* the summaries are one host's own */
	/* The VMs are known to be slower than usual, so even a little that no cause explains is told. */
	bool is_worse;
	bool is_one_name; /* the selection stands for one name, so several VMs are namesakes */
	/* A finding's command is this, the options for its VM and cause, and then `command_end`. */
	const char *command, *command_end;
};

struct explanation;
struct episodes;

/* Borrows what `source` points to. */
struct explanation *explanation_new(const struct explain_source *source);
void explanation_free(struct explanation *explanation);
/* A summary_visitor. Applies the selection, except for its window. */
int explanation_add(void *explanation, const struct summary *summary, struct error *err);

/* What a store knows of a single VM beyond the window. It starts zeroed. */
struct explain_story {
	bool has_usual;
	double usual_percent;	   /* its overhead */
	uint64_t longest_slice_ns; /* of those in which the window was seen */
	/* When it lost more than usual. This may have begun before the window. Both are 0 if it never did. */
	uint64_t since_ns, until_ns;
	double percent, percent_stopped; /* then */
	double excess_ns;		 /* the time that it lost then, beyond what would be no trouble */
	const char *host;		 /* on which that began */
	struct strings changes;		 /* sentences on what changed at the start of that */
	/* If one of those tells of a move, the time within which that was. */
	uint64_t move_since_ns, move_until_ns;
};

/* The trouble of one of several VMs. */
struct episode {
	struct vm vm;
	struct explain_story story; /* with no changes */
	bool needs_host;	    /* another host may have a different VM of that name and id */
	/* As in the first finding of that VM and time; all NULL if it has none, or none was looked up. */
	const char *cause, *culprit, *what;
	const char *option; /* that selects its VM alone; the explanation sets it */
};

/* So many episodes are told in the headline, and so are worth looking up a cause for. */
#define EXPLAIN_TOLD_EPISODES 5

/* Where a single VM went within the window. */
struct explain_move {
	uint64_t time_ns;
	const char *from, *to;
};

/* These come before explanation_finish. An episode's text is borrowed; they come with the worst first. */
void explanation_add_move(struct explanation *explanation, const struct explain_move *move);
void explanation_add_episode(struct explanation *explanation, const struct episode *episode);
/* Says that some of the window was seen only in sums over this long, so that shorter trouble may hide. */
void explanation_set_longest_slice(struct explanation *explanation, uint64_t length_ns);
void explanation_note(struct explanation *explanation, const char *format, ...) PRINTF(2);

/* `story` may be NULL, and is borrowed. */
void explanation_finish(struct explanation *explanation, const struct explain_story *story);
/* The most time first. */
const struct explain_finding *explanation_findings(const struct explanation *explanation, size_t *count);
/* Whether its culprit is the name of a VM. */
bool explain_finding_blames_vm(const struct explain_finding *finding);
/* Words the findings that blame the VM of this name on this host with its given name and its owner too. */
void explanation_name_neighbour(struct explanation *explanation, const char *host, const struct vm *vm);
/* `report` is the finished one of explain_coverage_query, and gives the coverage and further notes. */
void explanation_print(FILE *out, const struct explanation *explanation, struct report *report,
		       const struct explain_config *config, const struct output *output);
