/* sums.h: the arithmetic of latency: what exits took, against what the same exits should have taken. */
#pragma once

#include "aggregator/alerts/checks/usual/baselines.h"

/* Sums over the series of a scope, for one step and one kind of trouble. */
struct latency_sums {
	double exits, actual_ns, expected_ns;
	double usual_ns; /* what they take in a usual step, at their usual rates */
	/* `actual_ns` as blame goes by it, and as it would be with only the excess that has not let up. */
	double middle_ns, least_ns;
	double chance_ns; /* the excess that chance may explain: see newcomers.h */
};

/* A part of a host. */
struct host_part {
	struct watched_vm *vm; /* or NULL for all */
	uint16_t reason;
};

/* The y that the series' trend expects at the load `x`, while its guest works for `guest_ns` a second. */
float series_expect(const struct watched_vm *vm, const struct series *series, float x, float guest_ns);
/* Sets what each series of the VM is expected to take in this step, and what its habit excuses. */
void sums_prepare(const struct baselines *self, struct watched_vm *vm);

/* Moves a drift by the share `weight` of the way to the rise of one slot. */
float drift_follow(const struct baselines *self, float drift, float rise, float weight);
/* Whether there is anything to judge the series by, for a finding of this trouble. */
bool series_can_show(const struct baselines *self, enum trouble trouble, const struct watched_host *host,
		     const struct series *series);

void sums_add(struct latency_sums *sum, const struct latency_sums *part);
/* All zero if there is nothing to compare it with. */
struct latency_sums series_sums(const struct baselines *self, enum trouble trouble,
				const struct watched_host *host, const struct watched_vm *vm,
				const struct series *series);
/* Whether it is still to be searched: a finding hides its series from its own and from later troubles. */
static inline bool series_is_open(const struct series *series, enum trouble trouble)
{
	return !(series->covered & ((2 << trouble) - 1));
}
/* Sums the series that are open, or with `all` every one. */
struct latency_sums part_sums(const struct baselines *self, enum trouble trouble,
			      const struct watched_host *host, struct host_part part, bool all);

enum width { WIDTH_VM, WIDTH_HOST, WIDTH_GROUP };

/* The ratio above which a scope is bad. The wider it is and the longer it was watched, the less is noise. */
double sums_threshold(const struct rule *rule, enum trouble trouble, enum width width);

/* The level below which a ratio is calm, for a threshold. */
static inline double calm_ratio(double threshold)
{
	return (1 + threshold) / 2;
}

/* Whether the ratio is over the threshold, and not just because guests have gone quiet. */
bool sums_is_slow(const struct latency_sums *sums, double threshold);
/* The same, beyond chance and the rule's excess. `host_seconds` is the time measured, summed over hosts. */
bool sums_is_bad(const struct rule *rule, const struct latency_sums *sums, double threshold,
		 double host_seconds);
/* The exit time beyond a calm ratio. Blame goes by this weight. */
double sums_weight(const struct latency_sums *sums, double threshold);
/* Whether `whole` would be calm without `part`. */
bool sums_explains(const struct latency_sums *part, const struct latency_sums *whole, double threshold);
