/*
 * internal.h: the inside of a diff, for the files of this folder.
 *
 * collect.c sums the summaries, and diff_print takes the other steps in order. The words:
 *
 *   guest      one VM on one host, on one side
 *   subject    a reason, or a figure of a whole VM (figures.h)
 *   series     one subject of one guest
 *   reference  the sum of those series of A that one of B is set against: its match
 *   stranger   a guest of B that is set against other VMs, since A has no past of its own
 *   slice      a stretch of a side's time
 *   shared     selected by both sides at the same time
 */
#pragma once

#include "common/diff/diff.h"
#include "common/diff/figures.h"
#include "common/diff/worse.h"
#include "common/model/part_shares.h"
#include "common/model/reason_index.h"
#include "common/model/unpaired.h"
#include "common/model/vm_identity.h"

/* Neighbouring minutes are not independent, so a longer window gets longer slices, not more of them. */
#define SLICE_COUNT 16
#define WORST_HOSTS 3
#define MOST_KEYS 8
#define NO_SERIES UINT32_MAX

/* What is judged. */
enum aspect {
	ASPECT_LATENCY,
	/* Latency with no series counted beyond its rate in A, so a flood of fast exits hides nothing. */
	ASPECT_USUAL_MIX,
	ASPECT_OVERHEAD,
	ASPECT_WAITING,
	ASPECT_COUNT
};

struct part_sums {
	double count; /* of the exits whose parts were measured */
	double time_ns[PART_COUNT];
};

struct diff_tally {
	struct sum sum;
	struct sum *slices;	 /* SLICE_COUNT, or NULL */
	struct part_sums *parts; /* or NULL */
};

/* From the best match to the worst. */
enum match { SAME_VM, SAME_HOST, SAME_CPU, SAME_REASON, SAME_CLASS, NO_MATCH };

/* The series of A that one of B is set against. */
struct reference {
	struct diff_tally tally;
	double seconds; /* that their VMs were there for */
	bool lacks_slices;
};

struct diff_series {
	uint32_t guest;
	uint32_t subject;  /* a figure, or SUBJECT_EXITS plus the number of a reason */
	uint32_t next;	   /* of the same guest, or NO_SERIES */
	uint32_t follower; /* the series whose cell came next, the last time */
	struct diff_tally tally;
	const struct reference *reference; /* in B, if it has a match */
	double usual_weight;		   /* then the share of its exits that count in A's mix */
};

/* The members are numbers in the diff's keymaps, so they mean the same on both sides. */
struct guest_key {
	uint32_t host, cpu, stay;
	uint32_t labels; /* stands for the group and the labels that rows are grouped by */
	uint32_t shared; /* whether the other side selects it too */
};

/* The factor by which a VM's load changes what is expected of it, and the ends of its interval. */
struct allowance {
	double least, likely, most;
};

/* One VM on one host, on one side. */
struct guest {
	struct guest_key key;
	uint32_t vm; /* from diff_settle on: the number of the VM's first stay */
	uint32_t first_series;
	uint32_t figures[SUBJECT_EXITS]; /* its series of each, or NO_SERIES */
	const char *name, *id;		 /* only if rows show them */
	double seconds;
	uint64_t last_exit_ns;
	bool is_sliced;

	/* The rest is for B. */
	enum match match;
	bool has_match;	   /* for some of its exits */
	bool has_overhead; /* that can be compared */
	bool is_excused;   /* its overhead may be its nature, and so cannot fail the gate */
	double busier;	   /* how many times as many exits its work explains; 1 at least */
	double guest_time; /* over that of its match */
	struct allowance allowance;
};

#define FOR_EACH_SERIES(series, side, guest)                                                \
	for (struct diff_series *series = side_series(side, (guest)->first_series); series; \
	     series = side_series(side, series->next))

/* Those of a list of guests, which is ordered by host, that have one host. */
struct guest_run {
	struct guest **items;
	size_t count;
};

struct side_host {
	uint64_t since_ns, until_ns; /* of its summaries; 0 if the side has none */
	double lost_events;
	struct unpaired_tally exits;
	bool is_own; /* the other side does not select it at the same time */
	enum diff_fate fate;
};

