/*
 * load.c: what a change of load explains.
 *
 * A guest that does less work finds colder caches, so its exits take longer, and a busier one's take less. By
 * how much is learned from A alone, where its VMs' load varies enough to show it.
 */
#include <stdlib.h>

#include "common/diff/internal.h"
#include "common/diff/interval.h"

#define LEAST_SLICES 3
/* An allowance that changes the figures by less is not worth a note. */
#define NOTABLE_ALLOWANCE 0.05

/* Adds the sums of a regression of a guest's latency on its load, both as logarithms, over its slices. */
static void regress(const struct side *side, const struct guest *guest, double *products, double *squares)
{
	const struct diff_series *work = side_series(side, guest->figures[SUBJECT_WORK]);
	double expected_ns[SLICE_COUNT] = { 0 }, actual_ns[SLICE_COUNT] = { 0 };
	double count = 0, x_sum = 0, y_sum = 0, xx_sum = 0, xy_sum = 0;

	if (!work || !guest->is_sliced)
		return;
	FOR_EACH_SERIES(series, side, guest) {
		const struct diff_tally *tally = &series->tally;

		for (size_t i = 0; i < SLICE_COUNT && series->subject >= SUBJECT_EXITS; i++) {
			expected_ns[i] += tally->slices[i].count * tally->sum.time_ns / tally->sum.count;
			actual_ns[i] += tally->slices[i].time_ns;
		}
	}
	for (size_t i = 0; i < SLICE_COUNT; i++) {
		double x = log(work->tally.slices[i].time_ns / work->tally.slices[i].count);
		double y = log(actual_ns[i] / expected_ns[i]);

		if (!isfinite(x) || !isfinite(y))
			continue;
		count++;
		x_sum += x;
		y_sum += y;
		xx_sum += x * x;
		xy_sum += x * y;
	}
	if (count < LEAST_SLICES || xx_sum - x_sum * x_sum / count < 1e-6)
		return;
	*products += xy_sum - x_sum * y_sum / count;
	*squares += xx_sum - x_sum * x_sum / count;
}

/* The exponent c of latency = load^-c, with its interval. All are 0 unless A's hosts agree that c > 0. */
static struct interval learn_cooling(const struct side *a)
{
	struct interval_units units = { 0 };
	struct interval cooling;
	bool has_enough;

	for (const struct guest_run *run = a->runs.items; run < END_OF(&a->runs); run++) {
		double products = 0, squares = 0;

		for (size_t i = 0; i < run->count; i++)
			regress(a, run->items[i], &products, &squares);
		interval_add(&units, -products, squares);
	}
	has_enough = units.count >= DIFF_LEAST_HOSTS;
	cooling = interval_take(&units);
	if (!has_enough || cooling.low <= 0)
		return (struct interval){ 0 };
	return (struct interval){ fmin(cooling.low, WORSE_STEEPEST_COOLING),
				  fmin(cooling.whole, WORSE_STEEPEST_COOLING),
				  fmin(cooling.high, WORSE_STEEPEST_COOLING) };
}

/* What some guests did, and what their matches did in as much time. */
struct load {
	struct amount {
		double now_ns, before_ns;
	} work, guest_time, exits;
};

static void load_add(struct load *load, const struct side *b, const struct guest *guest)
{
	FOR_EACH_SERIES(series, b, guest) {
		struct amount *figure = series->subject == SUBJECT_WORK ? &load->work : &load->guest_time;
		double mean = series->reference ? reference_mean(series->reference) : 0;

		/* Another CPU model may take fewer exits for the same work. */
		if (series->reference && series->subject >= SUBJECT_EXITS && guest->match <= SAME_CPU) {
			load->exits.now_ns += series->tally.sum.count * mean;
			load->exits.before_ns += usual_count(series, guest) * mean;
		} else if (series->reference && series->subject >= SUBJECT_WORK &&
			   series->subject < SUBJECT_EXITS) {
			figure->now_ns += series->tally.sum.time_ns;
			figure->before_ns += series->tally.sum.count * mean;
		}
	}
}

static double ratio_or(struct amount amount, double otherwise)
{
	return amount.now_ns > 0 && amount.before_ns > 0 ? amount.now_ns / amount.before_ns : otherwise;
}

