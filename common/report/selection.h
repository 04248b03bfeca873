/*
 * selection.h: which cells a report, a diff or an export is about.
 *
 * Only this module knows the syntax of a selection's lists. Others ask it whether a name is selected, or
 * whether a part narrows at all; one item of a list may stand for many names, or for all but one.
 */
#pragma once

#include "common/base/times.h"
#include "common/cli/options.h"
#include "common/model/summary.h"

/* A zeroed one selects all `vmexit` cells. Each item is a list of patterns.h; no items select all. */
struct selection {
	enum event_kind event;
	struct strings host_groups, hosts;
	struct strings labels; /* KEY=PATTERNS; the items of one key are one list, and all keys must match */
	struct strings vms;    /* names, ids or NAME@ID */
	struct strings vm_labels; /* as `labels` */
	struct strings vcpus;	  /* one number or range each: "2", "0-3", "!0" */
	struct strings ev_names, classes;
	bool no_idle;
	struct instant since, until;
};

/* The lists of a selection. A parameter named `parts` takes several, or-ed together. */
enum selection_part {
	SELECT_HOST_GROUPS = 1 << 0,
	SELECT_HOSTS = 1 << 1,
	SELECT_LABELS = 1 << 2,
	SELECT_VM_NAMES = 1 << 3,
	SELECT_VM_LABELS = 1 << 4,
	SELECT_VCPUS = 1 << 5,
	SELECT_EV_NAMES = 1 << 6,
	SELECT_CLASSES = 1 << 7,
	SELECT_VMS = SELECT_VM_NAMES | SELECT_VM_LABELS,
	SELECT_REASONS = SELECT_EV_NAMES | SELECT_CLASSES,
	SELECT_ALL_PARTS = (1 << 8) - 1,
};

/* Its values are a struct selection. */
extern const struct option_group selection_options;

/* For commands that take only some of those options: a list of names, and one of labels. */
option_parser selection_option_globs, selection_option_label;
/* The `choices` of an option that takes kinds of event. */
void selection_list_events(struct strings *words, struct arena *arena);

#define SELECTION_DEFAULT_WINDOW_NS (15 * NS_PER_MINUTE)

/* The window in a store. Refuses one that ends before it starts. */
int selection_window(const struct selection *selection, uint64_t now_ns, uint64_t *since_ns,
		     uint64_t *until_ns, struct error *err);
/* Its two ends, for callers with defaults of their own. The day of one may depend on the other. */
uint64_t selection_since_ns(const struct selection *selection, uint64_t now_ns, uint64_t if_unset_ns);
uint64_t selection_until_ns(const struct selection *selection, uint64_t now_ns, uint64_t if_unset_ns);

/* By group, name and labels. A host of "", as in a rollup across hosts, is tested by group and labels. */
bool selection_has_host(const struct selection *selection, const char *host_group, const char *host,
			const struct labels *labels);
/* By --host alone. */
bool selection_has_host_name(const struct selection *selection, const char *host);
/* By --vm-label and --vm. The latter takes its name, its id, its given name and its Proxmox number. */
bool selection_has_vm(const struct selection *selection, const struct vm *vm);
bool selection_has_vcpu(const struct selection *selection, int32_t vcpu);
/* By kind of event, --ev-name, --class and --no-idle. */
bool selection_has_reason(const struct selection *selection, const struct reason *reason);

/* Whether any of the parts was given, so that it may leave something out. */
bool selection_narrows(const struct selection *selection, unsigned parts);
/* Whether any of the parts asks for something, rather than only leaving something out. */
bool selection_names(const struct selection *selection, unsigned parts);
/* Whether the part asks for one name, with no wildcard. */
bool selection_names_one(const struct selection *selection, enum selection_part part);
/* The patterns of the part that are not negated, each as an item that can stand alone. */
struct strings selection_wanted(const struct selection *selection, enum selection_part part,
				struct arena *arena);
/* The keys that --label tests, and those that --vm-label does. */
struct strings selection_label_keys(const struct selection *selection, struct arena *arena);
struct strings selection_vm_label_keys(const struct selection *selection, struct arena *arena);

/* A copy in which those parts select all. */
struct selection selection_without(const struct selection *selection, unsigned parts);
/* `first`, with what `second` was given in its place; labels key by key. */
struct selection selection_override(const struct selection *first, const struct selection *second,
				    struct arena *arena);
/* Whether both have the same patterns for hosts, VMs and vCPUs, in any order. */
bool selection_same_machines(const struct selection *a, const struct selection *b);
/* The same for --ev-name and --class. */
bool selection_same_reasons(const struct selection *a, const struct selection *b);

/* The options that select the same as those parts, for a command line or a URL. */
const struct setting *selection_settings(const struct selection *selection, unsigned parts, size_t *count,
					 struct arena *arena);
/* Those of all parts as words for a shell, safe for a terminal; or "". */
const char *selection_text(const struct selection *selection, struct arena *arena);
/* An item that selects only `name`. */
const char *selection_literal(const char *name, struct arena *arena);
/* The item of --vm for just this VM: NAME@ID or NAME@PID, since another may have its name. */
const char *selection_vm_literal(const struct vm *vm, struct arena *arena);
/* The item of --label or --vm-label for just this value. */
const char *selection_label_literal(const struct label *label, struct arena *arena);
