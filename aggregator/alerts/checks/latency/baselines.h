/*
 * baselines.h: what is usual for each (host, VM, reason), and what each did in the current step.
 *
 * Each of these is a series. There may be millions, so their history is kept in slots of several steps, as
 * 16-bit numbers.
 */
#pragma once

#include <string.h>

#include "aggregator/alerts/rules.h"
#include "common/model/vm_identity.h"

/* By default, twelve slots of five minutes make the baseline, and one more is the lag. */
#define SLOTS 13
/* An exit this long may be a pause of the VM rather than work. */
#define LONG_EXIT_NS (10 * NS_PER_MS)

/* A float that is not negative, to 0.2%. It sorts as an integer. */
typedef uint16_t small_float;

static inline small_float small_from(float number)
{
	uint32_t bits;

	memcpy(&bits, &number, sizeof(bits));
	return (bits + (1 << 14)) >> 15;
}

static inline float small_value(small_float small)
{
	uint32_t bits = (uint32_t)small << 15;
	float number;

	memcpy(&number, &bits, sizeof(number));
	return number;
}

struct series {
	/* This step. `long_squares` is the sum of squares of the cells that have a long exit. */
	float exits, time_ns, long_squares;
	float past_excess_ns[2]; /* in the last step, and the one before */
	float slot_exits, slot_time_ns;
	/* The baseline: the mean, 0 while there is none, and the exit time in a second. */
	small_float mean_ns, load_ns;
	uint16_t reason, streak;
	uint8_t slot_count;
	bool covered : 1; /* by a finding, in this step */
	bool tainted : 1; /* it was covered at some time in this slot, so the slot is not learned */
	small_float slot_means[SLOTS], slot_loads[SLOTS]; /* the newest first */
};

struct watched_vm {
	uint64_t key; /* its vm_hash */
	char *name, *id;
	uint32_t pid;
	uint64_t seen_ns;  /* the end of the last step in which it had exits */
	uint64_t known_ns; /* `seen_ns` before it last arrived, which dates its own baselines */
	uint8_t tries;	   /* steps left in which to look for newer baselines elsewhere */
	bool moved;	   /* it was seen on another host since */
	uint16_t streak;
	float seconds, slot_seconds, vcpu_seconds, runq_ns, watched_ns;
	VECTOR(struct series) series;
};

struct reason_streak {
	uint16_t reason, streak;
};

struct watched_host {
	const char *name;
	uint32_t group;
	/* Numbers of sets of labels: now, before they last changed, and in the newest summary. */
	uint32_t labels, old_labels, new_labels;
	uint64_t changed_ns, seen_ns, newest_ns;
	uint64_t idle_slots; /* that have closed since it last reported */
	double seconds;	     /* measured in this step; 0 if it has not reported */
	uint16_t streak;
	VECTOR(struct reason_streak) streaks;
	VECTOR(struct watched_vm) vms;
};

struct baselines {
	const struct rule *rule;
	uint64_t slot_ns;
	unsigned lag_slots, window_slots, least_slots;
	uint64_t learned_until_ns;
	bool has_arrivals; /* some VM of this step has `tries` left */

	struct keymap host_numbers, group_numbers, reason_numbers, label_numbers;
	VECTOR(struct watched_host) hosts;
	VECTOR(const char *) reason_names;
	VECTOR(struct labels) label_sets;
	struct arena arena;
	VECTOR(char) scratch;
};

struct baselines *baselines_new(const struct rule *rule);
void baselines_free(struct baselines *baselines);

/* These find or make. Making one may move its siblings. The last two give NULL past their limits. */
struct watched_host *baselines_host(struct baselines *baselines, const char *name, const char *group,
				    const struct labels *labels, uint64_t at_ns);
struct watched_vm *host_vm(struct watched_host *host, const struct vm *vm, size_t likely_index);
struct series *vm_series(struct watched_vm *vm, uint16_t reason, size_t likely_index);
/* The reason's number, or -1 past the limit. */
int baselines_reason(struct baselines *baselines, uint64_t key, const char *name);
struct watched_host *baselines_find_host(const struct baselines *baselines, const char *name);

/* These two return whether they closed a slot, and so changed the baselines. */
/* Once a step's summaries are in: notes which hosts and VMs are there. */
bool baselines_begin_step(struct baselines *baselines, uint64_t start_ns, uint64_t end_ns);
/* Learns from the step, and clears it. */
bool baselines_end_step(struct baselines *baselines, uint64_t end_ns);

/* Replaces the series' history with `count` slots that are all alike. */
void series_fill(const struct baselines *baselines, struct series *series, small_float mean_ns,
		 small_float load_ns, unsigned count);
/* Takes what it has done lately as its baseline. */
void series_accept(const struct baselines *baselines, const struct watched_vm *vm, struct series *series);
