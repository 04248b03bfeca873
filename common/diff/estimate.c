/*
 * estimate.c: the like-for-like ratio of some of B's series, and its confidence interval.
 *
 * The ratio is the time that they took over what they would have taken at the means of their matches in A.
 * Exits are far from independent, so the interval comes from how whole units differ: hosts, or where hosts
 * are few, slices of time. It is then widened for what is unsure about A. That depends on A alone, so neither
 * end ever falls when B gets slower.
 */
#include <stdlib.h>

#include "common/diff/internal.h"
#include "common/diff/interval.h"

#define LEAST_UNITS 3

struct comparison {
	double actual_ns, expected_ns;
	double base_ns; /* what a share is of */
};

/*
 * The sums of a host, a slice of time, or all of them. Those for the lower end of the interval allow the most
 * for B's load, and those for the upper end the least.
 */
struct unit_sums {
	struct comparison lower, likely, upper;
};

/* All that one estimate is made from. */
struct evidence_sums {
	struct unit_sums whole, slices[SLICE_COUNT];
	VECTOR(struct unit_sums) hosts;
	bool lacks_slices;
	struct sum a_slices[SLICE_COUNT]; /* `count` holds the expected time */
	bool a_is_sliced;
	/* The expected time that is set against other VMs, and that of it which is against other hosts. */
	double stranger_ns, unpaired_ns;
	double a_hosts;	  /* how many those other hosts are */
	uint32_t subject; /* the index of the spread: the series' subject, or subject_count if they differ */
};

static bool is_of_aspect(const struct diff_series *series, enum aspect aspect)
{
	if (aspect == ASPECT_OVERHEAD)
		return subject_is_overhead(series->subject);
	return aspect == ASPECT_WAITING ? series->subject == SUBJECT_WAITING
					: series->subject >= SUBJECT_EXITS;
}

/* How one series enters the sums. */
struct terms {
	double weight, mean;
	struct allowance allowance;
	bool is_excused;
};

static struct terms terms_of(const struct diff_series *series, const struct guest *guest, enum aspect aspect)
{
	struct terms terms = { 1, reference_mean(series->reference), guest->allowance,
			       aspect == ASPECT_OVERHEAD && guest->is_excused };

	if (aspect == ASPECT_USUAL_MIX)
		terms.weight = series->usual_weight;
	if (aspect == ASPECT_WAITING)
		terms.allowance = (struct allowance){ 1, 1, worse_busy_allowance(guest->guest_time) };
	return terms;
}

static void comparison_add(struct comparison *into, struct sum sum, const struct terms *terms,
			   double allowance)
{
	into->actual_ns += terms->weight * sum.time_ns;
	into->expected_ns += terms->weight * sum.count * terms->mean * allowance;
	into->base_ns += sum.count;
}

/* The same time in the guest, at the overhead that is allowed. A flood thus gives the VM no more weight. */
static struct sum excused(struct sum overhead, const struct terms *terms)
{
	double share = terms->mean * terms->allowance.most;
	double working_ns = (overhead.count - overhead.time_ns) / (1 - share);

	return share < 1 ? (struct sum){ working_ns, working_ns * share } : overhead;
}

static void unit_add(struct unit_sums *unit, struct sum sum, const struct terms *terms)
{
	comparison_add(&unit->lower, terms->is_excused ? excused(sum, terms) : sum, terms,
		       terms->allowance.most);
	comparison_add(&unit->likely, sum, terms, terms->allowance.likely);
	comparison_add(&unit->upper, sum, terms, terms->allowance.least);
}

static void add_slices(struct evidence_sums *sums, const struct diff_series *series,
		       const struct terms *terms)
{
	const struct diff_tally *a = &series->reference->tally;
	double use = terms->weight * series->tally.sum.count / a->sum.count;

	for (size_t i = 0; i < SLICE_COUNT; i++)
		unit_add(&sums->slices[i], series->tally.slices[i], terms);
	if (series->reference->lacks_slices)
		return;
	sums->a_is_sliced = true;
	for (size_t i = 0; i < SLICE_COUNT; i++) {
		sums->a_slices[i].count += use * a->slices[i].count * terms->mean;
		sums->a_slices[i].time_ns += use * a->slices[i].time_ns;
	}
}

