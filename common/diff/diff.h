/*
 * diff.h: compares two sets of summaries, A and B, like with like.
 *
 * A plain mean moves with the mix of exits, VMs and CPU models. So each of B's series (a reason of a VM on
 * a host) is set against what the same exits took in the most similar part of A.
 */
#pragma once

#include "common/report/report.h"

#define DIFF_EXIT_REGRESSION 3
#define DIFF_EXIT_TOO_LITTLE_DATA 4
/* From this many hosts on, the host is the unit of the confidence interval; below it, slices of time are. */
#define DIFF_LEAST_HOSTS 5

struct diff_gate {
	double fail_above; /* 0.2 for 20% */
	bool given;
};

/* --fail-above. Its values are a struct diff_gate. */
extern const struct option_group diff_options;

enum { DIFF_A, DIFF_B, DIFF_SIDES };

struct diff_input {
	const struct selection *selection;
	/* The shortest slice of time, which no summary may outlast; 0 if there are enough hosts. */
	uint64_t slice_ns;
	uint64_t origin_ns; /* no summary starts earlier; 0 if they come in order */
};

extern const struct column diff_columns[];
extern const size_t diff_column_count;

struct diff;

/* With `simultaneous`, a cell that both select counts only for the narrower side. Borrows the selections. */
struct diff *diff_new(const struct diff_input inputs[DIFF_SIDES], bool simultaneous);
void diff_free(struct diff *diff);

/* The context for diff_add. */
void *diff_side(struct diff *diff, int side);
/* A summary_visitor. */
int diff_add(void *side, const struct summary *summary, struct error *err);
/*
 * The two halves of diff_add, for a store that has each cheaper than both: series need VMs but no histograms,
 * and totals the reverse, unless VMs are selected.
 */
int diff_add_series(void *side, const struct summary *summary, struct error *err);
int diff_add_totals(void *side, const struct summary *summary, struct error *err);
/* For people: "12 of 12 hosts reporting, ...", "before.dat". */
void diff_describe(struct diff *diff, int side, const char *format, ...) PRINTF(3);
void diff_note(struct diff *diff, const char *format, ...) PRINTF(2);

/* Compares and prints. Returns the exit status, which is 0 without --fail-above. */
int diff_print(FILE *out, struct diff *diff, const struct diff_gate *gate, const struct output *output);