/* Where working time is not measured, the exits stand for it. */
static double load_ratio(const struct load *load)
{
	return ratio_or(load->work, ratio_or(load->exits, 1));
}

/* More work raises all of a guest's reasons, and a flood only some. So this is the median of their rises. */
static double common_rise(struct diff *diff, const struct guest *guest)
{
	VECTOR(double) rises = { 0 };
	double median = 1;

	FOR_EACH_SERIES(series, &diff->sides[DIFF_B], guest)
		if (series->reference && series->subject >= SUBJECT_EXITS)
			*VECTOR_PUSH(&rises) = series->tally.sum.count / usual_count(series, guest);
	if (rises.count)
		median = lower_median(rises.items, rises.count);
	free(rises.items);
	return median;
}

/*
 * The load at which a VM does its typical piece of work, over its mean load. That is 1 for steady work, and 4
 * for a VM that works a quarter of the time. Slices are first merged to the length of the other side's.
 */
static double burstiness(const struct diff_tally *work, uint64_t slice_ns, uint64_t other_slice_ns)
{
	struct sum merged[SLICE_COUNT] = { 0 };
	double logarithms = 0;

	for (size_t i = 0; i < SLICE_COUNT; i++)
		sum_add(&merged[i * slice_ns / MAX(slice_ns, other_slice_ns)], work->slices[i]);
	for (const struct sum *slice = merged; slice < merged + SLICE_COUNT; slice++)
		logarithms += slice->time_ns > 0 ? slice->time_ns * log(slice->time_ns / slice->count) : 0;
	return exp(logarithms / work->sum.time_ns) * work->sum.count / work->sum.time_ns;
}

/* Caches are as warm in a few jobs as in many, so this corrects a guest's mean load. NAN if it is unknown. */
static double change_of_burstiness(const struct diff *diff, const struct guest *guest)
{
	const struct side *a = &diff->sides[DIFF_A], *b = &diff->sides[DIFF_B];
	const struct diff_series *work = side_series(b, guest->figures[SUBJECT_WORK]);

	if (guest->match != SAME_VM || !guest->is_sliced || !work || !work->reference ||
	    work->reference->lacks_slices)
		return NAN;
	return burstiness(&work->tally, b->input.slice_ns, a->input.slice_ns) /
	       burstiness(&work->reference->tally, a->input.slice_ns, b->input.slice_ns);
}

/* The geometric mean of those that are known. It stands for the guests of hosts that are not sliced. */
static double typical_change_of_burstiness(const struct diff *diff)
{
	const struct side *b = &diff->sides[DIFF_B];
	double logarithms = 0, count = 0;

	for (const struct guest *guest = b->guests.items; guest < END_OF(&b->guests); guest++) {
		double logarithm = log(change_of_burstiness(diff, guest));

		logarithms += isfinite(logarithm) ? logarithm : 0;
		count += isfinite(logarithm) != 0;
	}
	return exp(logarithms / fmax(count, 1));
}

static void allow(struct diff *diff, struct guest *guest, const struct load *load, struct interval cooling,
		  double typical_change)
{
	double change = guest->is_sliced ? change_of_burstiness(diff, guest) : typical_change;
	double ratio = load_ratio(load) * (isfinite(change) ? change : 1);
	double likely = pow(ratio, -cooling.whole), gentle = pow(ratio, -cooling.low);

	guest->allowance = (struct allowance){
		.least = fmin(gentle, likely),
		.likely = likely,
		.most = ratio > 1 ? gentle : fmax(pow(ratio, -cooling.high), worse_cold_allowance(ratio)),
	};
	guest->guest_time = ratio_or(load->guest_time, 1);
	guest->busier = fmax(1, load->work.before_ns > 0 ? load_ratio(load) : common_rise(diff, guest));
}

/* The exits of one reason on one host. */
struct reason_count {
	double now, usual;
};

static struct reason_count count_of(const struct diff_series *series, const struct guest *guest)
{
	if (!series->reference)
		return (struct reason_count){ 0 };
	return (struct reason_count){ series->tally.sum.count, usual_count(series, guest) };
}

/*
 * Strangers are set against a mean of many VMs, which holds only for their own mix. So the strangers of a
 * host share one weight for each reason. `counts` is scratch space, with a place for each subject.
 */
