/* selection.h: which cells a report, a diff or an export is about. */
#pragma once

#include "common/base/times.h"
#include "common/cli/options.h"
#include "common/model/summary.h"

/* A zeroed one selects all `vmexit` cells. An empty list selects all; names are globs. */
struct selection {
	enum event_kind event;
	struct strings host_groups, hosts;
	struct strings labels; /* KEY=GLOB; one key given twice is either, two keys are both */
	struct strings vms;    /* names or ids */
	struct strings vcpus;  /* numbers */
	struct strings ev_names;
	bool no_idle;
	struct instant since, until;
};

/* Its values are a struct selection. */
extern const struct option_group selection_options;

#define SELECTION_DEFAULT_WINDOW_NS (15 * NS_PER_MINUTE)

/* The window in a store. Refuses one that ends before it starts. */
int selection_window(const struct selection *selection, uint64_t now_ns, uint64_t *since_ns,
		     uint64_t *until_ns, struct error *err);

/* By group, name and labels. A host of "", as in a rollup across hosts, is tested by group and labels. */
bool selection_has_host(const struct selection *selection, const char *host_group, const char *host,
			const struct labels *labels);
bool selection_has_vm(const struct selection *selection, const struct vm *vm);
bool selection_has_vcpu(const struct selection *selection, int32_t vcpu);
/* By kind of event, --ev-name and --no-idle. */
bool selection_has_reason(const struct selection *selection, const struct reason *reason);

/* `first`, with what `second` was given in its place; labels key by key. */
struct selection selection_override(const struct selection *first, const struct selection *second,
				    struct arena *arena);
/* Whether both name the same hosts, VMs and vCPUs, in the same words. */
bool selection_same_machines(const struct selection *a, const struct selection *b);

/* The same for --ev-name. */
bool selection_same_reasons(const struct selection *a, const struct selection *b);

/* The options that name the same hosts, VMs, vCPUs and reasons, safe for a terminal; or "". */
const char *selection_text(const struct selection *selection, struct arena *arena);

/* The `choices` of an option that takes kinds of event. */
void selection_list_events(struct strings *words, struct arena *arena);

/* A glob that matches only `name`. */
const char *selection_literal(const char *name, struct arena *arena);