static void gather(struct evidence_sums *sums, const struct diff *diff, const series_list *list,
		   enum aspect aspect)
{
	bool *has_cpu = xcalloc(keymap_count(&diff->cpus) + 1, sizeof(bool));
	uint32_t host = UINT32_MAX;

	for (size_t i = 0; i < list->count; i++) {
		const struct diff_series *series = list->items[i];
		const struct guest *guest = guest_in_b(diff, series);
		struct terms terms;
		double expected_ns;

		if (!series->reference || !is_of_aspect(series, aspect) || series->tally.sum.count <= 0)
			continue;
		if (!sums->hosts.count)
			sums->subject = series->subject;
		else if (series->subject != sums->subject && series->subject >= SUBJECT_EXITS)
			sums->subject = subject_count(diff);
		if (!sums->hosts.count || guest->key.host != host)
			*VECTOR_PUSH(&sums->hosts) = (struct unit_sums){ 0 };
		host = guest->key.host;
		terms = terms_of(series, guest, aspect);
		unit_add(&sums->whole, series->tally.sum, &terms);
		unit_add(&sums->hosts.items[sums->hosts.count - 1], series->tally.sum, &terms);
		sums->lacks_slices |= !guest->is_sliced;
		if (!sums->lacks_slices)
			add_slices(sums, series, &terms);
		expected_ns = terms.weight * series->tally.sum.count * terms.mean * terms.allowance.likely;
		sums->stranger_ns += guest->match != SAME_VM ? expected_ns : 0;
		sums->unpaired_ns += guest->match > SAME_HOST ? expected_ns : 0;
		if (guest->match > SAME_CPU)
			sums->a_hosts = diff->sides[DIFF_A].runs.count;
		else if (guest->match == SAME_CPU && !has_cpu[guest->key.cpu])
			sums->a_hosts += diff->a_hosts_of_cpu[guest->key.cpu];
		has_cpu[guest->key.cpu] |= guest->match == SAME_CPU;
	}
	free(has_cpu);
}

/* The square of Student's t for a two-sided 95%: from the table where the series in 1 / freedom is poor. */
static double t_squared(double freedom)
{
	static const double few[] = { 12.706, 12.706, 4.303, 3.182, 2.776 };

	return pow(freedom < 5 ? few[(int)freedom]
			       : 1.96 + (2.372 + (2.823 + 2.556 / freedom) / freedom) / freedom,
		   2);
}

/* The square of the relative margin of A's means, from how its slices differ; NAN if it has too few. */
static double margin_of_slices(const struct sum *slices, size_t b_slices)
{
	double count = 0, expected_ns = 0, squares = 0;

	for (const struct sum *slice = slices; slice < slices + SLICE_COUNT; slice++) {
		count += slice->count > 0;
		expected_ns += slice->count;
		squares += pow(slice->time_ns - slice->count, 2);
	}
	if (count < LEAST_UNITS)
		return NAN;
	/* So few slices of B do not show how far they can stray, so they are taken to stray as A's do. */
	if (b_slices < DIFF_LEAST_HOSTS)
		squares *= 1 + count / b_slices;
	return t_squared(count - 1) * squares / pow(expected_ns, 2) * count / (count - 1);
}

/* The relative margins that doubt about A adds to the lower and the upper end. */
struct margins {
	double below, above;
};

static struct margins margins_of(const struct diff *diff, const struct evidence_sums *sums,
				 const struct estimate *estimate)
{
	const struct host_spread *spread = &diff->spreads[sums->subject];
	double all_ns = sums->whole.likely.expected_ns;
	double one_host = t_squared(spread->freedom) * spread->variance;
	double shared = one_host * pow(sums->unpaired_ns / all_ns, 2) / MAX(sums->a_hosts, 1), own = 0;

	if (!estimate->unit_is_host) {
		double of_slices = sums->a_is_sliced ? margin_of_slices(sums->a_slices, estimate->units) : 0;

		shared += isnan(of_slices) && sums->a_hosts >= LEAST_UNITS ? 0 : of_slices;
		/*
		 * Slices do not show how much healthy hosts differ. A host without its own past is not
		 * accused of what may be its nature. It passes on what its guests do get, whatever the cause.
		 */
		own = one_host * pow(sums->stranger_ns / all_ns, 2) / sums->hosts.count;
	}
	return (struct margins){ sqrt(shared + own), sqrt(shared) };
}

