/* overhead.c: compares what a whole VM loses with its usual at that load. */
#include "aggregator/alerts/checks/usual/overhead.h"

#include "aggregator/alerts/checks/usual/sums.h"
#include "common/diff/worse.h"

/* A guest that goes quiet may lose as much time as before, to its timers: its share then rises in full. */
#define STEEPEST 1
/* A cost that always varies widely must pass this many standard deviations, up to twice the ratio. */
#define DEVIATIONS 4
/* The share of a rise that one reason must make up to be named. */
#define MOST 0.6

static const float floors[COSTS] = {
	[COST_WAITING] = WORSE_WAITING_FLOOR, [COST_OVERHEAD] = WORSE_OVERHEAD_FLOOR
};

/* A guest that does nothing at all has no logarithm. */
static float work_ns(float guest_ns, float seconds)
{
	return MAX(guest_ns, seconds * NS_PER_MS);
}

void overhead_learn(struct watched_host *host, struct watched_vm *vm)
{
	float guest_ns = work_ns(vm->slot_guest_ns, vm->slot_seconds);

	for (size_t i = 0; i < COSTS; i++) {
		struct vm_cost *cost = &vm->costs[i];

		if (cost->slot_whole_ns && !cost->tainted) {
			/* A cost of 0 has no logarithm. A higher bound would bend the line at low loads. */
			float y = logf(MAX(cost->slot_time_ns, 0.01f * floors[i] * cost->slot_whole_ns) /
				       guest_ns);
			float x = logf(guest_ns / vm->slot_seconds);

			trend_learn(&cost->trend, x, y, vm->slot_seconds / 3600);
			if (i == COST_WAITING)
				trend_learn(&host->waiting, x, y, vm->slot_seconds / 3600);
		}
		cost->slot_time_ns = cost->slot_whole_ns = cost->tainted = 0;
	}
}

struct expectation {
	float time_ns, ratio; /* 0 if nothing can be expected; and the ratio to it that is bad */
};

static struct expectation expect(const struct baselines *self, size_t which, const struct watched_host *host,
				 const struct watched_vm *vm)
{
	const struct load_trend *trend = &vm->costs[which].trend;
	float guest_ns = work_ns(vm->guest_ns, vm->seconds), ratio = self->rule->overhead_ratio;

	/* Overhead is a guest's own, but any new VM should wait as little as the others of its host. */
	if (trend->hours < self->warm_up_hours && which == COST_WAITING)
		trend = &host->waiting;
	if (trend->hours < self->warm_up_hours || !vm->costs[which].whole_ns)
		return (struct expectation){ 0 };
	return (struct expectation){ guest_ns * expf(trend_expect(trend, logf(guest_ns / vm->seconds),
								  STEEPEST)),
				     MAX(ratio, fminf(expf(DEVIATIONS * trend_spread(trend)), 2 * ratio)) };
}

/* Overhead is a part of the working time that it is a share of, so that would have been shorter too. */
static float share_of(size_t which, const struct vm_cost *cost, float time_ns)
{
	return time_ns / (cost->whole_ns + (which == COST_OVERHEAD ? time_ns - cost->time_ns : 0));
}

/* Whether the cost has come the share `part` of the way to its limits: the ratio and the floor. */
static bool has_risen(size_t which, const struct vm_cost *cost, struct expectation usual, float part)
{
	return usual.time_ns && cost->time_ns > (1 + part * (usual.ratio - 1)) * usual.time_ns &&
	       share_of(which, cost, cost->time_ns) - share_of(which, cost, usual.time_ns) >
		       part * floors[which];
}

static enum finding_state state_of(const struct baselines *self, size_t which, const struct watched_vm *vm,
				   struct expectation usual)
{
	const struct vm_cost *cost = &vm->costs[which];
	float excess_ns = cost->time_ns - usual.time_ns, least_ns = self->rule->excess_ns * vm->seconds;

