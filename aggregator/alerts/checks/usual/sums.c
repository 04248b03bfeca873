/* sums.c: the arithmetic of latency. */
#include "aggregator/alerts/checks/usual/sums.h"

#include "common/diff/worse.h"

/* An excess that this few exits account for may be a pause, which catches one exit on each vCPU. */
#define FEW_EXITS 64
/* The share of its vCPUs' time at which a series is what holds its guest back. */
#define SATURATED 0.5
/* A total under this share of the usual has fallen: exits find cold caches, but cost less in all. */
#define FALLEN 0.9
/* Which guests happen to run moves the newcomers' drift too. It must pass this many standard errors. */
#define ERRORS 4
/* With fewer newcomers in DRIFT_HOURS, they could only blur what the host's other series show. */
#define LEAST_NEWCOMERS 10

void sums_add(struct latency_sums *sum, const struct latency_sums *part)
{
	sum->exits += part->exits;
	sum->actual_ns += part->actual_ns;
	sum->expected_ns += part->expected_ns;
	sum->usual_ns += part->usual_ns;
	sum->middle_ns += part->middle_ns;
	sum->least_ns += part->least_ns;
	sum->chance_ns += part->chance_ns;
}

float series_expect(const struct watched_vm *vm, const struct series *series, float x, float guest_ns)
{
	const struct load_trend *work = &vm->costs[COST_OVERHEAD].trend;
	float y = trend_expect(&series->trend, x, WORSE_STEEPEST_COOLING);

	/* More exits for the same work need not be any faster. */
	if (guest_ns && work->hours)
		x = MIN(x, series->trend.x + logf(guest_ns) - work->x);
	return MAX(y, trend_expect(&series->trend, x, WORSE_STEEPEST_COOLING));
}

static float expect_now(const struct watched_vm *vm, const struct series *series)
{
	return series_expect(vm, series, logf(series->exits / vm->seconds), vm->guest_ns / vm->seconds);
}

static struct latency_sums sudden_sums(const struct rule *rule, const struct watched_vm *vm,
				       const struct series *series)
{
	double now = series->time_ns - series->expected_ns,
	       usual_ns = small_value(series->load_ns) * vm->seconds;
	double last = rule->for_ns > rule->step_ns ? series->past_excess_ns[0] : now;
	double before = rule->for_ns > 2 * rule->step_ns ? series->past_excess_ns[1] : last;

	/*
	 * A snapshot or a migration stops a VM once. Backups stop one VM after another, which looks like a
	 * host that stays slow. So a few long exits count only as far as this series had them last step too.
	 */
	if (now > 0 && now * now < FEW_EXITS * (double)series->long_squares)
		now = MIN(now, MAX(last, 0));
	/* A guest that does little but exit makes fewer exits when they slow down, and has not gone quiet. */
	if (series->time_ns > SATURATED * NS_PER_S * MAX(vm->vcpu_seconds, vm->seconds))
		usual_ns = MIN(usual_ns, series->time_ns);
	return (struct latency_sums){
		.exits = series->exits,
		.actual_ns = series->expected_ns + now,
		/* A habit keeps trouble from being found, but it ends no alert. */
		.expected_ns = series->expected_ns +
			       (series_is_open(series, TROUBLE_SUDDEN) ? series->excused_ns : 0),
		.usual_ns = usual_ns,
		.middle_ns = series->expected_ns + MAX(MIN(now, last), MIN(MAX(now, last), before)),
		.least_ns = series->expected_ns + MIN(now, MIN(last, before)),
	};
}

/* Sets `expected_ns`. Returns the least that the hour or the days expect, by which a habit is measured. */
static float expect_series(const struct watched_vm *vm, struct series *series)
{
	float mean_ns = small_value(series->mean_ns), now, then, least_ns;

	if (series->trend.hours < PAST_HOURS)
		return series->expected_ns = series->exits * mean_ns;
	/* If the load has fallen since the hour's baseline, days of history know what that does. */
	now = expect_now(vm, series);
	then = trend_expect(&series->trend, logf(small_value(series->load_ns) / mean_ns),
			    WORSE_STEEPEST_COOLING);
	series->expected_ns = series->exits * mean_ns * expf(fmaxf(now - then, 0));
	least_ns = MIN(series->expected_ns, series->exits * expf(now + series->drift));
	/* That exits should have got faster starts no alert, but it keeps one going. */
	if (series->was_sudden)
		series->expected_ns = MAX(least_ns, series->expected_ns * expf(fminf(now - then, 0)));
	return least_ns;
}

