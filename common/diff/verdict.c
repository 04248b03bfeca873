/*
 * verdict.c: whether the data shows that B is worse, that it is not, or neither.
 *
 * Each aspect is judged for all of B and for each CPU model, and the worst verdict stands. A regression needs
 * an interval that lies above the limit, and a pass needs all of them below it. So a B that gets worse can
 * only go from a pass, through too little data, to a regression.
 */
#include <stdlib.h>
#include <string.h>

#include "common/diff/internal.h"

#define LEAST_SAMPLES 100

static const char *const aspect_names[ASPECT_COUNT] = { "latency", "latency in A's mix of exits", "overhead",
							"waiting" };
static const double floors[ASPECT_COUNT] = {
	[ASPECT_OVERHEAD] = WORSE_OVERHEAD_FLOOR,
	[ASPECT_WAITING] = WORSE_WAITING_FLOOR,
};

/* Without overhead, a flood or a new reason shows as more time in exits than the guest's work explains. */
static void add_exit_time(struct cohort *cohort, const struct diff_series *series, const struct guest *guest)
{
	cohort->exit_ns += series->tally.sum.time_ns;
	if (series->reference)
		cohort->due_exit_ns +=
			due_count(series, guest) * reference_mean(series->reference) * guest->allowance.most;
}

static void add_guest(struct cohort *cohort, const struct side *b, const struct guest *guest)
{
	FOR_EACH_SERIES(series, b, guest) {
		*VECTOR_PUSH(&cohort->series) = series;
		if (series->subject < SUBJECT_EXITS)
			continue;
		cohort->samples += series->tally.sum.count;
		cohort->matched_samples += series->reference ? series->tally.sum.count : 0;
		if (guest->has_match && !guest->has_overhead)
			add_exit_time(cohort, series, guest);
	}
	cohort->present_ns += guest->has_match && !guest->has_overhead ? guest->seconds * NS_PER_S : 0;
}

static int by_cpu(const void *a, const void *b)
{
	return strcmp(((const struct cohort *)a)->cpu, ((const struct cohort *)b)->cpu);
}

static void form_cohorts(struct diff *diff)
{
	const struct side *b = &diff->sides[DIFF_B];
	struct keymap cpus = { 0 };

	for (const struct guest_run *run = b->runs.items; run < END_OF(&b->runs); run++) {
		diff->all.host_count++;
		for (size_t i = 0; i < run->count; i++) {
			const struct guest *guest = run->items[i];
			uint32_t number = keymap_add(&cpus, &guest->key.cpu, sizeof(guest->key.cpu));

			if (number == diff->cohorts.count)
				*VECTOR_PUSH(&diff->cohorts) =
					(struct cohort){ keymap_key(&diff->cpus, guest->key.cpu) };
			diff->cohorts.items[number].host_count +=
				!i || guest->key.cpu != run->items[i - 1]->key.cpu;
			diff->cohorts.items[number].is_in_a |=
				diff->sides[DIFF_A].hosts.items[guest->key.host].until_ns != 0;
			add_guest(&diff->cohorts.items[number], b, guest);
			add_guest(&diff->all, b, guest);
		}
	}
	keymap_release(&cpus);
	if (diff->cohorts.count)
		qsort(diff->cohorts.items, diff->cohorts.count, sizeof(struct cohort), by_cpu);
}

static enum diff_verdict judge_aspect(const struct estimate *estimate, enum aspect aspect, double limit)
{
	double floor = floors[aspect];

	if (isnan(estimate->ratio))
		return VERDICT_PASS;
	if (estimate->low > 1 + limit && (!floor || estimate->least_rise > floor))
		return VERDICT_REGRESSION;
	return estimate->high <= 1 + limit || (floor && estimate->most_rise <= floor) ? VERDICT_PASS
										      : VERDICT_UNKNOWN;
}

/* Of several reasons for the worst verdict, the first stays. */
static void worsen(struct cohort *cohort, enum diff_verdict verdict, const char *why)
{
	if (verdict > cohort->verdict) {
		cohort->verdict = verdict;
		cohort->why = why;
	}
}

static const char *aspect_text(struct diff *diff, const struct estimate *estimate, enum aspect aspect,
			       enum diff_verdict verdict, const char *where)
{
	double percent = 100 * diff->settings.gate.fail_above;

