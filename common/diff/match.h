/* match.h: B's exits beside what they would have taken in A, for the files of this folder. */
#pragma once

#include "common/diff/internal.h"

#define ANY UINT32_MAX

struct total {
	double count, time_ns;
	size_t terms;
};

/* Totals by key. */
struct sums {
	struct keymap numbers;
	VECTOR(struct total) values;
};

struct sum_key {
	uint32_t parts[5];
};

/* The sources of variance. In their sums, `count` holds the expected time. */
enum match_source { B_UNITS, A_SLICES, A_HOSTS, SOURCE_COUNT };

struct comparison {
	struct diff *diff;
	struct sums reference;	  /* A, by match_key */
	struct sums coverage;	  /* B's exits that have a match, by (host, match) */
	struct sums vm_coverage;  /* B's exits, by (host, VM, whether SAME_CPU has a match) */
	struct sums hosts;	  /* by B's host; `count` holds the expected time */
	struct sums units;	  /* by (source, reason or ANY, unit) */
	struct keymap used;	  /* the match_keys that B's series were set against */
	bool any_cpu_is_known;	  /* some of B has a match better than SAME_REASON */
	double unpaired_expected; /* the part of B's expected time that comes from other hosts */
};

/* Also counts the diff's hosts and matched exits. */
void comparison_init(struct comparison *comparison, struct diff *diff);
void comparison_release(struct comparison *comparison);
