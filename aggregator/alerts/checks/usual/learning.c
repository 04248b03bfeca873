/* learning.c: takes the baselines from step to step, and learns from each slot as it closes. */
#include "aggregator/alerts/checks/usual/learning.h"

#include <math.h>
#include <stdlib.h>

#include "aggregator/alerts/checks/usual/newcomers.h"
#include "aggregator/alerts/checks/usual/overhead.h"
#include "aggregator/alerts/checks/usual/peers.h"
#include "aggregator/alerts/checks/usual/sums.h"

#define ARRIVAL_TRIES 5
/* A host that is out for repair comes back to its baselines. */
#define KEEP_HOST_NS (7 * NS_PER_DAY)
/* A VM with more series than this keeps only those that have exits, so that there is room for new ones. */
#define MANY_SERIES 128

/* Of an even count it takes the upper middle value, so that a baseline errs on the side of not firing. */
static small_float median(const small_float *values, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		unsigned below = 0, at_most = 0;

		for (unsigned j = 0; j < count; j++) {
			below += values[j] < values[i];
			at_most += values[j] <= values[i];
		}
		if (below <= count / 2 && count / 2 < at_most)
			return values[i];
	}
	return 0;
}

static void work_out_baseline(const struct baselines *self, struct series *series)
{
	unsigned lag = self->lag_slots, count = series->slot_count;

	count = count < lag + self->least_slots ? 0 : MIN(count - lag, self->window_slots);
	series->mean_ns = median(series->slot_means + lag, count);
	series->load_ns = median(series->slot_loads + lag, count);
}

void series_fill(const struct baselines *self, struct series *series, small_float mean_ns,
		 small_float load_ns, unsigned count)
{
	series->slot_count = MIN(count, SLOTS);
	for (unsigned i = 0; i < SLOTS; i++) {
		series->slot_means[i] = mean_ns;
		series->slot_loads[i] = load_ns;
	}
	work_out_baseline(self, series);
}

void series_accept(const struct baselines *self, const struct watched_vm *vm, struct series *series,
		   enum trouble trouble)
{
	float time_ns = series->slot_time_ns + series->time_ns, exits = series->slot_exits + series->exits;

	series->trend.y += series->drift;
	series->drift = 0;
	if (trouble != TROUBLE_SUDDEN || !series->time_ns)
		return;
	/* From now on it has a past of its own, or it would be found again as slower than its peers. */
	if (series->mean_ns && series->trend.hours) {
		series->trend.y += logf(time_ns / exits / small_value(series->mean_ns));
		series->trend.hours = MAX(series->trend.hours, PAST_HOURS);
	}
	series_fill(self, series, small_from(time_ns / exits),
		    small_from(time_ns / (vm->slot_seconds + vm->seconds)),
		    self->lag_slots + self->least_slots);
}

static void learn_series(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
			 struct series *series)
{
	float mean_ns = series->slot_time_ns / series->slot_exits, hours = vm->slot_seconds / 3600;
	float x = logf(series->slot_exits / vm->slot_seconds), y = logf(mean_ns);

	memmove(series->slot_means + 1, series->slot_means, (SLOTS - 1) * sizeof(small_float));
	memmove(series->slot_loads + 1, series->slot_loads, (SLOTS - 1) * sizeof(small_float));
	series->slot_means[0] = small_from(mean_ns);
	series->slot_loads[0] = small_from(series->slot_time_ns / vm->slot_seconds);
	series->slot_count = MIN(series->slot_count + 1, SLOTS);
	work_out_baseline(self, series);

	if (series->trend.hours >= self->warm_up_hours) {
		float rise = y - series_expect(vm, series, x, vm->slot_guest_ns / vm->slot_seconds);

		series->drift = drift_follow(self, series->drift, rise, hours / (vm->drift_hours + hours));
	}
	if (!series->tainted) {
		trend_learn(&series->trend, x, y, hours);
		peers_learn(self, host, vm, series, x, y, hours);
	}
}

/* Returns whether the VM is worth keeping. Its absence counts only while its host reports. */
static bool close_slot_of_vm(struct baselines *self, struct watched_host *host, struct watched_vm *vm)
{
	double keep_ns = self->slot_ns;
	size_t kept = 0;

	FOR_EACH_SERIES(series, vm) {
		bool is_in_use = series->slot_exits || series->exits;

		if (series->slot_exits >= LEAST_EXITS && series->slot_time_ns &&
		    !(series->tainted & 1 << TROUBLE_SUDDEN))
			learn_series(self, host, vm, series);
		series->slot_exits = series->slot_time_ns = series->tainted = 0;
		/* A VM that is off at night comes back to its days of history. */
		if (series->mean_ns && !vm->moved)
			keep_ns = fmax(keep_ns, fmax(2.0 * self->rule->baseline_ns,
						     (double)series->trend.hours * NS_PER_HOUR / 3));
		if ((is_in_use || (series->slot_count && vm->series.count <= MANY_SERIES)) &&
		    &vm->series.items[kept++] != series)
			vm->series.items[kept - 1] = *series;
	}
	vm->series.count = kept;
	overhead_learn(host, vm);
	vm->drift_hours = MIN(vm->drift_hours + vm->slot_seconds / 3600, DRIFT_HOURS);
	vm->slot_seconds = vm->slot_guest_ns = 0;
	return vm->seconds || host->seen_ns - MIN(host->seen_ns, vm->seen_ns) <= keep_ns;
}

