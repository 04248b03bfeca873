/* sums.c: the arithmetic of the latency rule. */
#include "aggregator/alerts/checks/latency/sums.h"

/* An excess that this few exits account for may be a pause, which catches one exit on each vCPU. */
#define FEW_EXITS 64
/* The share of its vCPUs' time at which a series is what holds its guest back. */
#define SATURATED 0.5
/* A total has fallen if it is under this share of the usual. */
#define FALLEN 0.9

void sums_add(struct latency_sums *sum, const struct latency_sums *part)
{
	sum->exits += part->exits;
	sum->actual_ns += part->actual_ns;
	sum->expected_ns += part->expected_ns;
	sum->usual_ns += part->usual_ns;
	sum->middle_ns += part->middle_ns;
	sum->least_ns += part->least_ns;
}

/*
 * The series' usual exit time for this step. A guest that does little but exit makes fewer exits when they
 * slow down, which is not going quiet; so its usual time is capped at what it took now.
 */
static double usual_ns(const struct watched_vm *vm, const struct series *series)
{
	double usual = small_value(series->load_ns) * vm->seconds;
	bool is_saturated = series->time_ns > SATURATED * NS_PER_S * MAX(vm->vcpu_seconds, vm->seconds);

	return is_saturated ? MIN(usual, series->time_ns) : usual;
}

bool sums_has_fallen(const struct latency_sums *sums)
{
	return sums->actual_ns < FALLEN * sums->usual_ns;
}

struct latency_sums series_sums(const struct rule *rule, const struct watched_vm *vm,
				const struct series *series)
{
	double expected_ns = series->exits * small_value(series->mean_ns),
	       now = series->time_ns - expected_ns;
	double last = rule->for_ns > rule->step_ns ? series->past_excess_ns[0] : now;
	double before = rule->for_ns > 2 * rule->step_ns ? series->past_excess_ns[1] : last;

	if (!expected_ns)
		return (struct latency_sums){ 0 };
	/*
	 * A snapshot or a migration stops a VM once. Backups stop one VM after another, which looks like a
	 * host that stays slow. So a few long exits count only as far as this series had them last step too.
	 */
	if (now > 0 && now * now < FEW_EXITS * (double)series->long_squares)
		now = MIN(now, MAX(last, 0));
	return (struct latency_sums){
		.exits = series->exits,
		.actual_ns = expected_ns + now,
		.expected_ns = expected_ns,
		.usual_ns = usual_ns(vm, series),
		.middle_ns = expected_ns + MAX(MIN(now, last), MIN(MAX(now, last), before)),
		.least_ns = expected_ns + MIN(now, MIN(last, before)),
	};
}

struct latency_sums part_sums(const struct rule *rule, const struct watched_host *host, struct host_part part,
			      bool all)
{
	const struct watched_vm *first = part.vm ?: host->vms.items;
	size_t vm_count = part.vm ? 1 : host->vms.count;
	struct latency_sums sum = { 0 };

	for (size_t i = 0; i < vm_count; i++) {
		for (size_t j = 0; j < first[i].series.count; j++) {
			const struct series *series = &first[i].series.items[j];
			struct latency_sums sums;

			if ((series->covered && !all) ||
			    (part.reason != ALL_REASONS && part.reason != series->reason))
				continue;
			sums = series_sums(rule, &first[i], series);
			sums_add(&sum, &sums);
		}
	}
	return sum;
}

bool sums_is_bad(const struct rule *rule, const struct latency_sums *sums, double threshold,
		 double host_seconds)
{
	return sums->actual_ns > threshold * sums->expected_ns &&
	       sums->actual_ns - sums->expected_ns >= rule->excess_ns * host_seconds &&
	       !sums_has_fallen(sums);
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
