/* sums.h: the arithmetic of the latency rule: what exits took, against what they would at their baselines. */
#pragma once

#include "aggregator/alerts/checks/latency/baselines.h"

#define ALL_REASONS UINT16_MAX

/* Sums over the series of a scope, for one step. */
struct latency_sums {
	double exits, actual_ns, expected_ns;
	double usual_ns; /* what they take in a usual step, at their usual rates */
	/* `actual_ns` if each series had its middle, or its least, excess of the last three steps. */
	double middle_ns, least_ns;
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
/* Sums the series that no finding covers, or with `all` every one. */
struct latency_sums part_sums(const struct rule *rule, const struct watched_host *host, struct host_part part,
			      bool all);

/* The level below which a ratio is calm, for a threshold. */
static inline double calm_ratio(double threshold)
{
	return (1 + threshold) / 2;
}

/*
 * True if the total exit time is under 90% of usual. An idle guest's exits are slower (cold caches) but cost
 * less in all, so they raise no alert.
 */
bool sums_has_fallen(const struct latency_sums *sums);
/*
 * True if the ratio is over the threshold, the excess is at least the rule's, and the total has not fallen.
 * `host_seconds` is the time measured, summed over hosts.
 */
bool sums_is_bad(const struct rule *rule, const struct latency_sums *sums, double threshold,
		 double host_seconds);
/* The exit time beyond a calm ratio, in the middle one of the last three steps. Blame goes by this weight. */
double sums_weight(const struct latency_sums *sums, double threshold);
/* Whether `whole` would be calm without `part`. */
bool sums_explains(const struct latency_sums *part, const struct latency_sums *whole, double threshold);
