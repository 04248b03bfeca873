/*
 * report.h: groups the cells of summaries into sorted rows. Every front end of both programs sits on it.
 *
 * report_new, then report_add for each summary, then report_finish; after that it is only read.
 */
#pragma once

#include "common/model/working_time.h"
#include "common/report/selection.h"
#include "common/table/table.h"

/* A zeroed one is the default report. */
struct report_shape {
	struct strings group_by, sort, fields;
	uint64_t quantum_ns, limit;
	bool histogram;
};

/* Its values are a struct report_shape. */
extern const struct option_group report_shape_options;

struct query {
	struct selection selection;
	struct report_shape shape;
	/* The summaries are one host's own, so no column names the host. */
	bool local;
	/* Their times are on a recording's clock, not the wall's. */
	bool recording_clock;
	/* People will read it: it also gathers what report_hints needs. That changes no row and no note. */
	bool wants_hints;
	/* Its reader is told of stops in another way, so no note points to them. */
	bool tells_stops;
};

/* From parsed selection_options and report_shape_options. */
struct query query_from_options(const struct options *options);

/* What the summaries must still tell apart for a report to be exact, so that a store can pick a rollup. */
struct report_needs {
	bool hosts, vms, vcpus;
	bool histograms;
	bool all_events;			  /* cells of other kinds than the selected one too */
	struct strings label_keys, vm_label_keys; /* that rows are grouped by */
	uint64_t quantum_ns;			  /* 0 unless rows are split by time */
	bool rates;	    /* some column is an average over time, and so needs report_set_schedule */
	bool cell_measures; /* the measures of cells; those of VMs always come */
	bool waits;
	bool classes;	   /* rows are grouped, sorted or selected by class, or show it */
	bool working_time; /* some column follows from it, so exits must be measured whatever is selected */
	/* It may get what common/model/totals.h makes of summaries, and none of KVM's counters. */
	bool only_totals;
};

/* report_add counts the window and the losses; whoever feeds the report fills in the rest. */
struct coverage {
	uint64_t since_ns, until_ns; /* from the first start to the last end of the data */
	uint64_t lost_events, unpaired;
	uint64_t hosts_known, hosts_reporting, missing_quanta;
	/* Hosts that had stopped cleanly, and were not back by the window's end, their grace being over. */
	uint64_t hosts_stopped;
	double unpaired_share; /* of the exits of the worst host, if that is high; else 0 */
	const char *doubt; /* why a recording may lack events that it does not count, as a clause; or NULL */
};

/* Whether hosts, quanta or events are lacking, so that the numbers may be too low. */
bool coverage_is_lacking(const struct coverage *coverage);

/* One line on how complete the data is. `local` is as in struct query. */
const char *coverage_text(const struct coverage *coverage, bool local, struct arena *arena);
/* The same as members of a JSON object, without its braces. */
void coverage_print_json_members(FILE *out, const struct coverage *coverage, bool with_hosts);

/* What the columns `hosts`, `vms` and `vcpus` count. */
enum population { POPULATION_HOSTS, POPULATION_VMS, POPULATION_VCPUS, POPULATION_COUNT };

/* The hosts, VMs and time that a row's keys cover, whatever its reason. exposure.c explains the weights. */
struct exposure {
	u128 host_ns;		      /* the time that its hosts were measured for */
	struct measures vms;	      /* the sums of its VMs' measures */
	struct working_time *working; /* NULL unless a column or a hint needs it */
	/* These two are set only if the report needs rates. */
	u128 weighted_ns[POPULATION_COUNT];
	double span_ns; /* what weighted sums are divided by */
};

/*
 * The keys that the report is not grouped by are NULL, or VCPU_NONE. A row by `vm_id` has a group or a host
 * too if its VM cannot be followed beyond that.
 */
