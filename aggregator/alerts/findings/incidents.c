/* incidents.c: decides which findings are one incident, and so one alert. */
#include "aggregator/alerts/findings/incidents.h"

#include <inttypes.h>
#include <xxhash.h>

/* In a large fleet some guest floods every hour. Mild findings are one incident only within so many steps. */
#define MILD_STEPS 10
/* The share of an incident's findings that must name one reason for the alert to name it. */
#define MOST 0.75

/* What a new finding is compared with to join an alert. It sums up the alert's findings. */
struct precedent {
	uint64_t last_fired_ns;
	const char *change;
	unsigned troubles; /* a bit for each */
	bool any_severe;   /* a finding that is not mild */
};

struct placing {
	struct tracker *tracker;
	uint64_t now_ns;
	struct precedent *precedents; /* of the alerts that there were before this step */
	size_t old_alerts;
	struct finding **chosen;
	size_t chosen_count;
};

static bool is_unplaced(const struct finding *finding)
{
	return finding->fired_ns && !finding->accepted && finding->alert == NO_ALERT;
}

static bool share_change(const char *a, const char *b)
{
	return a && same_text(a, b);
}

static bool covers(const char *wide, const char *narrow)
{
	return !wide || same_text(wide, narrow);
}

/* An alert has no pid, since Alertmanager's labels must outlast a restart of the VM. */
static bool names_vm(const char *name, const char *id, const struct scope *scope)
{
	return name && scope->vm &&
	       vm_same(&(struct vm){ .name = name, .id = id ?: "" },
		       &(struct vm){ .name = scope->vm, .id = scope->vm_id ?: "" });
}

/* Whether `finding` may be of one incident with what fired at `fired_ns`. */
static bool is_recent(const struct placing *placing, const struct finding *finding, uint64_t fired_ns)
{
	const struct tracker *tracker = placing->tracker;

	return fired_ns + (finding->mild ? MILD_STEPS * tracker->rule->step_ns : tracker->related_ns) >=
	       placing->now_ns;
}

static bool belongs_to(const struct placing *placing, size_t index, const struct finding *finding)
{
	const struct alert *alert = &placing->tracker->firing.items[index];
	const struct precedent *precedent = &placing->precedents[index];
	const struct scope *scope = &finding->scope;
	/* Slow exits of any reason add to overhead. */
	bool has_reason = covers(alert->ev_name, scope->ev_name) ||
			  (trouble_is_overhead(scope->trouble) && (alert->host || !finding->mild));

	/* A warning must not swallow what would page. The two become a new alert. */
	if (alert->end_ns || !covers(alert->host_group, scope->host_group) ||
	    (!precedent->any_severe && same_text(alert->severity, "warning")))
		return false;
	if (alert->host)
		return same_text(alert->host, scope->host) &&
		       (!alert->vm || names_vm(alert->vm, alert->vm_id, scope)) && has_reason;
	/* The same label change joins however late it comes, since a rollout may take days. */
	if (share_change(precedent->change, finding->change))
		return true;
	/* So does what creeps up on a whole group, and shows on some hosts days before others. */
	if ((scope->trouble == TROUBLE_DRIFT || (trouble_is_overhead(scope->trouble) && finding->shared)) &&
	    precedent->troubles & 1 << scope->trouble && has_reason)
		return true;
	/* One device of one VM is not part of what slows whole hosts. */
	if (!alert->ev_name && scope->vm && scope->ev_name && placing->tracker->kind->by_series)
		return false;
	return has_reason && is_recent(placing, finding, precedent->last_fired_ns);
}

static void join_old_alerts(struct placing *placing)
{
	struct findings *findings = &placing->tracker->findings;
	struct finding *end = END_OF(findings);

	for (struct finding *finding = findings->items; finding < end; finding++) {
		if (finding->alert != NO_ALERT) {
			struct precedent *precedent = &placing->precedents[finding->alert];

			precedent->last_fired_ns = MAX(precedent->last_fired_ns, finding->fired_ns);
			precedent->change = precedent->change ?: finding->change;
			precedent->troubles |= 1 << finding->scope.trouble;
			precedent->any_severe |= !finding->mild;
		}
	}
	for (struct finding *finding = findings->items; finding < end; finding++)
		for (size_t i = 0; is_unplaced(finding) && i < placing->old_alerts; i++)
			if (belongs_to(placing, i, finding))
				finding->alert = i;
}

