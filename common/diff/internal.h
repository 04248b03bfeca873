/* internal.h: the inside of a diff, for the files of this folder. */
#pragma once

#include "common/base/keymap.h"
#include "common/diff/diff.h"
#include "common/model/reason_index.h"
#include "common/model/vm_identity.h"

/* Neighbouring minutes are not independent, so a longer window gets longer slices, not more of them. */
#define SLICE_COUNT 16
#define WORST_HOSTS 3

struct sum {
	double count, time_ns;
};

/* The members are numbers in the diff's keymaps, so they mean the same on both sides. */
struct series_key {
	uint32_t host, cpu, reason;
	uint32_t vm;	 /* the number of its stay; from diff_settle on, that of the VM's first stay */
	uint32_t shared; /* whether the other side selects it too */
};

struct diff_series {
	struct series_key key;
	struct sum sum;
	struct sum *slices; /* SLICE_COUNT, or NULL */
};

struct side {
	struct diff *diff;
	struct diff_input input;
	const char *description;
	struct keymap series_numbers;
	VECTOR(struct diff_series) series;
	struct keymap hosts;   /* the numbers of those that have series */
	struct keymap kernels; /* ISA as a byte, then the release */
	/* By whether the other side selects it too. */
	u128 measured_ns[2];
	bool has[2];
	bool drops_shared;
	double seconds; /* measured, summed over its hosts */
};

/* A change as a ratio, B over A, with its 95% interval. NAN where it cannot be told. */
struct estimate {
	double ratio, low, high;
};

struct diff_row {
	const char *ev_name;		   /* set by diff_settle */
	struct stats stats[DIFF_SIDES][2]; /* by side and `shared`; merged into [side][0] in the end */
	double rate[DIFF_SIDES];	   /* exits a second, for each host; NAN for a side with no data */
	struct estimate change;
	double usual_ns; /* the time of a typical series of A, summed over the matches of B's */
};

struct host_change {
	const char *host;
	double ratio;
};

struct diff {
	struct side sides[DIFF_SIDES];
	bool simultaneous;
	struct keymap names; /* of hosts and CPU models */
	struct reason_index reasons;
	struct vm_stays *stays;
	VECTOR(struct diff_row) rows; /* by the number of the reason */
	struct strings notes;
	struct arena arena;

	/* Set by diff_estimate. */
	struct estimate overall;
	bool unit_is_host;
	size_t unit_count, paired_hosts, unpaired_hosts;
	double compared_samples, all_samples; /* of B */
	double load; /* how often B's matched exits occur, over how often their matches do */
	/* The reason that slows A's mix of exits most, and the least ratio by which it slows the whole mix.
	 */
	const char *culprit;
	double culprit_low;
	struct host_change worst[WORST_HOSTS]; /* the highest ratios first */
	size_t worst_count;
};

static inline bool side_keeps(const struct side *side, const struct diff_series *series)
{
	return !(series->key.shared && side->drops_shared);
}

/* collect.c: decides where shared cells count, and completes the rows. */
void diff_settle(struct diff *diff);
/* estimate.c */
void diff_estimate(struct diff *diff);
