/*
 * diff.h: compares two sets of summaries, A and B, like with like, and judges whether B is worse.
 *
 * A plain mean moves with the mix of exits, VMs and CPU models. So each of B's series (a reason of a VM on
 * a host) is set against what the same exits took in the most similar part of A. So are each VM's overhead
 * and waiting; worse.h says what those are.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/report/report.h"

#define DIFF_EXIT_REGRESSION 3
#define DIFF_EXIT_TOO_LITTLE_DATA 4
/* From this many hosts on, the host is the unit of the confidence interval; below it, slices of time are. */
#define DIFF_LEAST_HOSTS 5

/* A host may miss a few quanta, as when its agent restarts. */
#define DIFF_LONGEST_SILENCE_NS (3 * NS_PER_MINUTE)

/* Whether a host was without data, or without guests, for too much of its time to be called sound. */
static inline bool diff_gap_is_long(uint64_t gap_ns, uint64_t time_ns)
{
	return gap_ns >= DIFF_LONGEST_SILENCE_NS && gap_ns > time_ns / 10;
}

struct diff_gate {
	double fail_above; /* 0.2 for 20% */
	bool given;
};

struct diff_settings {
	struct diff_gate gate;
	struct strings group_by; /* empty for plain rows by reason */
	uint64_t limit;
};

/* --fail-above, --group-by and --limit. Its values are a struct diff_settings. */
extern const struct option_group diff_options;

enum { DIFF_A, DIFF_B, DIFF_SIDES };

struct diff_input {
	const struct selection *selection;
	/* The shortest slice of time, which no summary of a sliced host may outlast. */
	uint64_t slice_ns;
	uint64_t origin_ns; /* no summary starts earlier; 0 if they come in order */
	/* The names of the hosts whose time is cut into slices; NULL for all. */
	const struct keymap *sliced_hosts;
};

/* Every column but those of labels. */
extern const struct column diff_columns[];
extern const size_t diff_column_count;

struct diff;

/*
 * With `simultaneous`, a cell that both select counts only for the narrower side. Borrows what the inputs and
 * the settings point to. Fails with -EUSAGE on a key that rows cannot be grouped by.
 */
int diff_new(struct diff **out, const struct diff_input inputs[DIFF_SIDES], bool simultaneous,
	     const struct diff_settings *settings, struct error *err);
void diff_free(struct diff *diff);

/* The context for diff_add. */
void *diff_side(struct diff *diff, int side);
/* A summary_visitor. Overhead needs every kind of event, all reasons, and the measures of cells. */
int diff_add(void *side, const struct summary *summary, struct error *err);
/*
 * The three parts of diff_add, for a store that has each cheaper than all. Series need VMs but no histograms.
 * Totals need the reverse, unless VMs are selected. Losses need all the cells of a host, however merged.
 */
int diff_add_series(void *side, const struct summary *summary, struct error *err);
int diff_add_totals(void *side, const struct summary *summary, struct error *err);
int diff_add_losses(void *side, const struct summary *summary, struct error *err);

/* What became of a host of B. Its summaries cannot tell. */
enum diff_fate {
	DIFF_REPORTED,
	DIFF_RETIRED,	 /* it was ephemeral, and has ended as planned */
	DIFF_WAS_ABSENT, /* for too much of B's time */
	DIFF_DEAD,	 /* at the end of B's time */
};

void diff_set_fate(struct diff *diff, const char *host, enum diff_fate fate);
/* For people: "12 of 12 hosts reporting, ...", "before.dat". */
void diff_describe(struct diff *diff, int side, const char *format, ...) PRINTF(3);
void diff_note(struct diff *diff, const char *format, ...) PRINTF(2);
/* Keeps the gate from passing, for a cause that the summaries cannot tell. `clause` is copied. */
void diff_doubt(struct diff *diff, const char *clause);

/* Compares and prints. Returns the exit status, which is 0 without --fail-above; or a negative errno. */
int diff_print(FILE *out, struct diff *diff, const struct output *output, struct error *err);