/* The interval that gives the lower end, or the upper: of the ratio, or of the rise of a share. */
static struct interval interval_of(const struct unit_sums *units, size_t count, bool is_lower, bool of_rise)
{
	struct interval_units sums = { 0 };

	for (const struct unit_sums *unit = units; unit < units + count; unit++) {
		const struct comparison *end = is_lower ? &unit->lower : &unit->upper;

		if (of_rise)
			interval_add(&sums, end->actual_ns - end->expected_ns, end->base_ns);
		else
			interval_add(&sums, end->actual_ns, end->expected_ns);
	}
	return interval_take(&sums);
}

/* Independent errors add as squares. The result still rises with both `whole` and `end`. */
static double widen_ratio(double whole, double end, double margin, int direction)
{
	if (whole <= 0 || end <= 0)
		return 0;
	return whole * exp(direction * hypot(log(end / whole), margin));
}

static void set_interval(struct estimate *estimate, const struct unit_sums *units, size_t count,
			 struct margins margins, enum aspect aspect)
{
	struct interval lower = interval_of(units, count, true, false),
			upper = interval_of(units, count, false, false);

	estimate->low = widen_ratio(lower.whole, lower.low, margins.below, -1);
	estimate->high = widen_ratio(upper.whole, upper.high, margins.above, 1);
	if (aspect < ASPECT_OVERHEAD)
		return;
	lower = interval_of(units, count, true, true);
	upper = interval_of(units, count, false, true);
	estimate->least_rise =
		lower.whole - hypot(lower.whole - lower.low, estimate->share_a * margins.below);
	estimate->most_rise =
		upper.whole + hypot(upper.high - upper.whole, estimate->share_a * margins.above);
}

static void bound(struct estimate *estimate, const struct diff *diff, const struct evidence_sums *sums,
		  enum aspect aspect)
{
	struct margins margins;

	estimate->low = estimate->high = estimate->least_rise = estimate->most_rise = NAN;
	if (estimate->units < LEAST_UNITS)
		return;
	margins = margins_of(diff, sums, estimate);
	if (!isnan(margins.above))
		set_interval(estimate, estimate->unit_is_host ? sums->hosts.items : sums->slices,
			     estimate->unit_is_host ? sums->hosts.count : SLICE_COUNT, margins, aspect);
}

struct estimate diff_estimate(const struct diff *diff, const series_list *list, enum aspect aspect,
			      struct estimate *over_time)
{
	struct evidence_sums sums = { 0 };
	const struct comparison *whole = &sums.whole.likely;
	struct estimate estimate = { 0 };

	gather(&sums, diff, list, aspect);
	estimate.ratio = whole->actual_ns / whole->expected_ns;
	estimate.share_a = whole->expected_ns / whole->base_ns;
	estimate.share_b = whole->actual_ns / whole->base_ns;
	estimate.excess_ns = whole->actual_ns - whole->expected_ns;
	for (size_t i = 0; i < SLICE_COUNT && !sums.lacks_slices; i++)
		estimate.units += sums.slices[i].likely.base_ns > 0;
	if (over_time) {
		*over_time = estimate;
		bound(over_time, diff, &sums, aspect);
	}
	if (sums.hosts.count >= (estimate.units < LEAST_UNITS ? LEAST_UNITS : DIFF_LEAST_HOSTS)) {
		estimate.unit_is_host = true;
		estimate.units = sums.hosts.count;
	}
	bound(&estimate, diff, &sums, aspect);
	free(sums.hosts.items);
	return estimate;
}
