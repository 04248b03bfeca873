/*
 * search.c: looks for slow exits in what no finding covers yet, one kind of trouble after another.
 *
 * The scopes are a series, a VM, a host, a group, and a reason within the last two. A scope is ripe once it
 * has been bad for long enough. That only says that something is wrong; what to blame is then chosen from the
 * top, going down to a reason or a VM only if all else is calm.
 */
#include "aggregator/alerts/checks/usual/search.h"

#include <math.h>
#include <stdlib.h>

#include "aggregator/alerts/checks/usual/peers.h"
#include "aggregator/alerts/checks/usual/review.h"

/* With this many VMs of a host slow in one step, has_lasted is not asked: reboots do not overlap so much. */
#define MANY_VMS 5
#define MAX_FINDINGS_OF_HOST 32
/* Hosts count as one wave of a rollout for this long after their labels changed. */
#define ROLLOUT_NS (7 * NS_PER_DAY)
/* In the place of a reason's key: all reasons together. */
#define WHOLE UINT64_MAX

/*
 * Hosts of a group, and one reason or WHOLE. For a rollout, they are those with one change of labels, or with
 * none. A change may slow one CPU model only, so its hosts are also summed by `hardware`, which is else 0.
 */
struct group_key {
	uint64_t group, change, hardware, reason;
};

struct group_sums {
	struct group_key key;
	const char *change, *ev_name;
	struct latency_sums sums;
	double capped_ns; /* `actual_ns` with no host counting for much over the threshold */
	double host_seconds;
	uint64_t changed_ns; /* the last time that the labels of one of them did */
	unsigned hosts, slow_hosts;
};

struct search {
	struct baselines *base;
	enum trouble trouble;
	double thresholds[WIDTH_GROUP + 1];
	struct keymap group_keys;
	VECTOR(struct group_sums) groups;
	VECTOR(struct latency_sums) by_reason; /* of the host that was searched last */
};

/* One pass over the series of a host. */
struct host_pass {
	struct search *search;
	struct watched_host *host;
	bool counting; /* false when the host is looked at again within one step */
	bool any_ripe;
	unsigned slow_vms;
};

/*
 * Guests that reboot one after another keep a host's ratio up with no series slow for long. So the same
 * series must have been slow throughout. Of a drift, it asks that it is not over already.
 */
static bool has_lasted(const struct latency_sums *sums, double threshold)
{
	return sums->least_ns > calm_ratio(threshold) * sums->expected_ns;
}

static void judge_scope(struct host_pass *pass, enum width width, uint16_t *streak,
			const struct latency_sums *sums)
{
	const struct baselines *base = pass->search->base;
	double threshold = pass->search->thresholds[width];
	bool is_ripe = sums->expected_ns && sums_is_bad(base->rule, sums, threshold, pass->host->seconds);

	/* A drift is a mean over hours, and needs no streak. */
	if (pass->search->trouble == TROUBLE_SUDDEN)
		is_ripe = pass->counting ? streak_count(base, pass->host, streak, is_ripe)
					 : is_ripe && *streak >= base->check.tracker.for_steps;
	pass->any_ripe |= is_ripe && ((width == WIDTH_HOST && pass->slow_vms >= MANY_VMS) ||
				      has_lasted(sums, threshold));
}

/* Leaves the host's sums for each reason in `by_reason`. */
static struct latency_sums search_host(struct host_pass *pass)
{
	struct search *self = pass->search;
	struct watched_host *host = pass->host;
	struct latency_sums whole = { 0 };

	memset(VECTOR_RESERVE(&self->by_reason, host->reasons.count + 1), 0,
	       host->reasons.count * sizeof(whole));
	FOR_EACH_RUNNING_VM(vm, host) {
		struct latency_sums of_vm = { 0 };

		FOR_EACH_SERIES(series, vm) {
			struct latency_sums sums = { 0 };

			if (series_is_open(series, self->trouble))
				sums = series_sums(self->base, self->trouble, host, vm, series);
			judge_scope(pass, WIDTH_VM, &series->streak, &sums);
			sums_add(&self->by_reason.items[series->reason], &sums);
			sums_add(&of_vm, &sums);
		}
		judge_scope(pass, WIDTH_VM, &vm->streak, &of_vm);
		pass->slow_vms += of_vm.actual_ns > self->thresholds[WIDTH_VM] * of_vm.expected_ns;
		sums_add(&whole, &of_vm);
	}
	for (size_t i = 0; i < host->reasons.count; i++)
		judge_scope(pass, WIDTH_HOST, &host->reasons.items[i].streak, &self->by_reason.items[i]);
	judge_scope(pass, WIDTH_HOST, &host->streak, &whole);
	return whole;
}