	if (verdict == VERDICT_REGRESSION && aspect == ASPECT_LATENCY)
		return arena_printf(&diff->arena, "B is more than %g%% slower%s", percent, where);
	if (verdict == VERDICT_REGRESSION)
		return arena_printf(&diff->arena, "B's %s is more than %g%% higher%s", aspect_names[aspect],
				    percent, where);
	if (isnan(estimate->high))
		return arena_printf(&diff->arena,
				    "each side needs 3 slices of time or 5 hosts%s; select a longer time",
				    where);
	return arena_printf(&diff->arena, "a rise of over %g%% in %s cannot be ruled out%s%s", percent,
			    aspect_names[aspect], where,
			    aspect != ASPECT_WAITING && worse_cold_allowance(diff->load) > 1
				    ? "; B is far quieter, so compare times of similar load"
				    : "");
}

/* Why there is nothing to judge by; or NULL. */
static const char *lack_of_matches(const struct diff *diff, const struct cohort *cohort)
{
	if (!diff->sides[DIFF_A].samples || !diff->sides[DIFF_B].samples)
		return diff->sides[DIFF_A].samples ? "B has no exits" : "A has no exits";
	if (!cohort->matched_samples)
		return "no exit of B has a match in A";
	return cohort->matched_samples < LEAST_SAMPLES ? "fewer than 100 exits of B have a match in A" : NULL;
}

static void judge_cohort(struct diff *diff, struct cohort *cohort)
{
	const struct diff_gate *gate = &diff->settings.gate;
	const char *lack = lack_of_matches(diff, cohort), *where = "";
	double limit = gate->given ? gate->fail_above : INFINITY;
	struct arena *arena = &diff->arena;

	if (cohort->cpu)
		where = *cohort->cpu ? arena_printf(arena, " on cpu=%s", cohort->cpu)
				     : " on hosts with no cpu label";
	if (lack)
		worsen(cohort, VERDICT_UNKNOWN, arena_printf(arena, "%s%s", lack, where));
	for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
		struct estimate *estimate = &cohort->estimates[aspect];
		struct estimate *over_time = &cohort->over_time[aspect];
		enum diff_verdict verdict;

		*estimate = diff_estimate(diff, &cohort->series, aspect, over_time);
		/* Three or four hosts without slices can judge one CPU model, but not all of B. */
		if (!cohort->cpu && estimate->unit_is_host && estimate->units < DIFF_LEAST_HOSTS)
			estimate->low = estimate->high = estimate->least_rise = estimate->most_rise = NAN;
		if ((lack && aspect < ASPECT_OVERHEAD) || !diff->sides[DIFF_B].samples)
			continue;
		verdict = judge_aspect(estimate, aspect, limit);
		worsen(cohort, verdict, aspect_text(diff, estimate, aspect, verdict, where));
		/* Sound hosts widen the interval over hosts, though B is worse all of the time. */
		if (judge_aspect(over_time, aspect, limit) == VERDICT_REGRESSION)
			worsen(cohort, VERDICT_REGRESSION,
			       arena_printf(arena, "%s, though its hosts differ",
					    aspect_text(diff, estimate, aspect, VERDICT_REGRESSION, where)));
	}
	if (cohort->matched_samples < WORSE_LEAST_PAIRED_SHARE * cohort->samples)
		worsen(cohort, VERDICT_UNKNOWN,
		       arena_printf(arena, "only %.0f%% of B's exits have a match in A%s",
				    100 * cohort->matched_samples / cohort->samples, where));
	if (cohort->exit_ns > (1 + limit) * cohort->due_exit_ns &&
	    cohort->exit_ns - cohort->due_exit_ns > WORSE_OVERHEAD_FLOOR * cohort->present_ns)
		worsen(cohort, VERDICT_UNKNOWN,
		       arena_printf(arena,
				    "B spends %.0f%% more time in exits%s, and no overhead tells whether it "
				    "works more",
				    100 * (cohort->exit_ns / cohort->due_exit_ns - 1), where));
}

/* Where the sides differ only in time, new hosts of a model that A lacks are no canaries. */
static bool has_only_joined(const struct diff *diff, const struct cohort *cohort)
{
	return !cohort->matched_samples && !cohort->is_in_a &&
	       selection_same_machines(diff->sides[DIFF_A].input.selection,
				       diff->sides[DIFF_B].input.selection);
}

void diff_judge(struct diff *diff)
{
	struct cohort *all = &diff->all;

	form_cohorts(diff);
	/* That a canary is dead says more than that B therefore has no exits. */
	if (diff->doubts.count)
		worsen(all, VERDICT_UNKNOWN, diff->doubts.items[0]);
	judge_cohort(diff, all);
	/* A sole CPU model has just been judged as all of B. One without exits is left to the doubts. */
	for (struct cohort *cohort = diff->cohorts.items; cohort < END_OF(&diff->cohorts); cohort++) {
		judge_cohort(diff, cohort);
		if (diff->cohorts.count > 1 && cohort->samples && !has_only_joined(diff, cohort))
			worsen(all, cohort->verdict, cohort->why);
	}
}
