/*
 * estimate.c: the like-for-like ratio of a diff and its confidence interval.
 *
 * The ratio is the time that B's exits took over what they would have taken at the means of their matches
 * in A. Exits are far from independent, so its variance comes from how whole units differ: hosts, or where
 * hosts are few, slices of time. Two more sources add to it: A's own slices, and, for hosts that have no
 * past of their own in A, how much A's hosts differ from each other.
 */
#include <math.h>
#include <stdlib.h>

#include "common/diff/match.h"

#define LEAST_UNITS 3

/* Of the units of one source, for one reason or for all. */
struct spread {
	double units, actual, expected;
	double squares; /* of the units' residuals */
};

/* Fills SOURCE_COUNT spreads for each reason, and after them as many for all reasons together. */
static struct spread *measure_spreads(const struct comparison *comparison)
{
	size_t reason_count = comparison->diff->rows.count;
	struct spread *spreads = xcalloc((reason_count + 1) * SOURCE_COUNT, sizeof(*spreads));

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < comparison->units.values.count; i++) {
			const struct sum_key *key = keymap_key(&comparison->units.numbers, i);
			const struct total *unit = &comparison->units.values.items[i];
			struct spread *spread =
				&spreads[MIN(key->parts[1], reason_count) * SOURCE_COUNT + key->parts[0]];

			if (pass == 0) {
				spread->units++;
				spread->expected += unit->count;
				spread->actual += unit->time_ns;
			} else {
				spread->squares += pow(
					unit->time_ns - spread->actual / spread->expected * unit->count, 2);
			}
		}
	}
	return spreads;
}

/* The variance of the logarithm of a ratio of sums, by linearization. */
static double variance(const struct spread *spread)
{
	if (spread->units < 2 || spread->actual <= 0)
		return 0;
	return spread->squares / pow(spread->actual, 2) * spread->units / (spread->units - 1);
}

/* Student's t for a two-sided 95%: from the table where the series in 1 / freedom is poor. */
static double t_95(double freedom)
{
	static const double few[] = { 12.706, 12.706, 4.303, 3.182, 2.776 };

	return freedom < 5 ? few[(int)freedom]
			   : 1.96 + (2.372 + (2.823 + 2.556 / freedom) / freedom) / freedom;
}

static struct estimate estimate(const struct diff *diff, const struct spread *spreads, double unpaired_share)
{
	const struct spread *b = &spreads[B_UNITS], *a_hosts = &spreads[A_HOSTS];
	double ratio = b->expected > 0 ? b->actual / b->expected : NAN;
	double parts[SOURCE_COUNT] = { variance(b), variance(&spreads[A_SLICES]),
				       variance(a_hosts) * pow(unpaired_share, 2) };
	double sum = 0, weighted = 0, half_width;
	bool a_is_known = diff->unit_is_host || spreads[A_SLICES].units >= LEAST_UNITS ||
			  a_hosts->units >= LEAST_UNITS || !diff->sides[DIFF_A].input.slice_ns;

	if (b->units < LEAST_UNITS || !a_is_known)
		return (struct estimate){ ratio, NAN, NAN };
	/*
	 * Slices of time do not show how much healthy hosts differ from each other. So each of B's few hosts
	 * is taken to vary as much as a single host of A does.
	 */
	if (!diff->unit_is_host && diff->unpaired_hosts)
		parts[A_HOSTS] *= 1 + a_hosts->units / diff->unpaired_hosts;
	for (int source = 0; source < SOURCE_COUNT; source++) {
		sum += parts[source];
		weighted += parts[source] > 0 ? pow(parts[source], 2) / (spreads[source].units - 1) : 0;
	}
	/* Welch and Satterthwaite's degrees of freedom. */
	half_width = weighted > 0 ? t_95(pow(sum, 2) / weighted + 1e-9) * sqrt(sum) : 0;
	return (struct estimate){ ratio, ratio * exp(-half_width), ratio * exp(half_width) };
}

static void find_worst_hosts(const struct comparison *comparison)
{
	struct diff *diff = comparison->diff;

	for (uint32_t i = 0; i < comparison->hosts.values.count; i++) {
		const struct sum_key *key = keymap_key(&comparison->hosts.numbers, i);
		const struct total *times = &comparison->hosts.values.items[i];
		struct host_change held = { keymap_key(&diff->names, key->parts[0]),
					    times->time_ns / times->count };

		for (size_t place = 0; place < diff->worst_count; place++) {
			struct host_change other = diff->worst[place];

			if (held.ratio > other.ratio) {
				diff->worst[place] = held;
				held = other;
			}
		}
		if (diff->worst_count < WORST_HOSTS)
			diff->worst[diff->worst_count++] = held;
	}
}

static double usual_ns(const struct diff *diff)
{
	double sum_ns = 0;

	for (size_t i = 0; i < diff->rows.count; i++)
		sum_ns += diff->rows.items[i].usual_ns;
	return sum_ns;
}

/*
 * The overall ratio is weighted by B's exits, so a flood of healthy ones can drown a slow reason. This weighs
 * by A's instead: one reason at its lower bound, less whatever the others have gained.
 */
static void find_culprit(struct diff *diff)
{
	double all_ns = usual_ns(diff), gained_ns = 0, most_ns = 0;

	for (size_t i = 0; i < diff->rows.count; i++) {
		const struct diff_row *row = &diff->rows.items[i];
		double lost_ns = row->usual_ns * (row->change.low - 1);

		if (row->change.ratio < 1)
			gained_ns += row->usual_ns * (1 - row->change.ratio);
		if (lost_ns > most_ns) {
			most_ns = lost_ns;
			diff->culprit = row->ev_name;
		}
	}
	diff->culprit_low = 1 + (most_ns - gained_ns) / all_ns;
}

static double seconds_a_host(const struct side *side)
{
	return side->seconds / keymap_count(&side->hosts);
}

void diff_estimate(struct diff *diff)
{
	struct comparison comparison;
	const struct spread *overall;
	struct spread *spreads;
	double unpaired_share;

	comparison_init(&comparison, diff);
	spreads = measure_spreads(&comparison);
	overall = &spreads[diff->rows.count * SOURCE_COUNT];
	unpaired_share = comparison.unpaired_expected > 0
				 ? comparison.unpaired_expected / overall[B_UNITS].expected
				 : 0;
	for (size_t i = 0; i < diff->rows.count; i++)
		diff->rows.items[i].change = estimate(diff, &spreads[i * SOURCE_COUNT], unpaired_share);
	diff->overall = estimate(diff, overall, unpaired_share);
	diff->unit_count = overall[B_UNITS].units;
	diff->load = overall[B_UNITS].expected / seconds_a_host(&diff->sides[DIFF_B]) /
		     (usual_ns(diff) / seconds_a_host(&diff->sides[DIFF_A]));
	find_culprit(diff);
	if (comparison.hosts.values.count > 1)
		find_worst_hosts(&comparison);
	if (diff->unpaired_hosts && overall[A_HOSTS].units < 2)
		diff_note(diff, "A has only one comparable host, so the interval cannot allow for hosts "
				"differing by nature.");
	free(spreads);
	comparison_release(&comparison);
}