void sums_prepare(const struct baselines *self, struct watched_vm *vm)
{
	double whole_ns = 0, rise_ns = 0, clear_rise_ns = 0, threshold = self->rule->group_ratio, excused_ns;
	bool is_alerting = false;

	FOR_EACH_SERIES(series, vm) {
		float least_ns = series->exits && series->mean_ns ? expect_series(vm, series) : 0;
		struct latency_sums sums;

		whole_ns += least_ns;
		is_alerting |= series->was_sudden;
		if (!least_ns || series->time_ns <= calm_ratio(threshold) * least_ns)
			continue;
		sums = sudden_sums(self->rule, vm, series);
		if (series->trend.hours < PAST_HOURS && !sums_is_slow(&sums, 1))
			continue;
		if (sums.least_ns > calm_ratio(threshold) * series->expected_ns)
			rise_ns += series->excused_ns = sums.actual_ns - series->expected_ns;
		if (sums.least_ns > threshold * least_ns)
			clear_rise_ns += sums.least_ns - least_ns;
	}
	if (!whole_ns)
		return;
	excused_ns = habit_note(&vm->habits[HABIT_LATENCY], clear_rise_ns / whole_ns, is_alerting,
				self->step->start_ns) *
		     whole_ns;
	FOR_EACH_SERIES(series, vm)
		series->excused_ns *= excused_ns < rise_ns ? excused_ns / rise_ns : 1;
}

/* `drift` is weighed by the series' mean rate, so trouble outlasts the night, and no burst outweighs it. */
static struct latency_sums drift_sums(const struct watched_vm *vm, const struct series *series)
{
	double exits = expf(series->trend.x + series->trend.xx / 2) * vm->seconds;
	double expected_ns = exits * expf(series->trend.y), actual_ns = expected_ns * expf(series->drift);
	double now = series->time_ns / series->exits / expf(expect_now(vm, series));

	return (struct latency_sums){ exits, actual_ns, expected_ns, 0, actual_ns, now * expected_ns };
}

/* One wild slot, as of a pause, must not weigh for hours. */
float drift_follow(const struct baselines *self, float drift, float rise, float weight)
{
	float most = logf(self->rule->ratio);

	return drift + weight * MAX(-most, MIN(rise - drift, most));
}

/* Whether a trend, and a drift of so many hours, can show the trouble. */
static bool drift_is_ready(const struct baselines *self, enum trouble trouble,
			   const struct watched_host *host, const struct load_trend *trend, float drift_hours,
			   bool is_found)
{
	uint64_t now_ns = self->step->end_ns;
	double since_hours = (double)(now_ns - MIN(now_ns, host->changed_ns ?: now_ns)) / NS_PER_HOUR;

	/* What was found is followed through new labels, which may be those of the cure. */
	if (is_found && drift_hours && trend->hours >= self->warm_up_hours)
		return true;
	if (trouble != TROUBLE_ROLLOUT)
		return drift_hours >= DRIFT_HOURS && trend->hours >= PAST_HOURS;
	/* A trend that began after its host's labels changed cannot tell what the change did. */
	return drift_hours >= self->warm_up_hours &&
	       trend->hours >= MIN(since_hours + self->warm_up_hours, TREND_YOUTH_HOURS);
}

static bool has_newcomers(const struct baselines *self, const struct watched_host *host)
{
	const struct newcomers *all = &host->newcomers;

	return all->trend.hours >= self->warm_up_hours &&
	       all->unit_error * all->unit_error * LEAST_NEWCOMERS <= DRIFT_HOURS;
}

static struct latency_sums lent_sums(const struct newcomers *all, const struct series *series, bool is_found)
{
	float expected_ns = series->time_ns / expf(all->drift);
	float chance = is_found ? 0 : ERRORS * all->error / sqrtf(all->drift_hours);

