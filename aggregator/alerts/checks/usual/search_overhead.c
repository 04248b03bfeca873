/* search_overhead.c: looks for VMs that lose more than usual, and tells whose trouble that is. */
#include <stdlib.h>

#include "aggregator/alerts/checks/usual/overhead.h"
#include "aggregator/alerts/checks/usual/review.h"
#include "aggregator/alerts/checks/usual/search.h"

/* The VMs of a host or a group. `own` are the ripe ones that have a past. */
struct vm_tally {
	unsigned present, covered, high, ripe, own, high_hosts;
	unsigned flooded; /* of a group: the most that have a flood of a reason which a ripe VM blames */
};

/* The VMs of a group that have a flood of one reason. */
struct flood {
	unsigned vms;
	bool is_blamed; /* by one of them that is ripe */
};

static void tally_vm(const struct baselines *self, const struct vm_cost *cost, struct vm_tally *tally)
{
	tally->present++;
	tally->covered += cost->covered;
	tally->high += cost->is_high;
	tally->ripe += cost->is_ripe;
	tally->own += cost->is_ripe && cost->trend.hours >= self->warm_up_hours;
}

/*
 * A flood that creeps up on a whole group takes each VM past its limit at another hour, by how much the
 * reason weighs there. The reason's own rate shows in all of them long before that.
 */
static void tally_floods(struct baselines *self, struct vm_tally *groups)
{
	struct keymap numbers = { 0 }; /* by group and reason */
	VECTOR(struct flood) floods = { 0 };

	FOR_EACH_HOST(host, self) {
		struct vm_tally *group = &groups[host->group];

		if (!group->own)
			continue;
		FOR_EACH_RUNNING_VM(vm, host) {
			FOR_EACH_SERIES(series, vm) {
				const uint64_t key[] = { host->group,
							 host->reasons.items[series->reason].key };
				struct flood *flood;
				uint32_t number;

				if (!vm->has_overhead || !overhead_is_flood(self, vm, series))
					continue;
				number = keymap_add(&numbers, key, sizeof(key));
				if (number >= floods.count)
					*VECTOR_PUSH(&floods) = (struct flood){ 0 };
				flood = &floods.items[number];
				flood->vms++;
				flood->is_blamed |= vm->costs[COST_OVERHEAD].is_ripe &&
						    overhead_blame(self, host, vm) == series->reason;
				group->flooded = MAX(group->flooded, flood->is_blamed ? flood->vms : 0);
			}
		}
	}
	keymap_release(&numbers);
	free(floods.items);
}

/*
 * One VM's trouble is mild. That of several, or waiting in most, is the host's, or the group's. A VM with no
 * past may always wait, as under a quota, and so is no finding by itself.
 */
static void raise_overhead(struct baselines *self, enum trouble trouble, struct watched_host *host,
			   const struct vm_tally *tally, const struct vm_tally *group)
{
	bool is_crowded = trouble == TROUBLE_WAITING && 2 * tally->high > tally->present;
	bool is_shared = group->own && group->high_hosts >= SEVERAL &&
			 MAX(group->high + group->covered, group->flooded) >= SLOW_SHARE * group->present;
	bool is_wide = is_shared || tally->own >= SEVERAL ||
		       (is_crowded && tally->ripe && tally->high >= (tally->own ? 2 : SEVERAL));
	uint16_t reason = ALL_REASONS, count = 0;

	FOR_EACH_RUNNING_VM(vm, host) {
		const struct vm_cost *cost = &vm->costs[trouble - TROUBLE_WAITING];
		struct host_part part = { vm, ALL_REASONS };

		if (!(is_wide ? cost->is_high : cost->is_ripe) || cost->trend.hours < self->warm_up_hours)
			continue;
		if (trouble == TROUBLE_OVERHEAD)
			part.reason = overhead_blame(self, host, vm);
		reason = !count++ || reason == part.reason ? part.reason : ALL_REASONS;
		if (!is_wide)
			review_raise(self, trouble, host, part, false)->mild = !is_crowded;
	}
	if (is_wide)
		review_raise(self, trouble, host, (struct host_part){ NULL, reason }, is_shared);
}

void search_overhead(struct baselines *self, enum trouble trouble)
{
	struct vm_tally *hosts = ARENA_NEW(&self->scratch, struct vm_tally, self->hosts.count);
	struct vm_tally *groups =
		ARENA_NEW(&self->scratch, struct vm_tally, keymap_count(&self->group_numbers));

	FOR_EACH_HOST(host, self) {
		struct vm_tally *tally = &hosts[host - self->hosts.items];

		FOR_EACH_RUNNING_VM(vm, host) {
			if (!vm->has_overhead)
				continue;
			overhead_count(self, trouble, host, vm);
			tally_vm(self, &vm->costs[trouble - TROUBLE_WAITING], tally);
			tally_vm(self, &vm->costs[trouble - TROUBLE_WAITING], &groups[host->group]);
		}
		groups[host->group].high_hosts += tally->high || tally->covered;
	}
	if (trouble == TROUBLE_OVERHEAD)
		tally_floods(self, groups);
	FOR_EACH_HOST(host, self)
		if (hosts[host - self->hosts.items].high && !self->step->only_learn)
			raise_overhead(self, trouble, host, &hosts[host - self->hosts.items],
				       &groups[host->group]);
}
