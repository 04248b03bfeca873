/*
 * search.c: looks for new regressions in the series that no finding covers yet.
 *
 * Each scope has a streak, its count of bad steps in a row: a series, a VM, a host, a group, and a reason
 * within the last two. A scope whose streak is as long as the rule's `for` is ripe. That only says that
 * something is wrong; what to blame is then chosen from the top, going down to a reason or a VM only if all
 * else is calm.
 */
#include "aggregator/alerts/checks/latency/search.h"

#include <stdlib.h>

#include "aggregator/alerts/checks/latency/review.h"

/* With this many VMs of a host slow in one step, has_lasted is not asked: reboots do not overlap so much. */
#define MANY_VMS 5
/* A group is slow only if at least two of its hosts are, and this share of them. */
#define SLOW_SHARE 0.25
#define MAX_FINDINGS_OF_HOST 32

/* The sums of a group of hosts, for one reason or for ALL_REASONS. */
struct group_sums {
	uint32_t group;
	uint16_t reason, streak;
	struct latency_sums sums;
	double capped_ns; /* `actual_ns` with no host counting for much over the threshold */
	double host_seconds;
	unsigned hosts, slow_hosts;
};

struct search {
	struct check *check;
	struct baselines *baselines;
	struct keymap group_keys;
	VECTOR(struct group_sums) groups;

	/* Scratch: one host's sums for each reason, and the reasons whose sums are not zero. */
	VECTOR(struct latency_sums) by_reason;
	VECTOR(uint16_t) reasons_seen;
	VECTOR(uint32_t) ripe_hosts;
};

/* One pass over the series of a host. */
struct host_pass {
	struct search *self;
	const struct rule *rule;
	struct watched_host *host;
	bool counting; /* false when the host is looked at again within one step */
	bool any_ripe;
	unsigned slow_vms;
};

/*
 * Guests that reboot one after another keep a host's ratio up with no series slow for long. So the same
 * series must have been slow throughout.
 */
static bool has_lasted(const struct latency_sums *sums, double threshold)
{
	return sums->least_ns > calm_ratio(threshold) * sums->expected_ns;
}

static void count_step(struct host_pass *pass, uint16_t *streak, const struct latency_sums *sums,
		       bool many_vms)
{
	const struct rule *rule = pass->rule;
	bool is_bad = sums_is_bad(rule, sums, rule->ratio, pass->host->seconds);

	if (pass->counting)
		*streak = is_bad ? MIN(*streak + 1, UINT16_MAX) : 0;
	if (is_bad && *streak >= pass->self->check->tracker.for_steps &&
	    (many_vms || has_lasted(sums, rule->ratio)))
		pass->any_ripe = true;
}

static struct latency_sums search_vm(struct host_pass *pass, struct watched_vm *vm)
{
	struct search *self = pass->self;
	struct latency_sums sum = { 0 };

	for (struct series *series = vm->series.items; series < END_OF(&vm->series); series++) {
		struct latency_sums sums =
			series->covered ? (struct latency_sums){ 0 } : series_sums(pass->rule, vm, series);

		count_step(pass, &series->streak, &sums, false);
		if (!sums.expected_ns)
			continue;
		if (!self->by_reason.items[series->reason].expected_ns)
			*VECTOR_PUSH(&self->reasons_seen) = series->reason;
		sums_add(&self->by_reason.items[series->reason], &sums);
		sums_add(&sum, &sums);
	}
	count_step(pass, &vm->streak, &sum, false);
	pass->slow_vms += sum.actual_ns > pass->rule->ratio * sum.expected_ns;
	return sum;
}

/* A host keeps only the streaks that are not 0. */
static void count_reasons(struct host_pass *pass)
{
	struct search *self = pass->self;
	struct watched_host *host = pass->host;
	size_t old_count = host->streaks.count;

	for (size_t i = 0; i < self->reasons_seen.count; i++) {
		struct reason_streak entry = { self->reasons_seen.items[i] };

		for (size_t j = 0; j < old_count; j++)
			if (host->streaks.items[j].reason == entry.reason)
				entry.streak = host->streaks.items[j].streak;
		count_step(pass, &entry.streak, &self->by_reason.items[entry.reason],
			   pass->slow_vms >= MANY_VMS);
		if (entry.streak)
			*VECTOR_PUSH(&host->streaks) = entry;
	}
	host->streaks.count -= old_count;
	if (old_count)
		memmove(host->streaks.items, host->streaks.items + old_count,
			host->streaks.count * sizeof(*host->streaks.items));
}