struct row_scope {
	const char *host_group, *host, *vm, *vm_id;
	uint32_t pid;
	int32_t vcpu;
	struct labels labels, vm_labels;
	uint64_t quantum_ns; /* its start */
	struct exposure exposure;
};

/* What a row holds only if a column asks for it. */
struct row_extras {
	u128 weighted_samples;
	struct measures cells;	 /* the sums of its cells' measures */
	const struct wait *wait; /* the kind and name of a row by wait */
};

/* A row may have no samples: a VM that is stopped has none. One by wait has only a total time. */
struct row {
	struct stats stats;
	struct row_extras *extras; /* or NULL */
	const struct row_scope *scope;
	const struct reason *reason; /* or NULL */
	const char *class_name;	     /* or NULL */
	const struct moments *whole; /* what percentages are of */
	const struct report *report;
};

/* Past this many rows, report_add fails. */
#define REPORT_MAX_ROWS 5000000

struct report;

/* Borrows what `query` points to. Fails with -EUSAGE on an unknown key or column. */
int report_new(struct report **out, const struct query *query, struct error *err);
void report_free(struct report *report);
const struct query *report_query(const struct report *report);
const struct report_needs *report_needs(const struct report *report);
/* Before the first report_add: splits rows by a longer quantum than was asked for, or lowers the limit. */
void report_widen_quantum(struct report *report, uint64_t quantum_ns);
void report_limit_rows(struct report *report, size_t max_rows);
/*
 * Given the label keys that hosts have, refuses a word of --group-by that was taken for a label and is none.
 * A feeder of the fleet's summaries calls it; a local report knows its labels.
 */
int report_check_labels(struct report *report, const struct strings *keys, struct error *err);

/* Quanta of one host that have one length and no gap between them. */
struct quantum_run {
	const char *host_group, *host;
	const struct labels *labels;
	uint64_t since_ns, until_ns, quantum_ns;
	/* After `until_ns`, the host ran up to here but has not reported yet; or 0. */
	uint64_t pending_until_ns;
};

/* When the selected hosts reported. The report gets the summaries that start between the two times. */
struct schedule {
	uint64_t since_ns, until_ns;
	const struct quantum_run *runs; /* those of one host come together, in the order of their starts */
	size_t count;
};

/* A host whose quanta do not fit the rows of this part of the window, so that it needs weights there. */
struct misfit {
	const char *host;
	uint64_t since_ns, until_ns;
};

/*
 * Makes rates right where quanta do not fit the window or the rows' quantum. Without a schedule, a row's
 * rates are over the time that its hosts were measured for. Borrows the runs until report_finish.
 *
 * If there are misfits, it must come before the first summary. Otherwise it may come at any time, and
 * replaces any earlier schedule.
 */
void report_set_schedule(struct report *report, const struct schedule *schedule);
/* Each host once, by the start of its part. */
const struct misfit *report_misfits(const struct report *report, size_t *count);
/*
 * Summaries are weighted as they are added, which cannot be done for one that merges hosts. A feeder of such
 * summaries calls the first function before any. It then gives the misfits' own summaries to the second, a
 * summary_visitor that changes nothing but rates. Neither rows nor the selection may tell VMs apart.
 */
void report_postpone_weights(struct report *report);
int report_add_weights(void *report, const struct summary *summary, struct error *err);

/* A summary_visitor. Applies the selection, except for its window, and copies what it keeps. */
int report_add(void *report, const struct summary *summary, struct error *err);
/*
 * The two halves of report_add, for a store that gives only some of a host's VMs. The first takes rows from
 * the cells. The second takes the coverage, and needs all of the hosts' summaries, whole.
 */
int report_add_rows(void *report, const struct summary *summary, struct error *err);
int report_add_coverage(void *report, const struct summary *summary, struct error *err);
/* A summary_visitor that takes only names, selected or not, so that an empty report can suggest one. */
int report_add_names(void *report, const struct summary *summary, struct error *err);
bool report_wants_names(const struct report *report);
struct coverage *report_coverage(struct report *report);
/* A sentence for the reader: what is lacking, what was widened, why it is empty and where there is data. */
void report_note(struct report *report, const char *format, ...) PRINTF(2);
void report_finish(struct report *report);