static void weigh_host(const struct side *b, const struct guest_run *run, struct reason_count *counts)
{
	for (struct guest **guest = run->items; guest < END_OF(run); guest++)
		FOR_EACH_SERIES(series, b, *guest)
			counts[series->subject] = (struct reason_count){ 0 };
	for (struct guest **guest = run->items; guest < END_OF(run); guest++) {
		FOR_EACH_SERIES(series, b, *guest) {
			struct reason_count own = count_of(series, *guest);

			counts[series->subject].now += own.now;
			counts[series->subject].usual += own.usual;
		}
	}
	for (struct guest **guest = run->items; guest < END_OF(run); guest++) {
		FOR_EACH_SERIES(series, b, *guest) {
			struct reason_count count = (*guest)->match == SAME_VM ? count_of(series, *guest)
									       : counts[series->subject];

			series->usual_weight = fmin(1, count.usual / count.now);
		}
	}
}

/*
 * Against other VMs than itself, one VM's high overhead may be what it always had. Each CPU model has its own
 * such VM, or one that got worse would be excused in place of another model's, and save its own model.
 */
static void excuse_worst_strangers(struct diff *diff)
{
	const struct side *b = &diff->sides[DIFF_B];
	size_t cpu_count = keymap_count(&diff->cpus);
	struct guest **worst = ARENA_NEW(&diff->arena, struct guest *, cpu_count);
	double *most_ns = ARENA_NEW(&diff->arena, double, cpu_count);

	for (struct diff_series *series = b->series.items; series < END_OF(&b->series); series++) {
		struct guest *guest = &b->guests.items[series->guest];
		double allowed_ns;

		if (!subject_is_overhead(series->subject) || !series->reference || guest->match == SAME_VM)
			continue;
		allowed_ns =
			series->tally.sum.count * reference_mean(series->reference) * guest->allowance.most;
		if (series->tally.sum.time_ns - allowed_ns > most_ns[guest->key.cpu]) {
			most_ns[guest->key.cpu] = series->tally.sum.time_ns - allowed_ns;
			worst[guest->key.cpu] = guest;
		}
	}
	for (size_t cpu = 0; cpu < cpu_count; cpu++)
		if (worst[cpu])
			worst[cpu]->is_excused = true;
}

/* `allowance` is the mean of the guests' likely ones. */
static void note_load(struct diff *diff, double load, double allowance)
{
	if (fabs(allowance - 1) > NOTABLE_ALLOWANCE)
		diff_note(
			diff,
			"At its load, B's exits should take %.2f times as long as A's, which is allowed for.",
			allowance);
	else if (worse_cold_allowance(load) > 1)
		diff_note(diff, "B has only %.2g%% of A's load, and rare exits are slower by nature.",
			  100 * load);
}

void diff_allow_for_load(struct diff *diff)
{
	const struct side *b = &diff->sides[DIFF_B];
	struct interval cooling = learn_cooling(&diff->sides[DIFF_A]);
	struct reason_count *counts = ARENA_NEW(&diff->arena, struct reason_count, subject_count(diff));
	double typical_change = typical_change_of_burstiness(diff);
	struct load all = { 0 };
	struct amount allowed = { 0 };

	for (const struct guest_run *run = b->runs.items; run < END_OF(&b->runs); run++) {
		struct load host = { 0 };

		weigh_host(b, run, counts);
		for (size_t i = 0; i < run->count; i++) {
			load_add(&host, b, run->items[i]);
			load_add(&all, b, run->items[i]);
		}
		for (struct guest **guest = run->items; guest < END_OF(run); guest++) {
			struct load own = { 0 };

			/* Beside a mean of other VMs, one VM is merely large or small. */
			load_add(&own, b, *guest);
			allow(diff, *guest, (*guest)->match == SAME_VM ? &own : &host, cooling,
			      typical_change);
			allowed.now_ns += own.exits.now_ns * (*guest)->allowance.likely;
			allowed.before_ns += own.exits.now_ns;
		}
	}
	excuse_worst_strangers(diff);
	diff->load = load_ratio(&all);
	note_load(diff, diff->load, ratio_or(allowed, 1));
}