/* Leaves the host's sums for each reason in `by_reason`. */
static struct latency_sums search_host(struct host_pass *pass)
{
	struct search *self = pass->self;
	struct watched_host *host = pass->host;
	struct latency_sums sum = { 0 };

	while (self->reasons_seen.count)
		self->by_reason.items[self->reasons_seen.items[--self->reasons_seen.count]] = sum;
	for (size_t i = 0; i < host->vms.count; i++) {
		struct latency_sums sums = search_vm(pass, &host->vms.items[i]);

		sums_add(&sum, &sums);
	}
	count_reasons(pass);
	count_step(pass, &host->streak, &sum, pass->slow_vms >= MANY_VMS);
	return sum;
}

static void add_to_group(struct search *self, const struct watched_host *host, uint16_t reason,
			 const struct latency_sums *sums)
{
	double threshold = self->check->rule->group_ratio;
	uint64_t key = (uint64_t)host->group << 16 | reason;
	uint32_t number = keymap_add(&self->group_keys, &key, sizeof(key));
	struct group_sums *group;

	if (number == self->groups.count)
		*VECTOR_PUSH(&self->groups) = (struct group_sums){ host->group, reason };
	group = &self->groups.items[number];
	sums_add(&group->sums, sums);
	/* With this cap about half of the group must be slow, and one very slow host cannot make it fire. */
	group->capped_ns += MIN(sums->actual_ns, (2 * threshold - 1) * sums->expected_ns);
	group->host_seconds += host->seconds;
	group->hosts++;
	group->slow_hosts += sums->actual_ns > threshold * sums->expected_ns && !sums_has_fallen(sums);
}

static bool group_is_bad(const struct rule *rule, const struct group_sums *group)
{
	return sums_is_bad(rule, &group->sums, rule->group_ratio, group->host_seconds) &&
	       group->capped_ns > rule->group_ratio * group->sums.expected_ns &&
	       group->slow_hosts >= MAX(2, SLOW_SHARE * group->hosts);
}

/* The one reason that makes the group slow, or ALL_REASONS. */
static uint16_t blame_in_group(const struct search *self, const struct group_sums *ripe)
{
	double threshold = self->check->rule->group_ratio;
	const struct group_sums *whole = ripe, *worst = ripe->reason == ALL_REASONS ? NULL : ripe;

	for (size_t i = 0; i < self->groups.count; i++) {
		const struct group_sums *other = &self->groups.items[i];

		if (other->group != ripe->group)
			continue;
		if (other->reason == ALL_REASONS)
			whole = other;
		else if (ripe->reason == ALL_REASONS &&
			 (!worst ||
			  sums_weight(&other->sums, threshold) > sums_weight(&worst->sums, threshold)))
			worst = other;
	}
	return worst && sums_explains(&worst->sums, &whole->sums, threshold) ? worst->reason : ALL_REASONS;
}

static void raise_in_group(struct search *self, const struct group_sums *ripe, const struct step *step)
{
	const struct rule *rule = self->check->rule;
	struct baselines *baselines = self->baselines;
	struct host_part blamed = { NULL, blame_in_group(self, ripe) };

	for (size_t i = 0; i < baselines->hosts.count; i++) {
		struct watched_host *host = &baselines->hosts.items[i];
		struct latency_sums sums;

		if (host->group != ripe->group || !host->seconds)
			continue;
		sums = part_sums(rule, host, blamed, false);
		if (sums_weight(&sums, rule->group_ratio) > 0)
			latency_raise(self->check, self->baselines, host, blamed, true, step);
	}
}

static void search_groups(struct search *self, const struct step *step)
{
	const struct rule *rule = self->check->rule;

	for (size_t i = 0; i < self->groups.count; i++) {
		struct group_sums *group = &self->groups.items[i];

		/* A step in which it has no data says nothing. */
		if (!group->hosts)
			continue;
		group->streak = group_is_bad(rule, group) ? MIN(group->streak + 1, UINT16_MAX) : 0;
		if (group->streak >= self->check->tracker.for_steps && !step->only_learn &&
		    has_lasted(&group->sums, rule->group_ratio)) {
			raise_in_group(self, group, step);
			group->streak = 0;
		}
	}
	for (struct group_sums *group = self->groups.items; group < END_OF(&self->groups); group++)
		*group = (struct group_sums){ group->group, group->reason, group->streak };
}