/*
 * Where few rows of many survive the limit, a store can leave out of its scan what only those need:
 * histograms, and what hints show. The first function yields the needs of such a scan, or false if it would
 * spare nothing. The second takes the rest from another report, of the selection that report_narrow gives.
 * Both are finished.
 */
bool report_defer_details(struct report *report, struct report_needs *needs);
void report_take_details(struct report *report, const struct report *from);
/* The report's selection, narrowed to the hosts, VMs or VM labels of `rows`. It selects all their data. */
struct selection report_narrow(const struct report *report, const struct row *const *rows, size_t count,
			       struct arena *arena);
/* Names a row, whatever its quantum, from one report to the next. */
const char *report_row_key(const struct row *row, struct arena *arena);

/* In order, and no more than the limit. */
const struct row *report_rows(const struct report *report, size_t *count);
/* The chosen columns over those rows. */
const struct table *report_table(const struct report *report);
/*
 * Further columns that people should see beside the default ones, where the data has parts: the overhead,
 * any stopped time, and the largest part. Returns how many it has put in `columns`.
 */
#define REPORT_MAX_HINTS 3
size_t report_hints(const struct report *report, const struct column *columns[REPORT_MAX_HINTS]);
/* All that was selected, whatever the limit hides; and the same without idle exits. */
const struct moments *report_total(const struct report *report);
const struct moments *report_busy_total(const struct report *report);
/* The rate of the latter, if the report needs rates and is not split by time. */
double report_busy_rate(const struct report *report);
const struct strings *report_notes(const struct report *report);

/* The time for which a summary's host counts: with --vm or --vm-label, only while a selected VM was on it. */
u128 report_selected_ns(const struct selection *selection, const struct summary *summary);
/* Whether it has the column `hosts` in rows for which that takes several VMs of a host. */
bool report_counts_hosts_of_vms(const struct report *report);
/* If so: by how much a summary's time for some row is too long if its VMs were on the host together. */
uint64_t report_host_time_doubt_ns(const struct report *report, const struct summary *summary,
				   struct arena *arena);

/* The coverage and the window, as the lines under a table or as a JSON object. */
void report_print_coverage(FILE *out, const struct report *report, struct arena *arena);
void report_print_coverage_json(FILE *out, const struct report *report, struct arena *arena);

/* Every column but label:KEY and vm_label:KEY. Their `value` takes a struct row. */
extern const struct column report_columns[];
extern const size_t report_column_count;
/* By any spelling that column_is_called takes; or NULL. The column of a label is made in `arena`. */
const struct column *report_find_column(const char *name, struct arena *arena);
/* The items of --fields, with the five shares in the place of "parts". */
struct strings report_expand_fields(const struct strings *fields, struct arena *arena);
/* For an item of --sort, with the direction that it asks for or implies. An unknown word is a label's key. */
const struct column *report_find_sort_column(const char *text, bool *descending, struct arena *arena);
/* Whether it is a figure that every row has, rather than part of a row's name. */
bool report_column_is_measure(const struct column *column);
/* Whether it follows from the working time of a row's VMs, and not from the row's samples. */
bool report_column_is_of_working_time(const struct column *column);

/* Rows, totals, coverage and notes. With CSV, what the rows lack is said aside. */
void report_print(FILE *out, const struct report *report, const struct output *output);

/* A finished report as bytes, so that a client shows what a server computed. The caller frees `*data`. */
void report_pack(const struct report *report, uint8_t **data, size_t *size_bytes);
/* Fills a new report of the same query, and finishes it. */
int report_unpack(struct report *report, const uint8_t *data, size_t size_bytes, struct error *err);