static void forget_unused_reasons(struct baselines *self, struct watched_host *host)
{
	uint16_t *moved_to = ARENA_NEW(&self->scratch, uint16_t, host->reasons.count);
	size_t kept = 0;

	FOR_EACH_VM(vm, host)
		FOR_EACH_SERIES(series, vm)
			moved_to[series->reason] = 1;
	for (size_t i = 0; i < host->reasons.count; i++) {
		if (moved_to[i])
			host->reasons.items[moved_to[i] = kept++] = host->reasons.items[i];
		else
			free(host->reasons.items[i].name);
	}
	host->reasons.count = kept;
	FOR_EACH_VM(vm, host)
		FOR_EACH_SERIES(series, vm)
			series->reason = moved_to[series->reason];
}

static void close_slot(struct baselines *self, uint64_t now_ns)
{
	for (struct peer_level *level = self->peers.items; level < END_OF(&self->peers); level++)
		level->hours *= exp(-(double)self->slot_ns / NS_PER_HOUR / TREND_MEMORY_HOURS);
	FOR_EACH_HOST(host, self) {
		size_t kept = 0;
		bool is_gone;

		/* A day of slots must bear the clock out, so that one that jumps ahead forgets nothing. */
		host->idle_slots = host->seconds ? 0 : host->idle_slots + 1;
		is_gone = MAX(host->seen_ns, host->newest_ns) + KEEP_HOST_NS < now_ns &&
			  host->idle_slots * self->slot_ns > NS_PER_DAY;
		newcomers_learn(self, host);
		FOR_EACH_VM(vm, host) {
			if (close_slot_of_vm(self, host, vm) && !is_gone)
				host->vms.items[kept++] = vm;
			else
				vm_free(vm);
		}
		host->vms.count = kept;
		forget_unused_reasons(self, host);
	}
	self->check.unsaved = true;
}

static void note_arrival(const struct watched_host *host, struct watched_vm *vm)
{
	vm->known_ns = vm->seen_ns;
	vm->tries = ARRIVAL_TRIES;
	if (vm->seen_ns >= host->seen_ns)
		return;
	/* Its host has reported without it, so bad steps before and after are not in a row. */
	vm->streak = 0;
	FOR_EACH_SERIES(series, vm)
		series->past_excess_ns[0] = series->past_excess_ns[1] = series->streak = series->was_sudden =
			0;
}

void learning_begin_step(struct baselines *self)
{
	const struct step *step = self->step;

	/* Steps with no data are skipped, and one of them may have been the end of a slot. */
	self->ends_slot = self->learned_until_ns % self->slot_ns &&
			  self->learned_until_ns < time_floor(step->start_ns, self->slot_ns);
	if (self->ends_slot)
		close_slot(self, step->start_ns);
	self->ends_slot |= step->end_ns % self->slot_ns == 0;
	FOR_EACH_HOST(host, self) {
		if (!host->seconds)
			continue;
		host->after_gap =
			host->seen_ns + host->seconds * NS_PER_S + self->rule->for_ns < step->end_ns;
		baselines_relabel(self, host, step->end_ns);
		/* A backtest goes from hours to minutes, whose bursts give another trend. */
		if (host->is_hourly && host->seconds <= 1800)
			host_forget_trends(host);
		host->is_hourly = !step->live && host->seconds > 1800;
		FOR_EACH_RUNNING_VM(vm, host) {
			if (!vm->seen_ns ||
			    vm->seen_ns < MAX(host->seen_ns, step->start_ns - host->seconds * NS_PER_S))
				note_arrival(host, vm);
			vm->seen_ns = step->end_ns;
			vm->moved = false;
			peers_note_kind(host, vm);
		}
	}
}

static void end_step_of_vm(struct watched_vm *vm)
{
	FOR_EACH_SERIES(series, vm) {
		series->past_excess_ns[1] = series->past_excess_ns[0];
		series->past_excess_ns[0] = series->expected_ns ? series->time_ns - series->expected_ns : 0;
		series->slot_exits += series->exits;
		series->slot_time_ns += series->time_ns;
		series->tainted |= series->covered | (series->excused_ns > 0) << TROUBLE_SUDDEN;
		/* The exits of a flood must not become the usual share of their VM's overhead. */
		series->tainted |= vm->costs[COST_OVERHEAD].covered << TROUBLE_DRIFT;
		series->was_sudden = !series_is_open(series, TROUBLE_SUDDEN);
		series->exits = series->time_ns = series->long_squares = 0;
		series->expected_ns = series->excused_ns = series->covered = 0;
	}
	for (struct vm_cost *cost = vm->costs; cost < vm->costs + COSTS; cost++) {
		cost->slot_time_ns += cost->time_ns;
		cost->slot_whole_ns += cost->whole_ns;
		cost->tainted |= cost->covered || cost->explained_ns > 0;
		cost->time_ns = cost->whole_ns = cost->explained_ns = 0;
		cost->covered = cost->is_high = cost->is_ripe = false;
	}
	vm->slot_seconds += vm->seconds;
	vm->slot_guest_ns += vm->guest_ns;
	vm->seconds = vm->vcpu_seconds = vm->guest_ns = 0;
}

void learning_end_step(struct baselines *self)
{
	uint64_t end_ns = self->step->end_ns;

	FOR_EACH_HOST(host, self) {
		if (!host->seconds)
			continue;
		FOR_EACH_RUNNING_VM(vm, host)
			end_step_of_vm(vm);
		host->seconds = host->idle_slots = host->running.count = 0;
		host->seen_ns = end_ns;
		/* After the clock was set back, the newest summary is not the one with the latest date. */
		host->newest_ns = MIN(host->newest_ns, end_ns);
	}
	if (end_ns % self->slot_ns == 0)
		close_slot(self, end_ns);
	self->learned_until_ns = end_ns;
}