static struct host_part blame_in_host(const struct search *self, const struct watched_host *host,
				      const struct latency_sums *whole)
{
	double threshold = self->thresholds[WIDTH_HOST], most = 0;
	struct host_part blamed = { NULL, ALL_REASONS };
	const struct latency_sums *within = whole;

	for (size_t i = 0; i < host->reasons.count; i++) {
		const struct latency_sums *sums = &self->by_reason.items[i];

		if (sums_weight(sums, threshold) > most && sums_explains(sums, whole, threshold)) {
			most = sums_weight(sums, threshold);
			blamed.reason = i;
			within = sums;
		}
	}
	most = 0;
	FOR_EACH_RUNNING_VM(vm, host) {
		struct latency_sums sums = part_sums(self->base, self->trouble, host,
						     (struct host_part){ vm, blamed.reason }, false);

		if (sums_weight(&sums, threshold) > most && sums_explains(&sums, within, threshold)) {
			most = sums_weight(&sums, threshold);
			blamed.vm = vm;
		}
	}
	return blamed;
}

/* Each finding covers what it blames, and other parts may be slow too. So this repeats until none is ripe. */
static void raise_in_host(struct search *self, struct watched_host *host)
{
	for (unsigned i = 0; i < MAX_FINDINGS_OF_HOST; i++) {
		struct host_pass pass = { self, host };
		struct latency_sums whole = search_host(&pass);

		if (!pass.any_ripe)
			return;
		review_raise(self->base, self->trouble, host, blame_in_host(self, host, &whole), false);
	}
}

static const char *change_of(const struct search *self, const struct watched_host *host)
{
	return self->trouble == TROUBLE_ROLLOUT ? baselines_change(self->base, host, ROLLOUT_NS) : NULL;
}

static void add_to_group(struct search *self, const struct watched_host *host, const char *change,
			 uint64_t hardware, const struct host_reason *reason, const struct latency_sums *sums)
{
	struct group_key key = { host->group, change ? text_hash(change, 0) : 0, hardware,
				 reason ? reason->key : WHOLE };
	double threshold = self->thresholds[WIDTH_GROUP], chance_ns;
	struct group_sums *group;
	uint32_t number;

	if (!sums->expected_ns)
		return;
	number = keymap_add(&self->group_keys, &key, sizeof(key));
	if (number == self->groups.count)
		*VECTOR_PUSH(&self->groups) =
			(struct group_sums){ key, change, reason ? reason->name : NULL };
	group = &self->groups.items[number];
	/* Chance on one host has nothing to do with chance on another. */
	chance_ns = hypot(group->sums.chance_ns, sums->chance_ns);
	sums_add(&group->sums, sums);
	group->sums.chance_ns = chance_ns;
	/* With this cap about half of the group must be slow, and one very slow host cannot make it fire. */
	group->capped_ns += MIN(sums->actual_ns, (2 * threshold - 1) * sums->expected_ns);
	group->host_seconds += host->seconds;
	group->changed_ns = MAX(group->changed_ns, host->changed_ns);
	group->hosts++;
	group->slow_hosts += sums_is_slow(sums, threshold);
}

static const struct group_sums *find_group(const struct search *self, struct group_key key)
{
	uint32_t number = keymap_find(&self->group_keys, &key, sizeof(key));

	return number == KEYMAP_NONE ? NULL : &self->groups.items[number];
}

/* One host is enough to add to a slow trouble that was found in its group before. */
static unsigned least_hosts(const struct search *self, const struct group_sums *group)
{
	const struct findings *findings = &self->base->check.tracker.findings;

	for (const struct finding *old = findings->items;
	     self->trouble != TROUBLE_SUDDEN && old < END_OF(findings); old++)
		if (old->shared && !old->accepted && !finding_has_cleared(old) &&
		    old->scope.trouble == self->trouble &&
		    (!group->change || same_text(old->change, group->change)) &&
		    same_text(old->scope.ev_name, group->ev_name) &&
		    !strcmp(old->scope.host_group, keymap_key(&self->base->group_numbers, group->key.group)))
			return 1;
	return self->trouble == TROUBLE_ROLLOUT ? SEVERAL : 2;
}

static bool group_is_bad(const struct search *self, const struct group_sums *group)
{
	const struct group_sums *rest =
		find_group(self, (struct group_key){ group->key.group, .reason = group->key.reason });
	double threshold = self->thresholds[WIDTH_GROUP];

	/* A change shows in the day after a wave, or not at all. What comes later is a drift. */
	if (self->trouble == TROUBLE_ROLLOUT &&
	    (!group->change || group->changed_ns + NS_PER_DAY < self->base->step->end_ns))
		return false;
	/* What has slowed the hosts without the change too, as a busy hour may, is not the change's doing. */
	if (self->trouble == TROUBLE_ROLLOUT && rest &&
	    (group->sums.least_ns / group->sums.expected_ns <
	     threshold * MAX(rest->sums.least_ns, rest->sums.actual_ns) / rest->sums.expected_ns))
		return false;
	return sums_is_bad(self->base->rule, &group->sums, threshold, group->host_seconds) &&
	       group->capped_ns > threshold * group->sums.expected_ns &&
	       group->slow_hosts >= (group->change ? 0.5 : SLOW_SHARE) * group->hosts &&
	       group->slow_hosts >= least_hosts(self, group);
}