/* Whether `other` may be one incident with `seed`. */
typedef bool relation(const struct placing *placing, const struct finding *seed, const struct finding *other);

static bool fired_together(const struct placing *placing, const struct finding *seed,
			   const struct finding *other)
{
	return is_unplaced(other);
}

static bool same_cause(const struct placing *placing, const struct finding *seed, const struct finding *other)
{
	return share_change(seed->change, other->change) ||
	       (seed->shared && is_unplaced(other) && other->shared);
}

static bool same_symptom(const struct placing *placing, const struct finding *seed,
			 const struct finding *other)
{
	/* One drift shows on its hosts hours apart. */
	return same_text(seed->scope.ev_name, other->scope.ev_name) &&
	       (is_recent(placing, other, other->fired_ns) ||
		(seed->scope.trouble == TROUBLE_DRIFT && other->scope.trouble == TROUBLE_DRIFT));
}

/* One reason that is slow for all VMs of a host has few causes, so two such hosts are likely one incident. */
static bool same_rare_symptom(const struct placing *placing, const struct finding *seed,
			      const struct finding *other)
{
	return seed->scope.ev_name && !seed->scope.vm && !other->scope.vm &&
	       same_symptom(placing, seed, other);
}

static bool same_host(const struct placing *placing, const struct finding *seed, const struct finding *other)
{
	const struct scope *a = &seed->scope, *b = &other->scope;

	return same_text(a->host, b->host) && (is_unplaced(other) || !a->vm || names_vm(a->vm, a->vm_id, b) ||
					       covers(a->ev_name, b->ev_name) || !b->vm || !b->ev_name);
}

static bool is_related(const struct placing *placing, const struct finding *seed, const struct finding *other)
{
	return fired_together(placing, seed, other) || same_cause(placing, seed, other) ||
	       same_symptom(placing, seed, other);
}

/* Chooses `seed`, and related findings that have no alert yet, or only a single host's, which may widen. */
static void choose(struct placing *placing, const struct finding *seed, relation *related, bool any_group)
{
	const struct tracker *tracker = placing->tracker;

	placing->chosen_count = 0;
	for (size_t i = 0; i < tracker->findings.count; i++) {
		struct finding *other = &tracker->findings.items[i];
		bool is_free = other->alert == NO_ALERT ? is_unplaced(other)
							: tracker->firing.items[other->alert].host != NULL;

		if (other == seed ||
		    (is_free && !finding_has_cleared(other) &&
		     (any_group || same_text(seed->scope.host_group, other->scope.host_group)) &&
		     related(placing, seed, other)))
			placing->chosen[placing->chosen_count++] = other;
	}
}

/* Whether the chosen findings are on at least `wanted` hosts, or with `groups` in that many groups. */
static bool chosen_span(const struct placing *placing, bool groups, size_t wanted)
{
	const char *names[SEVERAL] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < placing->chosen_count && count < wanted; i++) {
		const struct scope *scope = &placing->chosen[i]->scope;
		size_t at = 0;

		names[count] = groups ? scope->host_group : scope->host;
		while (at < count && !same_text(names[at], names[count]))
			at++;
		count += at == count;
	}
	return count == wanted;
}

static void choose_incident(struct placing *placing, const struct finding *seed)
{
	static const struct {
		relation *related;
		size_t hosts;
	} signs[] = { { fired_together, SEVERAL },
		      { same_cause, 2 },
		      { same_rare_symptom, 2 },
		      { same_symptom, SEVERAL } };

	/* Many groups falling silent at once point at the network, or at the aggregator. */
	if (placing->tracker->kind->spans_groups) {
		choose(placing, seed, fired_together, true);
		if (chosen_span(placing, true, SEVERAL))
			return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
		choose(placing, seed, signs[i].related, false);
		if (!chosen_span(placing, false, signs[i].hosts))
			continue;
		/* A wave takes along the first hosts, which had alerts of their own. */
		if (signs[i].related == fired_together)
			choose(placing, seed, is_related, false);
		return;
	}
	choose(placing, seed, same_host, false);
}