	if (excess_ns >= least_ns && has_risen(which, cost, usual, 1))
		return FINDING_BAD;
	return excess_ns >= least_ns / 2 && has_risen(which, cost, usual, 0.5) ? FINDING_UNSURE
									       : FINDING_CALM;
}

void overhead_count(struct baselines *self, enum trouble trouble, const struct watched_host *host,
		    struct watched_vm *vm)
{
	size_t which = trouble - TROUBLE_WAITING;
	struct vm_cost *cost = &vm->costs[which];
	struct expectation usual = expect(self, which, host, vm);
	bool has_past = cost->trend.hours >= self->warm_up_hours;
	/* A job that stays well under the limits tonight may pass them at another load. */
	float rise = has_past && has_risen(which, cost, usual, 0.3) ? cost->time_ns / usual.time_ns - 1 : 0;
	enum finding_state state;

	self->check.has_judged |= usual.time_ns > 0;
	cost->tainted |= has_past && state_of(self, which, vm, usual) == FINDING_BAD;
	usual.time_ns *= 1 + habit_note(&vm->habits[which], rise, cost->covered || cost->explained_ns,
					self->step->start_ns);
	usual.time_ns += usual.time_ns ? cost->explained_ns : 0;
	state = cost->covered ? FINDING_CALM : state_of(self, which, vm, usual);
	cost->is_high = state != FINDING_CALM;
	cost->is_ripe = streak_count(self, host, &cost->streak, state == FINDING_BAD);
}

uint16_t overhead_blame(const struct baselines *self, const struct watched_host *host,
			const struct watched_vm *vm)
{
	const struct vm_cost *cost = &vm->costs[COST_OVERHEAD];
	float usual_ns = expect(self, COST_OVERHEAD, host, vm).time_ns,
	      typical_ns = expf(cost->trend.x + cost->trend.y);

	FOR_EACH_SERIES(series, vm) {
		const struct load_trend *trend = &series->trend;
		/* Its usual share of the overhead. A series that is younger than its VM had none before. */
		float share =
			expf(trend->x + trend->y) / typical_ns * MIN(trend->hours / cost->trend.hours, 1);

		if (series->time_ns - MIN(share, 1) * usual_ns > MOST * (cost->time_ns - usual_ns))
			return series->reason;
	}
	return ALL_REASONS;
}

bool overhead_is_flood(const struct baselines *self, const struct watched_vm *vm, const struct series *series)
{
	float x = logf(series->exits / vm->seconds);
	float more_work =
		logf(work_ns(vm->guest_ns, vm->seconds) / vm->seconds) - vm->costs[COST_OVERHEAD].trend.x;

	return series->trend.hours >= self->warm_up_hours && trend_is_above_seen(&series->trend, x) &&
	       x - series->trend.x - MAX(more_work, 0) > logf(self->rule->overhead_ratio);
}

bool overhead_review(struct baselines *self, enum trouble trouble, const struct watched_host *host,
		     struct watched_vm *vm, enum finding_state *state, struct figures *figures)
{
	size_t which = trouble - TROUBLE_WAITING;
	struct vm_cost *cost = &vm->costs[which];
	struct expectation usual = expect(self, which, host, vm);
	enum finding_state own = state_of(self, which, vm, usual);

	/* Waiting is a part of overhead. It accounts for its own rise, and must hide no more than that. */
	if (which == COST_WAITING && own != FINDING_CALM && !cost->covered)
		vm->costs[COST_OVERHEAD].explained_ns += cost->time_ns - usual.time_ns;
	cost->covered = vm->seconds > 0;
	if (cost->whole_ns && (*state == FINDING_UNKNOWN || own < *state))
		*state = own;
	if (own != FINDING_CALM) {
		figures->actual_ns += cost->time_ns;
		figures->expected_ns += usual.time_ns;
		figures->whole_ns += cost->whole_ns;
		figures->vms++;
	}
	return vm->has_overhead || !vm->seconds;
}
