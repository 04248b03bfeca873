/* newcomers.c: learns the drift of a host's newcomers, and how much of it may be chance. */
#include "aggregator/alerts/checks/usual/newcomers.h"

#include <math.h>

#include "aggregator/alerts/checks/usual/peers.h"
#include "common/model/stats.h"

/* The median of its series' votes, since one kind of guest may well be slow in a reason or two; or NAN. */
static float vote_of(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
		     bool *is_tainted)
{
	double votes[MAX_SERIES_OF_VM], lower;
	size_t count = 0;

	FOR_EACH_SERIES(series, vm) {
		if (series->tainted & (1 << TROUBLE_SUDDEN | 1 << TROUBLE_UNLIKE_PEERS))
			continue;
		votes[count] = peers_vote(self, host, vm, series, series->slot_exits, series->slot_time_ns,
					  vm->slot_seconds);
		count += !isnan(votes[count]);
		*is_tainted |= series->tainted;
	}
	if (count < SEVERAL)
		return NAN;
	lower = lower_median(votes, count);
	return (lower + votes[count / 2]) / 2;
}

static float follow_error(float error, float variance, float weight)
{
	return sqrtf((1 - weight) * error * error + weight * variance);
}

void newcomers_learn(struct baselines *self, struct watched_host *host)
{
	struct newcomers *all = &host->newcomers;
	float seconds = 0, hours = 0, sum = 0, squares = 0, unit_squares = 0;
	bool is_tainted = false;

	FOR_EACH_VM(vm, host) {
		float rise = vote_of(self, host, vm, &is_tainted) - all->trend.y;
		/* A VM repeats its vote for as long as it lives, which on average is twice its age. */
		float repeats =
			vm->slot_seconds * vm->slot_seconds * (2 * vm->drift_hours + vm->slot_seconds / 3600);

		if (isnan(rise))
			continue;
		hours = MAX(hours, vm->slot_seconds / 3600);
		seconds += vm->slot_seconds;
		sum += vm->slot_seconds * rise;
		squares += repeats * rise * rise;
		unit_squares += repeats;
	}
	if (!seconds)
		return;
	all->last = sum / seconds;
	if (all->trend.hours >= self->warm_up_hours) {
		float weight = hours / (all->drift_hours + hours);

		all->drift = drift_follow(self, all->drift, all->last, weight);
		all->error = follow_error(all->error, squares / (seconds * seconds), weight);
		all->unit_error = follow_error(all->unit_error, unit_squares / (seconds * seconds), weight);
		all->drift_hours = MIN(all->drift_hours + hours, DRIFT_HOURS);
	}
	if (!is_tainted)
		trend_learn(&all->trend, 0, all->trend.y + all->last, hours);
}
