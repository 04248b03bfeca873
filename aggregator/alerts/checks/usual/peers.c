/*
 * peers.c: judges a host by its peers. Two guests can differ tenfold in one reason, so no sum would do. A
 * slow host is slow for every guest and reason, though, so each series has one vote.
 */
#include "aggregator/alerts/checks/usual/peers.h"

#include <math.h>

#define MAJORITY (2.0 / 3)

/* Rates within a factor of four share a level. */
static struct peer_level *level_of(struct baselines *self, const struct watched_host *host,
				   const struct series *series, float x)
{
	const char *group = keymap_key(&self->group_numbers, host->group);
	const int64_t parts[] = { host->hardware, host->reasons.items[series->reason].key,
				  floorf(x / logf(4)) };

	return baselines_peers(self, text_hash(group, XXH3_64bits(parts, sizeof(parts))));
}

void peers_learn(struct baselines *self, const struct watched_host *host, const struct series *series,
		 float x, float y, float hours)
{
	struct peer_level *level;

	/* Other reasons are ports and addresses. Guests choose those, and could make levels without end. */
	if (self->rule->selection.event != EVENT_VMEXIT)
		return;
	level = level_of(self, host, series, x);
	level->hours += hours;
	level->y += hours / level->hours * (y - host->standing - level->y);
}

bool peers_apply(const struct baselines *self, const struct watched_host *host)
{
	int lead = 0;

	FOR_EACH_RUNNING_VM(vm, host)
		FOR_EACH_SERIES(series, vm)
			if (series->exits >= LEAST_EXITS)
				lead += series->trend.hours < PAST_HOURS &&
							series_is_open(series, TROUBLE_UNLIKE_PEERS)
						? 1
						: -1;
	return lead > 0 && self->rule->selection.event == EVENT_VMEXIT;
}

/* The logarithm of its ratio to its peers; NAN if it has no vote. */
static float vote_of(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
		     const struct series *series)
{
	const struct peer_level *level;

	if (series->exits < LEAST_EXITS || !series->time_ns || series->excused_ns ||
	    series->trend.hours >= PAST_HOURS)
		return NAN;
	level = level_of(self, host, series, logf(series->exits / vm->seconds));
	if (level->hours < SEVERAL * self->warm_up_hours)
		return NAN;
	return logf(series->time_ns / series->exits) - host->standing - level->y;
}

enum finding_state peers_judge(struct baselines *self, const struct watched_host *host,
			       struct latency_sums *sums)
{
	float slow = logf(self->rule->ratio), calm = logf(calm_ratio(self->rule->ratio)), total = 0;
	unsigned vms = 0, votes = 0, slow_votes = 0, calm_votes = 0, slow_reasons = 0;
	struct {
		unsigned slow, all;
	} *by_reason = arena_zero(&self->scratch, host->reasons.count * sizeof(*by_reason));

	*sums = (struct latency_sums){ 0 };
	FOR_EACH_RUNNING_VM(vm, host) {
		unsigned before = votes;

		FOR_EACH_SERIES(series, vm) {
			float vote = vote_of(self, host, vm, series);

			if (isnan(vote))
				continue;
			votes++;
			slow_votes += vote > slow;
			by_reason[series->reason].slow += vote > slow;
			by_reason[series->reason].all++;
			calm_votes += vote < calm;
			total += vote;
			sums->exits += series->exits;
			sums->actual_ns += series->time_ns;
		}
		vms += votes > before;
	}
	/* One kind of guest may well be slow in a reason or two. A reason is slow if it is for half the
	 * guests.
	 */
	for (size_t i = 0; i < host->reasons.count; i++)
		slow_reasons += by_reason[i].slow && 2 * by_reason[i].slow >= by_reason[i].all;
	if (!votes)
		return FINDING_UNKNOWN;
	self->check.has_judged = true;
	sums->expected_ns = sums->actual_ns / expf(total / votes);
	if (calm_votes > votes / 2)
		return FINDING_CALM;
	return vms >= SEVERAL && slow_reasons >= SEVERAL && slow_votes >= MAJORITY * votes &&
			       sums_is_bad(self->rule, sums, self->rule->ratio, host->seconds)
		       ? FINDING_BAD
		       : FINDING_UNSURE;
}