struct side {
	struct diff *diff;
	struct diff_input input;
	const char *description;
	struct keymap guest_numbers, series_numbers;
	VECTOR(struct guest) guests;
	VECTOR(struct diff_series) series;
	VECTOR(uint32_t) series_of_exits; /* by the numbers of series_numbers */
	VECTOR(struct side_host) hosts;	  /* by the number of the host */
	uint32_t last_series;		  /* the number of the last that got a cell, plus 1 */
	struct keymap kernels;		  /* ISA as a byte, then the release */
	/* Both are indexed by whether the data is shared. */
	u128 measured_ns[2];
	bool has_exits[2];

	/* Set by diff_settle. */
	bool drops_shared;
	VECTOR(struct guest_run) runs; /* the guests that count, by host, in the order of the hosts' names */
	double seconds;		       /* measured, summed over its hosts */
	double samples;
};

static inline struct diff_series *side_series(const struct side *side, uint32_t number)
{
	return number == NO_SERIES ? NULL : &side->series.items[number];
}

/* Some of B's series, in the order of their hosts. */
typedef VECTOR(const struct diff_series *) series_list;

/* A change from A to B with its 95% interval. Each number is NAN where it cannot be told. */
struct estimate {
	double ratio, low, high;
	/* For overhead and waiting: the two shares, and the interval of their difference. */
	double share_a, share_b, least_rise, most_rise;
	double excess_ns; /* the time that B took beyond what was expected */
	size_t units;
	bool unit_is_host;
};

enum diff_verdict { VERDICT_PASS, VERDICT_UNKNOWN, VERDICT_REGRESSION };

/* All of B, or its hosts of one CPU model. */
struct cohort {
	const char *cpu; /* NULL for all */
	series_list series;
	size_t host_count;
	bool is_in_a; /* some of its hosts are */
	double samples, matched_samples;
	/* These three are of the VMs whose overhead cannot be compared. */
	double exit_ns;
	double due_exit_ns; /* the time in exits that their work explains */
	double present_ns;
	struct estimate estimates[ASPECT_COUNT];
	struct estimate over_time[ASPECT_COUNT]; /* the same, with slices of time as the units */
	enum diff_verdict verdict;
	const char *why; /* unless it passes */
};

/* How much the hosts of one CPU model differ in A, for one subject. */
struct host_spread {
	double variance; /* of a host's ratio to the others */
	double freedom;	 /* 0 if it is not known */
};

enum key_kind { KEY_EV_NAME, KEY_CLASS, KEY_HOST, KEY_VM, KEY_VM_ID, KEY_GROUP, KEY_LABEL, KEY_VM_LABEL };

struct row_key_column {
	struct column column;
	enum key_kind kind;
	const char *label; /* its key */
	bool is_guess;	   /* a word that names no column was taken for a label */
	bool was_seen;	   /* some host or VM has the label */
};

struct grouping {
	struct row_key_column keys[MOST_KEYS];
	size_t count;
	unsigned kinds; /* a bit for each */
};

#define KEYS_OF_EXITS (1u << KEY_EV_NAME | 1u << KEY_CLASS)
#define KEYS_OF_VMS (1u << KEY_VM | 1u << KEY_VM_ID)
#define KEYS_OF_LABELS (1u << KEY_GROUP | 1u << KEY_LABEL | 1u << KEY_VM_LABEL)

/* A reason's plain statistics, by side and by whether the other side selects it too. */
struct reason_totals {
	struct stats stats[DIFF_SIDES][2]; /* diff_settle merges them into [side][0] */
};

struct host_change {
	const char *host;
	double ratio;
};

struct diff {
	struct side sides[DIFF_SIDES];
	struct diff_settings settings;
	struct grouping grouping;
	bool simultaneous;
	bool judges_whole_vms; /* all exits are selected, so overhead and waiting are compared too */
	struct keymap hosts, cpus;
	struct keymap labels; /* the values of a guest's keys, each followed by a NUL */
	struct reason_index reasons;
	VECTOR(struct reason_totals) totals; /* by the number of the reason */
	struct vm_stays *stays;
	struct strings notes;
	struct arena arena, scratch;