/* The one reason that makes the group slow, or WHOLE. */
static uint64_t blame_in_group(const struct search *self, const struct group_sums *ripe)
{
	const struct group_sums *whole = find_group(
		self, (struct group_key){ ripe->key.group, ripe->key.change, ripe->key.hardware, WHOLE });
	const struct group_sums *worst = ripe == whole ? NULL : ripe;
	double threshold = self->thresholds[WIDTH_GROUP];

	for (const struct group_sums *other = self->groups.items;
	     ripe == whole && other < END_OF(&self->groups); other++)
		if (other != whole && !memcmp(&other->key, &ripe->key, offsetof(struct group_key, reason)) &&
		    (!worst || sums_weight(&other->sums, threshold) > sums_weight(&worst->sums, threshold)))
			worst = other;
	return worst && sums_explains(&worst->sums, &whole->sums, threshold) ? worst->key.reason : WHOLE;
}

static void raise_in_group(struct search *self, const struct group_sums *ripe)
{
	uint64_t reason = blame_in_group(self, ripe);

	FOR_EACH_HOST(host, self->base) {
		struct host_part blamed = { NULL, ALL_REASONS };
		struct latency_sums sums;

		if (host->group != ripe->key.group || !host->seconds ||
		    !same_text(change_of(self, host), ripe->change) ||
		    (ripe->key.hardware && ripe->key.hardware != host->hardware) ||
		    (reason != WHOLE && (blamed.reason = host_reason(host, reason, NULL)) == ALL_REASONS))
			continue;
		sums = part_sums(self->base, self->trouble, host, blamed, false);
		if (sums_weight(&sums, self->thresholds[WIDTH_GROUP]) > 0)
			review_raise(self->base, self->trouble, host, blamed, true);
	}
}

/* Counts the step for the group. Only streaks that are not 0 are kept, and there are few of those. */
static bool group_is_ripe(struct search *self, const struct group_sums *group)
{
	struct baselines *base = self->base;
	uint64_t key = XXH3_64bits_withSeed(&group->key, sizeof(group->key), self->trouble);
	bool is_bad = group_is_bad(self, group), is_ripe;
	size_t at = 0;

	while (at < base->streaks.count && base->streaks.items[at].key != key)
		at++;
	if (at == base->streaks.count)
		*VECTOR_PUSH(&base->streaks) = (struct group_streak){ key };
	is_ripe = is_bad && ++base->streaks.items[at].steps >= base->check.tracker.for_steps &&
		  !base->step->only_learn && has_lasted(&group->sums, self->thresholds[WIDTH_GROUP]);
	if (is_ripe || !is_bad)
		base->streaks.items[at] = base->streaks.items[--base->streaks.count];
	return is_ripe;
}

static void search_for(struct baselines *base, enum trouble trouble)
{
	struct search self = { base, trouble };
	bool *is_ripe = ARENA_NEW(&base->scratch, bool, base->hosts.count);

	for (enum width width = WIDTH_VM; width <= WIDTH_GROUP; width++)
		self.thresholds[width] = sums_threshold(base->rule, trouble, width);
	FOR_EACH_HOST(host, base) {
		struct host_pass pass = { &self, host, .counting = true };
		struct latency_sums whole;
		const char *change;

		if (!host->seconds)
			continue;
		whole = search_host(&pass);
		change = change_of(&self, host);
		for (int by_model = 0; by_model <= (change != NULL); by_model++) {
			add_to_group(&self, host, change, by_model * host->hardware, NULL, &whole);
			for (size_t i = 0; i < host->reasons.count; i++)
				add_to_group(&self, host, change, by_model * host->hardware,
					     &host->reasons.items[i], &self.by_reason.items[i]);
		}
		is_ripe[host - base->hosts.items] = pass.any_ripe && !base->step->only_learn;
	}
	base->check.has_judged |= self.groups.count;
	for (size_t i = 0; i < self.groups.count; i++)
		if (group_is_ripe(&self, &self.groups.items[i]))
			raise_in_group(&self, &self.groups.items[i]);
	FOR_EACH_HOST(host, base)
		if (is_ripe[host - base->hosts.items])
			raise_in_host(&self, host);
	keymap_release(&self.group_keys);
	free(self.groups.items);
	free(self.by_reason.items);
}

static void search_peers(struct baselines *self, struct watched_host *host)
{
	struct latency_sums sums;
	bool is_bad = peers_apply(self, host) && peers_judge(self, host, &sums) == FINDING_BAD;

	if (streak_count(self, host, &host->peers_streak, is_bad) && !self->step->only_learn)
		review_raise(self, TROUBLE_UNLIKE_PEERS, host, (struct host_part){ NULL, ALL_REASONS },
			     false);
}

void search_latency(struct baselines *self)
{
	search_for(self, TROUBLE_SUDDEN);
	FOR_EACH_HOST(host, self)
		if (host->seconds)
			search_peers(self, host);
	if (self->ends_slot && !self->step->only_learn) {
		search_for(self, TROUBLE_ROLLOUT);
		search_for(self, TROUBLE_DRIFT);
	}
}
