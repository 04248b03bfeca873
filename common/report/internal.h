/* internal.h: the inside of a report, for the files of this folder. */
#pragma once

#include "common/base/keymap.h"
#include "common/model/unpaired.h"
#include "common/report/report.h"

#define LABEL_PREFIX "label:"
#define VM_LABEL_PREFIX "vm_label:"

/* What rows are grouped by. A column that shows a key has that key's bit in its struct column_traits. */
enum {
	BY_EV_NAME = 1 << 0,
	BY_CLASS = 1 << 1,
	BY_HOST_GROUP = 1 << 2,
	BY_HOST = 1 << 3,
	BY_VM = 1 << 4,
	BY_VM_ID = 1 << 5,
	BY_VCPU = 1 << 6,
	BY_QUANTUM = 1 << 7,
	BY_WAIT_KIND = 1 << 8,
	BY_WAIT = 1 << 9, /* always with BY_WAIT_KIND */
	BY_VM_LABEL = 1 << 10,
};

/* The `extra` of a report's column. */
struct column_traits {
	unsigned key;	    /* the bit that it sets in --group-by, if it is a key */
	unsigned shown_by;  /* it has a value only if rows are grouped by one of these; 0 for always */
	unsigned per_mille; /* of a percentile */
	bool is_rate;	    /* it is an average over time */
	uint64_t measure;   /* the bit of the measure whose sum it shows; or 0 */
	uint64_t parts;	    /* the bit of the part whose share it shows; or all, for the largest */
	bool of_samples;    /* rows by wait do not have it */
	bool of_working_time;
	const char *label_key; /* of a VM if `key` is BY_VM_LABEL, and else of a host */
	/* Orders two rows whose values are too close to tell apart as doubles. */
	int (*compare_exactly)(const struct row *a, const struct row *b);
};

static inline const struct column_traits *column_traits(const struct column *column)
{
	return column->extra;
}

struct sort_key {
	const struct column *column;
	bool descending;
};

/* All that follows from the options alone. */
struct layout {
	unsigned by;
	struct report_needs needs;
	VECTOR(const struct column *) keys, columns;
	VECTOR(struct sort_key) sort;  /* ends with the keys, which break ties */
	uint64_t measures;	       /* the set of those that columns ask for */
	struct strings guessed_labels; /* words of --group-by that are no key, and may be a label */
	uint64_t cell_measures;	       /* the set of those that rows add up, for any purpose */
	bool default_columns, sorts_by_percentile;
	bool shows_shares, shows_overhead, shows_stops, counts_hosts;
	bool hints_at_working_time;
};

/* Rows by `vm_id` alone follow VMs from host to host. */
static inline bool layout_follows_vms(const struct layout *layout)
{
	return (layout->by & (BY_VM_ID | BY_VM | BY_HOST)) == BY_VM_ID;
}

/* The names that the data has, whether selected or not. They are gathered only while report_wants_names. */
struct known_names {
	struct keymap groups, hosts, labels, vms, vm_labels, reasons;
	struct keymap vm_label_keys; /* these only while a key that rows are grouped by has not been met */
};

/* Unpaired exits, by host, or by group and kernel where hosts are merged. */
struct unpaired_places {
	struct keymap names;
	VECTOR(struct unpaired_tally) tallies;
};

/* A weight of 1. Weights are whole numbers so that their sums do not depend on the order or the level. */
#define WEIGHT_ONE (UINT64_C(1) << 32)

struct report {
	struct query query;
	struct layout layout;
	struct grouper *grouper;
	struct places *places;
	struct known_names names;
	struct unpaired_places unpaired;
	size_t max_rows;
	bool lists_names; /* so names are gathered even once there are rows */
	struct arena arena;

	VECTOR(struct row) rows;
	struct table table;
	struct moments total, busy_total;
	double busy_rate;
	struct coverage coverage;
	struct strings notes;
	uint64_t hidden_rows;  /* by --limit */
	uint64_t idle_samples; /* that were left out, being idle */
	bool vcpu_unknown;     /* vCPUs were asked for, and some cells do not tell them apart */
	bool unmeasured;       /* some hosts did not measure the kind of event */
	bool postpones_weights, defers_details;
	uint64_t unmet_vm_labels; /* a bit for each of needs.vm_label_keys that no selected VM has had */
	bool has_twins;		  /* two VMs had one name and id at the same time */
	/* Of the measures that columns ask for, those that some cell or VM had, and that some lacked. */
	uint64_t measures_found, measures_lacked;
	/* If shares are shown: the rows' time that was split into parts, and the parts that some lacks. */
	u128 split_ns;
	uint64_t parts_lacked;
	struct working_time working; /* of all selected VMs, if a column needs it */
	bool lacks_working_time;     /* it is unknown for some of them */
	bool has_stops;
	bool has_fallback_classes, has_folded_accesses, has_device_waits;
};

/* columns.c */
const struct column *label_column(const char *key, struct arena *arena);
const struct column *vm_label_column(const char *key, struct arena *arena);
/* Takes ":asc" or ":desc" off the end of `text`. Returns -1 for the first, 1 for the second, else 0. */
int cut_direction(char *text);
/* Exits a second; 0 if the report does not need rates. */
double row_rate(const struct row *row);

/* shape.c: the names that --group-by takes, and those that --sort and --fields take. */
void shape_list_keys(struct strings *words, struct arena *arena);
void shape_list_columns(struct strings *words, struct arena *arena);

/* layout.c */
int layout_init(struct layout *layout, const struct query *query, struct arena *arena, struct error *err);
void layout_release(struct layout *layout);

/* exposure.c. A place is the values of the keys that a whole summary shares: quantum, group, host, labels. */
struct places *places_new(const struct report *report);
void places_free(struct places *places);
uint32_t places_find(struct places *places, const struct summary *summary);
/* Counts the summary's time for its place. */
void places_measure(struct places *places, const struct summary *summary);
uint64_t places_weight(struct places *places, const struct summary *summary);
/* After the last summary. */
void places_finish(struct places *places);
double places_span_ns(const struct places *places, uint32_t place);

/* grouper.c: adds cells to `report->rows`. */
struct grouper *grouper_new(struct report *report);
void grouper_free(struct grouper *grouper);
int grouper_add(struct grouper *grouper, const struct summary *summary, struct error *err);
void grouper_add_weights(struct grouper *grouper, const struct summary *summary);
/* waits.c: adds the waits of the summary at hand to the rows. */
void grouper_add_waits(struct grouper *grouper);
/* completion.c */
void grouper_finish(struct grouper *grouper);
/* Where rows follow VMs, the hosts that had a VM of one of these names. An unpacked report knows none. */
struct strings grouper_hosts_of(const struct grouper *grouper, const struct keymap *vm_names,
				struct arena *arena);

/* notes.c: what a report must say beside its rows. */
#define NOTHING_MATCHED "Nothing matched"
void notes_count_unpaired(struct report *report, const struct summary *summary);
void notes_finish(struct report *report);
void notes_release(struct report *report);

/* empty.c: the first note of a report that has no rows; or NULL. */
const char *empty_reason(struct report *report);
/* Whether a list of groups, hosts or VMs could hide a mistyped name behind the rows of the others. */
bool selection_has_typed_list(const struct selection *selection, struct arena *arena);
void note_unmatched_in_lists(struct report *report);
void note_unmet_vm_labels(struct report *report);
void known_names_release(struct known_names *names);

/* order.c: sorts the rows, applies the limit and fills in the table. */
void report_arrange(struct report *report);
