/* internal.h: the inside of a report, for the files of this folder. */
#pragma once

#include "common/base/keymap.h"
#include "common/report/report.h"

#define LABEL_PREFIX "label:"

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
};

/* The `extra` of a report's column. */
struct column_traits {
	unsigned key;	    /* the bit that it sets in --group-by, if it is a key */
	unsigned shown_by;  /* it has a value only if rows are grouped by one of these; 0 for always */
	unsigned per_mille; /* of a percentile */
	const char *label_key;
	/* Orders two rows whose values are too close to tell apart as doubles. */
	int (*compare_exactly)(const struct row *a, const struct row *b);
};

struct sort_key {
	const struct column *column;
	bool descending;
};

/* All that follows from the options alone. */
struct layout {
	unsigned by;
	struct report_needs needs;
	VECTOR(const struct column *) keys, columns;
	VECTOR(struct sort_key) sort; /* ends with the keys, which break ties */
	bool default_columns, sorts_by_percentile;
};

struct report {
	struct query query;
	struct layout layout;
	struct grouper *grouper;
	size_t max_rows;
	struct arena arena;

	VECTOR(struct row) rows;
	struct table table;
	struct moments total, busy_total;
	struct coverage coverage;
	struct strings notes;
	uint64_t hidden_rows;  /* by --limit */
	uint64_t idle_samples; /* that were left out, being idle */
	bool vcpu_unknown;     /* vCPUs were asked for, and some cells do not tell them apart */
	bool unmeasured;       /* some hosts did not measure the kind of event */
};

/* layout.c */
int layout_init(struct layout *layout, const struct query *query, struct arena *arena, struct error *err);
void layout_release(struct layout *layout);

/* grouper.c: adds cells to `report->rows`. */
struct grouper *grouper_new(struct report *report);
void grouper_free(struct grouper *grouper);
int grouper_add(struct grouper *grouper, const struct summary *summary, struct error *err);

/* report.c: sorts the rows, applies the limit and fills in the table. */
void report_arrange(struct report *report);