	return (struct latency_sums){ .exits = series->exits,
				      .actual_ns = series->time_ns,
				      .expected_ns = expected_ns,
				      .middle_ns = series->time_ns,
				      .least_ns = expected_ns * expf(all->last),
				      .chance_ns = expected_ns * expm1f(chance) };
}

bool series_can_show(const struct baselines *self, enum trouble trouble, const struct watched_host *host,
		     const struct series *series)
{
	if (trouble == TROUBLE_SUDDEN)
		return series->mean_ns;
	if (trouble == TROUBLE_UNLIKE_PEERS)
		return series->trend.hours < PAST_HOURS;
	return series->trend.hours >= self->warm_up_hours || has_newcomers(self, host);
}

struct latency_sums series_sums(const struct baselines *self, enum trouble trouble,
				const struct watched_host *host, const struct watched_vm *vm,
				const struct series *series)
{
	const struct newcomers *all = &host->newcomers;
	bool is_found = series->covered >> trouble & 1;

	if (!(trouble == TROUBLE_SUDDEN ? series->expected_ns : series->exits))
		return (struct latency_sums){ 0 };
	if (trouble == TROUBLE_SUDDEN)
		return sudden_sums(self->rule, vm, series);
	if (drift_is_ready(self, trouble, host, &series->trend, vm->drift_hours, false))
		return drift_sums(vm, series);
	/* A series that began during the trouble has learned it as usual, so its own drift comes last. */
	if (series->trend.hours < PAST_HOURS && has_newcomers(self, host) &&
	    drift_is_ready(self, trouble, host, &all->trend, all->drift_hours, is_found))
		return lent_sums(all, series, is_found);
	if (drift_is_ready(self, trouble, host, &series->trend, vm->drift_hours, is_found))
		return drift_sums(vm, series);
	return (struct latency_sums){ 0 };
}

struct latency_sums part_sums(const struct baselines *self, enum trouble trouble,
			      const struct watched_host *host, struct host_part part, bool all)
{
	struct watched_vm *const *vms = part.vm ? &part.vm : host->running.items;
	struct latency_sums sum = { 0 }, sums;

	for (size_t i = 0; i < (part.vm ? 1 : host->running.count); i++) {
		FOR_EACH_SERIES(series, vms[i]) {
			if ((!all && !series_is_open(series, trouble)) ||
			    (part.reason != ALL_REASONS && part.reason != series->reason))
				continue;
			sums = series_sums(self, trouble, host, vms[i], series);
			sums_add(&sum, &sums);
		}
	}
	return sum;
}

double sums_threshold(const struct rule *rule, enum trouble trouble, enum width width)
{
	if (trouble == TROUBLE_ROLLOUT)
		return width == WIDTH_GROUP ? 1 + 0.4 * (rule->group_ratio - 1) : INFINITY;
	if (trouble == TROUBLE_DRIFT && width != WIDTH_VM)
		return calm_ratio(width == WIDTH_GROUP ? rule->group_ratio : rule->ratio);
	return width == WIDTH_GROUP ? rule->group_ratio : rule->ratio;
}

bool sums_is_slow(const struct latency_sums *sums, double threshold)
{
	return sums->actual_ns > threshold * sums->expected_ns && sums->actual_ns >= FALLEN * sums->usual_ns;
}

bool sums_is_bad(const struct rule *rule, const struct latency_sums *sums, double threshold,
		 double host_seconds)
{
	return sums_is_slow(sums, threshold) &&
	       sums->actual_ns - sums->expected_ns >= MAX(rule->excess_ns * host_seconds, sums->chance_ns);
}

double sums_weight(const struct latency_sums *sums, double threshold)
{
	return sums->middle_ns - calm_ratio(threshold) * sums->expected_ns;
}

bool sums_explains(const struct latency_sums *part, const struct latency_sums *whole, double threshold)
{
	/* The slack is for rounding, where the part is all there is. */
	return sums_weight(whole, threshold) - sums_weight(part, threshold) <= 1e-9 * whole->expected_ns;
}