/* The reason that `least_share` of the alert's own kind of findings name, or NULL: Boyer-Moore's vote. */
static const char *commonest_reason(const struct placing *placing, bool of_overhead, double least_share)
{
	const char *leader = NULL;
	size_t lead = 0, votes = 0, voters = 0;

	for (size_t i = 0; i < placing->chosen_count; i++) {
		const char *name = placing->chosen[i]->scope.ev_name;

		if (trouble_is_overhead(placing->chosen[i]->scope.trouble) != of_overhead)
			continue;
		voters++;
		leader = lead ? leader : name;
		lead += same_text(leader, name) ? 1 : -1;
	}
	for (size_t i = 0; i < placing->chosen_count; i++)
		votes += trouble_is_overhead(placing->chosen[i]->scope.trouble) == of_overhead &&
			 same_text(leader, placing->chosen[i]->scope.ev_name);
	return votes >= least_share * voters ? leader : NULL;
}

static struct alert alert_of_chosen(const struct placing *placing)
{
	const struct tracker *tracker = placing->tracker;
	const struct scope *first = &placing->chosen[0]->scope;
	struct alert alert = { .host_group = first->host_group,
			       .host = first->host,
			       .vm = first->vm,
			       .vm_id = first->vm_id,
			       .onset_ns = UINT64_MAX,
			       .start_ns = placing->now_ns };
	bool is_overhead = true, is_mild = placing->chosen_count < SEVERAL;

	for (size_t i = 0; i < placing->chosen_count; i++) {
		const struct scope *scope = &placing->chosen[i]->scope;

		if (!same_text(alert.host_group, scope->host_group))
			alert.host_group = NULL;
		if (!same_text(alert.host, scope->host))
			alert.host = NULL;
		if (!alert.host || !names_vm(alert.vm, alert.vm_id, scope))
			alert.vm = alert.vm_id = NULL;
		alert.onset_ns = MIN(alert.onset_ns, placing->chosen[i]->onset_ns);
		is_overhead &= trouble_is_overhead(scope->trouble);
		is_mild &= placing->chosen[i]->mild;
	}
	alert.ev_name = commonest_reason(placing, is_overhead, alert.host ? 1 : MOST);
	alert.kind = is_overhead ? ALERT_KIND_OVERHEAD : tracker->kind->name;
	alert.severity = tracker->rule->severity
				 ?: is_mild && alert.host ? "warning"
							  : tracker->kind->severity;
	return alert;
}

static const char *identity_of(const struct alert *alert, struct arena *arena)
{
	return arena_printf(arena, "%s\xff%s\xff%s\xff%s\xff%s", alert->host_group ?: "", alert->host ?: "",
			    alert->vm ?: "", alert->vm_id ?: "", alert->ev_name ?: "");
}

/* Alertmanager could not tell two alerts of one scope apart, so an old one is used if there is one. */
static int open_alert(struct tracker *tracker, struct alert *alert)
{
	struct arena *arena = &tracker->arena;
	const char *identity = identity_of(alert, arena);

	for (size_t i = 0; i < tracker->firing.count; i++)
		if (!tracker->firing.items[i].end_ns &&
		    same_text(tracker->firing.items[i].host, alert->host) &&
		    (same_text(tracker->firing.items[i].severity, alert->severity) ||
		     !tracker->kind->by_series) &&
		    !strcmp(identity_of(&tracker->firing.items[i], arena), identity))
			return i;
	identity = arena_printf(arena, "%s\xff%s\xff%" PRIu64, tracker->name, identity, alert->start_ns);
	alert->id =
		arena_printf(arena, "%012" PRIx64, (uint64_t)XXH3_64bits(identity, strlen(identity)) >> 16);
	alert->rule = tracker->rule->name;
	alerts_add(&tracker->firing, alert, arena);
	return tracker->firing.count - 1;
}

void incidents_place(struct tracker *tracker, uint64_t now_ns)
{
	struct placing placing = {
		.tracker = tracker,
		.now_ns = now_ns,
		.precedents = ARENA_NEW(&tracker->arena, struct precedent, tracker->firing.count),
		.old_alerts = tracker->firing.count,
		.chosen = ARENA_NEW(&tracker->arena, struct finding *, tracker->findings.count),
	};

	join_old_alerts(&placing);
	for (size_t i = 0; i < tracker->findings.count; i++) {
		struct alert alert;
		int index;

		if (!is_unplaced(&tracker->findings.items[i]))
			continue;
		choose_incident(&placing, &tracker->findings.items[i]);
		alert = alert_of_chosen(&placing);
		index = open_alert(tracker, &alert);
		tracker->findings.items[i].alert = index;
		for (size_t j = 0; j < placing.chosen_count; j++)
			placing.chosen[j]->alert = index;
	}
}
