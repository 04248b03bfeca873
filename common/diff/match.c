/*
 * match.c: sets each series of B against the most similar part of A, and sums the outcome by the units that
 * estimate.c takes its variance from.
 */
#include <math.h>
#include <stdlib.h>

#include "common/diff/match.h"

/* A host is paired VM by VM if that covers this share of its exits. The rest are VMs that moved in. */
#define LEAST_PAIRED_SHARE 0.25
/* A VM is not set against other hosts if they lack the reasons of more than this share of its exits. */
#define MOST_FOREIGN_SHARE (1.0 / 3)

/* From the best match to the worst. */
enum match { SAME_VM, SAME_HOST, SAME_CPU, SAME_REASON, MATCH_COUNT };

static void sums_add(struct sums *sums, struct sum_key key, struct sum more)
{
	uint32_t number = keymap_add(&sums->numbers, &key, sizeof(key));

	if (number >= sums->values.count)
		*VECTOR_PUSH(&sums->values) = (struct total){ 0 };
	sums->values.items[number].terms++;
	sums->values.items[number].count += more.count;
	sums->values.items[number].time_ns += more.time_ns;
}

static struct total sums_get(const struct sums *sums, struct sum_key key)
{
	uint32_t number = keymap_find(&sums->numbers, &key, sizeof(key));

	return number < sums->values.count ? sums->values.items[number] : (struct total){ 0 };
}

static void sums_release(struct sums *sums)
{
	keymap_release(&sums->numbers);
	free(sums->values.items);
}

static struct sum_key match_key(const struct series_key *key, enum match match)
{
	/* A VM's past counts on any host with the same CPU. */
	return (struct sum_key){ { match, key->reason, match == SAME_HOST ? key->host : ANY,
				   match == SAME_VM ? key->vm : ANY,
				   match == SAME_REASON ? ANY : key->cpu } };
}

static double reference_mean_ns(const struct comparison *comparison, const struct diff_series *series,
				enum match match)
{
	struct total sum = sums_get(&comparison->reference, match_key(&series->key, match));

	return sum.time_ns > 0 ? sum.time_ns / sum.count : NAN;
}

static struct sum_key vm_key(const struct diff_series *series, bool matched)
{
	return (struct sum_key){ { series->key.host, series->key.vm, matched } };
}

static void find_matches(struct comparison *comparison)
{
	const struct side *a = &comparison->diff->sides[DIFF_A], *b = &comparison->diff->sides[DIFF_B];

	for (size_t i = 0; i < a->series.count; i++)
		for (enum match match = 0; match < MATCH_COUNT && side_keeps(a, &a->series.items[i]); match++)
			sums_add(&comparison->reference, match_key(&a->series.items[i].key, match),
				 a->series.items[i].sum);
	for (size_t i = 0; i < b->series.count; i++) {
		const struct diff_series *series = &b->series.items[i];

		if (!side_keeps(b, series))
			continue;
		comparison->diff->all_samples += series->sum.count;
		for (enum match match = 0; match < MATCH_COUNT; match++) {
			bool matched = !isnan(reference_mean_ns(comparison, series, match));

			if (match == SAME_CPU)
				sums_add(&comparison->vm_coverage, vm_key(series, matched), series->sum);
			if (!matched)
				continue;
			sums_add(&comparison->coverage, (struct sum_key){ { series->key.host, match } },
				 series->sum);
			comparison->any_cpu_is_known |= match != SAME_REASON;
		}
	}
}

/*
 * All series of a host get the same kind of match. If a VM that has just moved in fell back to a worse one,
 * it would be compared with VMs that are unlike it, so it is left out instead.
 */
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

/*
 * True for a VM of a kind that A's hosts do not run. Even the reasons that it shares with them cannot be
 * compared: the same one can be a doorbell in one kind of guest and an emulated device in another.
 */
static bool is_foreign(const struct comparison *comparison, const struct diff_series *series)
{
	double known = sums_get(&comparison->vm_coverage, vm_key(series, true)).count;
	double unknown = sums_get(&comparison->vm_coverage, vm_key(series, false)).count;

	return unknown > MOST_FOREIGN_SHARE * (known + unknown);
}

static void add_unit(struct comparison *comparison, enum match_source source, uint32_t reason, uint32_t unit,
		     struct sum sum, double mean_ns)
{
	struct sum times = { sum.count * mean_ns, sum.time_ns };

	if (!sum.count)
		return;
	sums_add(&comparison->units, (struct sum_key){ { source, reason, unit } }, times);
	sums_add(&comparison->units, (struct sum_key){ { source, ANY, unit } }, times);
}

static void add_slices(struct comparison *comparison, enum match_source source,
		       const struct diff_series *series, double mean_ns)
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
		const struct diff_series *series = &b->series.items[i];
		enum match match =
			side_keeps(b, series) ? choose_match(comparison, series->key.host) : MATCH_COUNT;
		struct sum_key key = match_key(&series->key, match);
		struct total reference = sums_get(&comparison->reference, key);
		double mean_ns;

		if (reference.time_ns <= 0 || (match == SAME_CPU && is_foreign(comparison, series)))
			continue;
		mean_ns = reference.time_ns / reference.count;
		diff->rows.items[series->key.reason].usual_ns += reference.time_ns / reference.terms;
		sums_add(&comparison->hosts, (struct sum_key){ { series->key.host } },
			 (struct sum){ series->sum.count * mean_ns, series->sum.time_ns });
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
		const struct diff_series *series = &a->series.items[i];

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

void comparison_init(struct comparison *comparison, struct diff *diff)
{
	*comparison = (struct comparison){ .diff = diff };
	find_matches(comparison);
	count_hosts(comparison);
	set_b_against_a(comparison);
	set_a_against_itself(comparison);
}

void comparison_release(struct comparison *comparison)
{
	sums_release(&comparison->reference);
	sums_release(&comparison->coverage);
	sums_release(&comparison->vm_coverage);
	sums_release(&comparison->hosts);
	sums_release(&comparison->units);
	keymap_release(&comparison->used);
}