	/* Set by diff_match. */
	struct keymap reference_numbers;
	VECTOR(struct reference) references;
	size_t paired_hosts, unpaired_hosts;
	uint32_t *a_hosts_of_cpu;
	struct host_spread *spreads; /* by subject, and after those one for all exits */

	double load; /* set by diff_allow_for_load: B's over that of its matches */

	/* Set by diff_find_doubts, diff_judge and diff_find_worst_hosts. */
	struct cohort all;		       /* its verdict is the gate's */
	VECTOR(struct cohort) cohorts;	       /* by CPU model, in the order of their names */
	struct host_change worst[WORST_HOSTS]; /* the highest ratios first */
	size_t worst_count;
	struct strings doubts; /* clauses on hosts that keep the gate from passing */
};

static inline size_t subject_count(const struct diff *diff)
{
	return SUBJECT_EXITS + diff->totals.count;
}

static inline const struct reason *series_reason(const struct diff *diff, const struct diff_series *series)
{
	return &diff->reasons.reasons.items[series->subject - SUBJECT_EXITS];
}

static inline const struct guest *guest_in_b(const struct diff *diff, const struct diff_series *series)
{
	return &diff->sides[DIFF_B].guests.items[series->guest];
}

/* The mean of an exit, or the share that a figure is. */
static inline double reference_mean(const struct reference *reference)
{
	return fmax(reference->tally.sum.time_ns / reference->tally.sum.count, WORSE_LEAST_LEVEL);
}

/* How many exits a matched series would have had at the rate of its match. */
static inline double usual_count(const struct diff_series *series, const struct guest *guest)
{
	return series->reference->tally.sum.count / series->reference->seconds * guest->seconds;
}

/* How many its work explains. Only a VM's own past can tell that it has more. */
static inline double due_count(const struct diff_series *series, const struct guest *guest)
{
	return guest->match == SAME_VM ? usual_count(series, guest) * guest->busier : series->tally.sum.count;
}

/* Without a gate there is no verdict, unless it is that nothing can be said. */
static inline bool has_verdict(const struct diff *diff, const struct cohort *cohort)
{
	return diff->settings.gate.given || cohort->verdict == VERDICT_UNKNOWN;
}

/* To two decimals, and never -0. */
static inline double rounded_percent(double share)
{
	return round(1e4 * share) / 100 + 0.0;
}

/* grouping.c */
int grouping_choose(struct grouping *grouping, const struct strings *words, struct arena *arena,
		    struct error *err);
/* The number of the values that a VM has for the keys that are neither its host nor itself. */
uint32_t grouping_find_labels(struct diff *diff, const struct summary *summary, const struct vm *vm);
/* Refuses a guessed label that no host has, and notes any other that is unknown. */
int grouping_check_labels(struct diff *diff, struct error *err);
void grouping_list_keys(struct strings *words, struct arena *arena);

/* settle.c */
void diff_settle(struct diff *diff);
/* match.c */
void diff_match(struct diff *diff);
/* load.c: sets each guest's allowances, and the weights of its series. */
void diff_allow_for_load(struct diff *diff);
/* estimate.c: `over_time` is optional, and gets the interval by slices, however many the hosts are. */
struct estimate diff_estimate(const struct diff *diff, const series_list *list, enum aspect aspect,
			      struct estimate *over_time);
/* doubts.c */
void diff_find_doubts(struct diff *diff);
/* verdict.c */
void diff_judge(struct diff *diff);
/* worst.c */
void diff_find_worst_hosts(struct diff *diff);
/* caveats.c */
void diff_add_caveats(struct diff *diff);
/* footer.c: the two texts are NULL where there is nothing to say. */
const char *diff_verdict_text(struct diff *diff);
const char *diff_matched_text(struct diff *diff);
void diff_print_footer(FILE *out, struct diff *diff);
/* json.c */
void diff_print_json(FILE *out, struct diff *diff, const struct table *table);
/* rows.c: the rows, in order, with the columns that suit the output. */
struct table diff_arrange(struct diff *diff, const struct output *output);
/* The `value` of a key's column, whose `extra` points to the key's place in the grouping. */
struct value diff_key_value(const void *row, const struct column *column);
