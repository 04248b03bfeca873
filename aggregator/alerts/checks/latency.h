/*
 * latency.h: the check for rising exit latency, shared by its parts.
 *
 * It compares like with like: the time that a scope's exits took, against what the same exits would have
 * taken at their baselines. The mix of reasons, VMs and hosts can then change without moving the ratio.
 */
#pragma once

#include "aggregator/alerts/checks/baselines.h"
#include "aggregator/alerts/engine/check.h"

#define ALL_REASONS UINT16_MAX

/* Sums over the series of a scope, for one step. */
struct latency_sums {
	double exits, actual_ns, expected_ns;
	double usual_ns; /* what they take in a usual step, at their usual rates */
	/* `actual_ns` if each series had its middle, or its least, excess of the last three steps. */
	double middle_ns, least_ns;
};

/* A group and one reason, or all of them. */
struct group_sums {
	uint32_t group;
	uint16_t reason, streak;
	struct latency_sums sums;
	double capped_ns; /* `actual_ns` with no host counting for much over the threshold */
	double host_seconds;
	unsigned hosts, slow_hosts;
};

struct latency_check {
	struct check check;
	struct keymap group_keys;
	VECTOR(struct group_sums) groups;

	/* Scratch: a host's tally for each reason, all zero between uses, and the reasons that have one. */
	VECTOR(struct latency_sums) by_reason;
	VECTOR(uint16_t) reasons_seen;
	VECTOR(uint32_t) ripe_hosts;
	struct arena arena;
};

/* A part of a host. */
struct host_part {
	const struct watched_vm *vm; /* or NULL for all */
	uint16_t reason;
};

void sums_add(struct latency_sums *sum, const struct latency_sums *part);
/* All zero if it has no baseline or no exits. */
struct latency_sums series_sums(const struct rule *rule, const struct watched_vm *vm,
				const struct series *series);
/* Of the series that no finding covers; or of all. */
struct latency_sums part_sums(const struct rule *rule, const struct watched_host *host, struct host_part part,
			      bool all);

/* The level below which a ratio is calm, for a threshold. */
static inline double calm_ratio(double threshold)
{
	return (1 + threshold) / 2;
}

/* So for guests that go quiet: their few exits find cold caches, and nobody is worse off. */
bool sums_has_fallen(const struct latency_sums *sums);
/* Whether the rule's three conditions hold. `host_seconds` is the time measured, summed over hosts. */
bool sums_is_bad(const struct rule *rule, const struct latency_sums *sums, double threshold,
		 double host_seconds);
/* How much of it is beyond a calm ratio, going by the middle step. What matters most has the most. */
double sums_weight(const struct latency_sums *sums, double threshold);
/* Whether `whole` would be calm without `part`. */
bool sums_explains(const struct latency_sums *part, const struct latency_sums *whole, double threshold);

/* In survey.c: count the bad steps of every scope, and raise findings where there were enough. */
void latency_find_regressions(struct latency_check *self, const struct step *step);
/* In latency.c: makes a finding of a part of a host, which is then covered. */
void latency_raise(struct latency_check *self, struct watched_host *host, struct host_part part, bool shared,
		   const struct step *step);
/* In explain.c: */
void latency_describe(struct check *check, struct alert *alert, struct finding **findings, size_t count,
		      struct arena *arena);
/* "kernel from 6.1.0-25 to 6.1.0-26", or NULL if no label of the host changed lately. */
const char *latency_label_change(const struct baselines *baselines, const struct watched_host *host,
				 uint64_t now_ns, struct arena *arena);
