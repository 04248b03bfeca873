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

#include "common/diff/internal.h"

#define LEAST_UNITS 3
/* A host is paired VM by VM if that covers this share of its exits. The rest are VMs that moved in. */
#define LEAST_PAIRED_SHARE 0.25
#define ANY UINT32_MAX

/* From the best match to the worst. */
enum match { SAME_VM, SAME_HOST, SAME_CPU, SAME_REASON, MATCH_COUNT };

/* Sums by key. */
struct sums {
	struct keymap numbers;
	VECTOR(struct sum) values;
};

struct sum_key {
	uint32_t parts[5];
};

static void sums_add(struct sums *sums, struct sum_key key, struct sum more)
{
	uint32_t number = keymap_add(&sums->numbers, &key, sizeof(key));

	if (number == sums->values.count)
		*VECTOR_PUSH(&sums->values) = (struct sum){ 0 };
	sums->values.items[number].count += more.count;
	sums->values.items[number].time_ns += more.time_ns;
}

static struct sum sums_get(const struct sums *sums, struct sum_key key)
{
	uint32_t number = keymap_find(&sums->numbers, &key, sizeof(key));

	return number < sums->values.count ? sums->values.items[number] : (struct sum){ 0 };
}

static void sums_release(struct sums *sums)
{
	keymap_release(&sums->numbers);
	free(sums->values.items);
}

static struct sum_key match_key(const struct series_key *key, enum match match)
{
	/* A VM with an id is itself on any host with the same CPU. */
	bool by_host = match == SAME_HOST || (match == SAME_VM && !key->vm_has_id);

	return (struct sum_key){ { match, key->reason, by_host ? key->host : ANY,
				   match == SAME_VM ? key->vm : ANY,
				   match == SAME_REASON ? ANY : key->cpu } };
}

/* The sources of variance. In their sums, `count` holds the expected time. */
enum source { B_UNITS, A_SLICES, A_HOSTS, SOURCE_COUNT };

/* Of the units of one source, for one reason or for all. */
struct spread {
	double units, actual, expected;
	double squares; /* of the units' residuals */
};

struct comparison {
	struct diff *diff;
	struct sums reference;	  /* A, by match_key */
	struct sums coverage;	  /* B's exits that have a match, by (host, match) */
	struct sums units;	  /* by (source, reason or ANY, unit) */
	struct keymap used;	  /* the match_keys that B's series were set against */
	bool any_cpu_is_known;	  /* some of B has a match better than SAME_REASON */
	double unpaired_expected; /* the part of B's expected time that comes from other hosts */
};

static double reference_mean_ns(const struct comparison *comparison, const struct series *series,
				enum match match)
{
	struct sum sum = sums_get(&comparison->reference, match_key(&series->key, match));

	return sum.time_ns > 0 ? sum.time_ns / sum.count : NAN;
}

static void find_matches(struct comparison *comparison)
{
	const struct side *a = &comparison->diff->sides[DIFF_A], *b = &comparison->diff->sides[DIFF_B];

	for (size_t i = 0; i < a->series.count; i++)
		for (enum match match = 0; match < MATCH_COUNT && side_keeps(a, &a->series.items[i]); match++)
			sums_add(&comparison->reference, match_key(&a->series.items[i].key, match),
				 a->series.items[i].sum);
	for (size_t i = 0; i < b->series.count; i++) {
		const struct series *series = &b->series.items[i];

		if (!side_keeps(b, series))
			continue;
		comparison->diff->all_samples += series->sum.count;
		for (enum match match = 0; match < MATCH_COUNT; match++) {
			if (isnan(reference_mean_ns(comparison, series, match)))
				continue;
			sums_add(&comparison->coverage, (struct sum_key){ { series->key.host, match } },
				 series->sum);
			comparison->any_cpu_is_known |= match != SAME_REASON;
		}
	}
}

/* One kind of match for all of a host: a worse one for a new VM would compare it with unlike ones. */
static enum match choose_match(const struct comparison *comparison, uint32_t host)
{
	double all = sums_get(&comparison->coverage, (struct sum_key){ { host, SAME_REASON } }).count;

	for (enum match match = 0; match < SAME_REASON; match++)
		if (sums_get(&comparison->coverage, (struct sum_key){ { host, match } }).count >
		    LEAST_PAIRED_SHARE * all)
			return match;
	/* Other CPU models are a match only if that is all there is, as when two models are compared. */
	return comparison->any_cpu_is_known || !all ? MATCH_COUNT : SAME_REASON;
}

static void add_unit(struct comparison *comparison, enum source source, uint32_t reason, uint32_t unit,
		     struct sum sum, double mean_ns)
{
	struct sum times = { sum.count * mean_ns, sum.time_ns };

	if (!sum.count)
		return;
	sums_add(&comparison->units, (struct sum_key){ { source, reason, unit } }, times);
	sums_add(&comparison->units, (struct sum_key){ { source, ANY, unit } }, times);
}