/* Reads the sums that search_host has just left in `by_reason`. */
static struct host_part blame_in_host(const struct search *self, const struct watched_host *host,
				      const struct latency_sums *whole)
{
	const struct rule *rule = self->check->rule;
	struct host_part blamed = { NULL, ALL_REASONS };
	struct latency_sums within = *whole;
	double most = 0;

	for (size_t i = 0; i < self->reasons_seen.count; i++) {
		const struct latency_sums *sums = &self->by_reason.items[self->reasons_seen.items[i]];

		if (sums_weight(sums, rule->ratio) > most && sums_explains(sums, whole, rule->ratio)) {
			most = sums_weight(sums, rule->ratio);
			blamed.reason = self->reasons_seen.items[i];
			within = *sums;
		}
	}
	most = 0;
	for (size_t i = 0; i < host->vms.count; i++) {
		struct latency_sums sums = part_sums(
			rule, host, (struct host_part){ &host->vms.items[i], blamed.reason }, false);

		if (sums_weight(&sums, rule->ratio) > most && sums_explains(&sums, &within, rule->ratio)) {
			most = sums_weight(&sums, rule->ratio);
			blamed.vm = &host->vms.items[i];
		}
	}
	return blamed;
}

/* Each finding covers what it blames, and other parts may be slow too. So this repeats until none is ripe. */
static void raise_in_host(struct search *self, struct watched_host *host, const struct step *step)
{
	for (unsigned i = 0; i < MAX_FINDINGS_OF_HOST; i++) {
		struct host_pass pass = { self, self->check->rule, host };
		struct latency_sums whole = search_host(&pass);

		if (!pass.any_ripe)
			return;
		latency_raise(self->check, self->baselines, host, blame_in_host(self, host, &whole), false,
			      step);
	}
}

/* Bad steps on either side of a long gap are not in a row. */
static void break_streaks(const struct rule *rule, struct watched_host *host, const struct step *step)
{
	if (host->seen_ns + host->seconds * NS_PER_S + rule->for_ns >= step->end_ns)
		return;
	host->streak = host->streaks.count = 0;
	for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
		vm->streak = 0;
		for (size_t i = 0; i < vm->series.count; i++)
			vm->series.items[i].streak = 0;
	}
}

void search_step(struct search *self, const struct step *step)
{
	struct baselines *baselines = self->baselines;

	while (self->by_reason.count < baselines->reason_names.count)
		*VECTOR_PUSH(&self->by_reason) = (struct latency_sums){ 0 };
	self->ripe_hosts.count = 0;
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		struct host_pass pass = { self, self->check->rule, &baselines->hosts.items[i],
					  .counting = true };
		struct latency_sums whole;

		if (!pass.host->seconds)
			continue;
		break_streaks(pass.rule, pass.host, step);
		whole = search_host(&pass);
		if (whole.expected_ns)
			add_to_group(self, pass.host, ALL_REASONS, &whole);
		for (size_t j = 0; j < self->reasons_seen.count; j++)
			add_to_group(self, pass.host, self->reasons_seen.items[j],
				     &self->by_reason.items[self->reasons_seen.items[j]]);
		if (pass.any_ripe && !step->only_learn)
			*VECTOR_PUSH(&self->ripe_hosts) = i;
	}
	self->check->has_judged |= self->groups.count;
	search_groups(self, step);
	for (size_t i = 0; i < self->ripe_hosts.count; i++)
		raise_in_host(self, &baselines->hosts.items[self->ripe_hosts.items[i]], step);
}

struct search *search_new(struct check *check, struct baselines *baselines)
{
	struct search *self = xcalloc(1, sizeof(*self));

	*self = (struct search){ check, baselines };
	return self;
}

void search_free(struct search *self)
{
	keymap_release(&self->group_keys);
	free(self->groups.items);
	free(self->by_reason.items);
	free(self->reasons_seen.items);
	free(self->ripe_hosts.items);
	free(self);
}
