/*
 * peers.c: judges a host by its peers. Two guests can differ tenfold in one reason, so no sum would do. A
 * slow host is slow for every guest and reason, though, so each series has one vote.
 */
#include "aggregator/alerts/checks/usual/peers.h"

#include <math.h>

#define MAJORITY (2.0 / 3)

void peers_note_kind(const struct watched_host *host, struct watched_vm *vm)
{
	float most = 0;

	FOR_EACH_SERIES(series, vm) {
		if (series->slot_exits + series->exits > most) {
			most = series->slot_exits + series->exits;
			vm->kind = host->reasons.items[series->reason].key;
		}
	}
}

/* Rates within a factor of four share a level. */
static struct peer_level *level_of(struct baselines *self, const struct watched_host *host,
				   const struct watched_vm *vm, const struct series *series, float x)
{
	const char *group = keymap_key(&self->group_numbers, host->group);
	const int64_t parts[] = { host->hardware, vm->kind, host->reasons.items[series->reason].key,
				  floorf(x / logf(4)) };

	return baselines_peers(self, text_hash(group, XXH3_64bits(parts, sizeof(parts))));
}

void peers_learn(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
		 const struct series *series, float x, float y, float hours)
{
	struct peer_level *level;

	/* Other reasons are ports and addresses. Guests choose those, and could make levels without end. */
	if (self->rule->selection.event != EVENT_VMEXIT)
		return;
	level = level_of(self, host, vm, series, x);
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

float peers_vote(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
		 const struct series *series, float exits, float time_ns, float seconds)
{
	const struct peer_level *level;

	if (exits < LEAST_EXITS || !time_ns || series->trend.hours >= PAST_HOURS ||
	    self->rule->selection.event != EVENT_VMEXIT)
		return NAN;
	level = level_of(self, host, vm, series, logf(exits / seconds));
	if (level->hours < SEVERAL * self->warm_up_hours)
		return NAN;
	return logf(time_ns / exits) - host->standing - level->y;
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
			float vote = peers_vote(self, host, vm, series, series->exits, series->time_ns,
						vm->seconds);

			if (isnan(vote) || series->excused_ns)
				continue;
			/* A drift that has been found is not found again as it grows. */
			if (series->covered & (1 << TROUBLE_ROLLOUT | 1 << TROUBLE_DRIFT))
				vote -= MAX(host->newcomers.drift, 0);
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
	/* One kind of guest may be slow in a reason or two. A reason is slow if half its series are. */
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