static void add_slices(struct comparison *comparison, enum source source, const struct series *series,
		       double mean_ns)
{
	for (uint32_t i = 0; series->slices && i < SLICE_COUNT; i++)
		add_unit(comparison, source, series->key.reason, i, series->slices[i], mean_ns);
}

static void count_hosts(struct comparison *comparison)
{
	struct diff *diff = comparison->diff;

	for (uint32_t i = 0; i < keymap_count(&comparison->coverage.numbers); i++) {
		const struct sum_key *key = keymap_key(&comparison->coverage.numbers, i);
		enum match match =
			key->parts[1] == SAME_REASON ? choose_match(comparison, key->parts[0]) : MATCH_COUNT;

		diff->paired_hosts += match <= SAME_HOST;
		diff->unpaired_hosts += match > SAME_HOST && match != MATCH_COUNT;
	}
	diff->unit_is_host = diff->paired_hosts + diff->unpaired_hosts >= DIFF_LEAST_HOSTS ||
			     !diff->sides[DIFF_B].input.slice_ns;
}

static void set_b_against_a(struct comparison *comparison)
{
	struct diff *diff = comparison->diff;
	const struct side *b = &diff->sides[DIFF_B];

	for (size_t i = 0; i < b->series.count; i++) {
		const struct series *series = &b->series.items[i];
		enum match match =
			side_keeps(b, series) ? choose_match(comparison, series->key.host) : MATCH_COUNT;
		double mean_ns = match == MATCH_COUNT ? NAN : reference_mean_ns(comparison, series, match);
		struct sum_key key = match_key(&series->key, match);

		if (isnan(mean_ns))
			continue;
		keymap_add(&comparison->used, &key, sizeof(key));
		diff->compared_samples += series->sum.count;
		comparison->unpaired_expected += match > SAME_HOST ? series->sum.count * mean_ns : 0;
		if (diff->unit_is_host)
			add_unit(comparison, B_UNITS, series->key.reason, series->key.host, series->sum,
				 mean_ns);
		else
			add_slices(comparison, B_UNITS, series, mean_ns);
	}
}

static void set_a_against_itself(struct comparison *comparison)
{
	const struct side *a = &comparison->diff->sides[DIFF_A];

	for (size_t i = 0; i < a->series.count; i++) {
		const struct series *series = &a->series.items[i];

		for (enum match match = 0; match < MATCH_COUNT && side_keeps(a, series); match++) {
			struct sum_key key = match_key(&series->key, match);
			double mean_ns;

			if (keymap_find(&comparison->used, &key, sizeof(key)) == KEYMAP_NONE)
				continue;
			mean_ns = reference_mean_ns(comparison, series, match);
			if (match > SAME_HOST)
				add_unit(comparison, A_HOSTS, series->key.reason, series->key.host,
					 series->sum, mean_ns);
			if (!comparison->diff->unit_is_host)
				add_slices(comparison, A_SLICES, series, mean_ns);
			break;
		}
	}
}

/* Fills SOURCE_COUNT spreads for each reason, and after them as many for all reasons together. */
static struct spread *measure_spreads(const struct comparison *comparison)
{
	size_t reason_count = comparison->diff->rows.count;
	struct spread *spreads = xcalloc((reason_count + 1) * SOURCE_COUNT, sizeof(*spreads));

	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < comparison->units.values.count; i++) {
			const struct sum_key *key = keymap_key(&comparison->units.numbers, i);
			const struct sum *unit = &comparison->units.values.items[i];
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

/* Of the logarithm of a ratio of sums, by linearization. */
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
	/* Slices cannot show how far B's few hosts stand from others by nature. A's hosts can. */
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

void diff_estimate(struct diff *diff)
{
	struct comparison comparison = { .diff = diff };
	const struct spread *overall;
	struct spread *spreads;
	double unpaired_share;

	find_matches(&comparison);
	count_hosts(&comparison);
	set_b_against_a(&comparison);
	set_a_against_itself(&comparison);
	spreads = measure_spreads(&comparison);
	overall = &spreads[diff->rows.count * SOURCE_COUNT];
	unpaired_share = comparison.unpaired_expected > 0
				 ? comparison.unpaired_expected / overall[B_UNITS].expected
				 : 0;
	for (size_t i = 0; i < diff->rows.count; i++)
		diff->rows.items[i].change = estimate(diff, &spreads[i * SOURCE_COUNT], unpaired_share);
	diff->overall = estimate(diff, overall, unpaired_share);
	diff->unit_count = overall[B_UNITS].units;
	if (diff->unpaired_hosts && overall[A_HOSTS].units < 2)
		diff_note(diff, "A has only one comparable host, so the interval cannot allow for hosts "
				"differing by nature.");
	free(spreads);
	sums_release(&comparison.reference);
	sums_release(&comparison.coverage);
	sums_release(&comparison.units);
	keymap_release(&comparison.used);
}
