/* text.c: what a latency alert says: how much, where most, what changed, and whether CPUs were short. */
#include "aggregator/alerts/checks/latency/text.h"

#include <stdlib.h>

#include "aggregator/alerts/checks/describe.h"
#include "aggregator/alerts/checks/latency/sums.h"
#include "common/base/text.h"
#include "common/model/placement.h"

#define LISTED_VMS 3
/* A label sets the slow hosts apart if this share of them have it, and of the others lack it. */
#define NEARLY_ALL 0.9
#define WAITING_PERCENT 2

struct description {
	const struct baselines *baselines;
	const struct alert *alert;
	struct finding **findings;
	size_t count;
	struct strings sentences;
	struct arena *arena;
};

#define SAY(text, ...) \
	strings_add(&(text)->sentences, arena_printf((text)->arena, __VA_ARGS__), (text)->arena)

static const struct labels *labels_of(const struct baselines *baselines, const struct watched_host *host)
{
	return &baselines->label_sets.items[host->labels];
}

const char *latency_label_change(const struct baselines *baselines, const struct watched_host *host,
				 uint64_t now_ns, struct arena *arena)
{
	const struct labels *now = labels_of(baselines, host),
			    *old = &baselines->label_sets.items[host->old_labels];

	if (host->changed_ns + baselines->rule->baseline_ns < now_ns)
		return NULL;
	return labels_changes(old, now, arena);
}

static const char *show_ratio(const struct check *check, double ratio, struct arena *arena)
{
	return arena_printf(arena, ratio < 2 ? "%.2fx" : "%.1fx", ratio);
}

struct ranked_vm {
	struct finding finding;
	double excess_ns;
};

static int most_excess_first(const void *left, const void *right)
{
	return COMPARE(((const struct ranked_vm *)right)->excess_ns,
		       ((const struct ranked_vm *)left)->excess_ns);
}

static void say_worst_vms(struct description *text, const struct watched_host *host)
{
	const struct baselines *baselines = text->baselines;
	struct ranked_vm *ranked = ARENA_NEW(text->arena, struct ranked_vm, host->vms.count);
	struct host_part part = { .reason = ALL_REASONS };
	struct finding *worst[LISTED_VMS];
	size_t count = 0;

	for (size_t i = 0; i < baselines->reason_names.count; i++)
		if (same_text(baselines->reason_names.items[i], text->alert->ev_name))
			part.reason = i;
	for (part.vm = host->vms.items; part.vm < END_OF(&host->vms); part.vm++) {
		struct latency_sums sums = part_sums(baselines->rule, host, part, true);

		if (sums.actual_ns > sums.expected_ns)
			ranked[count++] =
				(struct ranked_vm){ { .scope.vm = part.vm->name,
						      .figures.value = sums.actual_ns / sums.expected_ns },
						    sums.actual_ns - sums.expected_ns };
	}
	qsort(ranked, count, sizeof(*ranked), most_excess_first);
	count = MIN(count, LISTED_VMS);
	for (size_t i = 0; i < count; i++)
		worst[i] = &ranked[i].finding;
	if (count)
		SAY(text, "Worst VMs: %s.",
		    findings_list(text->alert, worst, count, show_ratio, NULL, text->arena));
}

static void say_change(struct description *text)
{
	struct keymap changes = { 0 };
	size_t *hosts = ARENA_NEW(text->arena, size_t, text->count), most = 0;

	for (size_t i = 0; i < text->count; i++)
		if (text->findings[i]->change)
			hosts[keymap_add_text(&changes, text->findings[i]->change)]++;
	for (size_t i = 0; i < keymap_count(&changes); i++)
		most = hosts[i] > hosts[most] ? i : most;
	if (hosts[most] && text->alert->host)
		SAY(text, "Changed with it: %s.", (const char *)keymap_key(&changes, most));
	else if (hosts[most])
		SAY(text, "Changed with it, on %zu of them: %s.", MIN(hosts[most], text->alert->hosts),
		    (const char *)keymap_key(&changes, most));
	keymap_release(&changes);
}

/* Some kernels time more of each exit than others, with no guest the worse for it. */
static void say_placement(struct description *text, const struct watched_host *host)
{
	const struct labels *now = labels_of(text->baselines, host);
	const char *old_kernel = labels_get(&text->baselines->label_sets.items[host->old_labels], "kernel");
	const char *kernel = labels_get(now, "kernel"), *difference = NULL;

	for (enum isa isa = ISA_VMX; old_kernel && kernel && isa < ISA_COUNT; isa++)
		if (same_text(labels_get(now, "isa"), isa_names[isa]))
			difference = placement_difference(old_kernel, kernel, isa, text->arena);
	if (difference)
		SAY(text, "%s", difference);
}

static bool sets_apart(const struct baselines *baselines, const bool *is_slow, uint32_t group,
		       const struct label *label)
{
	/* Indexed by whether the host is slow. */
	double hosts[2] = { 0 }, having[2] = { 0 };

	for (size_t i = 0; i < baselines->hosts.count; i++) {
		const struct watched_host *host = &baselines->hosts.items[i];

		if (host->group != group || !(host->seconds || is_slow[i]))
			continue;
		hosts[is_slow[i]]++;
		having[is_slow[i]] +=
			same_text(labels_get(labels_of(baselines, host), label->key), label->value);
	}
	/* One slow host in a rack of forty is not explained by the rack. */
	return hosts[false] && having[true] >= NEARLY_ALL * hosts[true] && having[true] > having[false] &&
	       having[false] <= (1 - NEARLY_ALL) * hosts[false];
}

static void say_what_sets_apart(struct description *text, const struct watched_host *worst)
{
	const struct baselines *baselines = text->baselines;
	const struct labels *labels = labels_of(baselines, worst);
	bool *is_slow = ARENA_NEW(text->arena, bool, baselines->hosts.count);
	struct strings found = { 0 };

	for (size_t i = 0; i < text->count; i++) {
		const struct watched_host *host =
			baselines_find_host(baselines, text->findings[i]->scope.host ?: "");

		if (host)
			is_slow[host - baselines->hosts.items] = true;
	}
	for (const struct label *label = labels->items; label < END_OF(labels); label++)
		if (sets_apart(baselines, is_slow, worst->group, label))
			strings_add(&found, arena_printf(text->arena, "%s=%s", label->key, label->value),
				    text->arena);
	if (found.count)
		SAY(text, "Unlike the rest of the group, %s %s.", text->alert->host ? "it has" : "they have",
		    text_join(text->arena, &found, ", "));
}

static void say_waiting(struct description *text, const struct figures *sum)
{
	double percent = text->alert->percent_runq.real;

	if (!sum->watched_ns)
		SAY(text, "It is not known whether vCPUs were waiting for a CPU.");
	else if (percent >= WAITING_PERCENT)
		SAY(text, "vCPUs were waiting for a host CPU %.1f%% of the time.", percent);
	else
		SAY(text, "vCPUs were hardly waiting for a host CPU (%.1f%% of the time).", percent);
}

/* Scales each finding to one second first, since hosts may have measured for different times. */
static struct figures sum_figures(struct finding *const *findings, size_t count)
{
	struct figures sum = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct figures *figures = &findings[i]->figures;
		double seconds = figures->seconds ?: 1;

		sum.actual_ns += figures->actual_ns / seconds;
		sum.expected_ns += figures->expected_ns / seconds;
		sum.exits += figures->exits / seconds;
		sum.runq_ns += figures->runq_ns;
		sum.watched_ns += figures->watched_ns;
	}
	return sum;
}

void latency_describe(const struct check *check, const struct baselines *baselines, struct alert *alert,
		      struct finding **findings, size_t count, struct arena *arena)
{
	struct description text = { baselines, alert, findings, count, .arena = arena };
	const struct watched_host *worst = baselines_find_host(baselines, findings[0]->scope.host ?: "");
	struct figures sum = sum_figures(findings, count);

	alert->event = event_names[check->rule->selection.event];
	alert->ratio = value_real(sum.actual_ns / (sum.expected_ns ?: 1));
	alert->mean_before_ns = value_real(sum.expected_ns / (sum.exits ?: 1));
	alert->mean_now_ns = value_real(sum.actual_ns / (sum.exits ?: 1));
	alert->excess_ns = value_real(sum.actual_ns - sum.expected_ns);
	alert->percent_runq =
		sum.watched_ns ? value_real(100 * sum.runq_ns / sum.watched_ns) : value_absent();
	alert->summary = arena_printf(arena, "%s%s of %s take %s as long as usual", alert->ev_name ?: "",
				      alert->ev_name ? " exits" : "Exits", alert_place(alert, arena),
				      show_ratio(check, alert->ratio.real, arena));

	SAY(&text, "The mean went from %s to %s, which adds %s of exit time a second.",
	    duration_scaled(alert->mean_before_ns.real).text, duration_scaled(alert->mean_now_ns.real).text,
	    duration_scaled(alert->excess_ns.real).text);
	if (alert->host && worst && !alert->vm)
		say_worst_vms(&text, worst);
	else if (!alert->host)
		SAY(&text, "Worst: %s.", findings_list(alert, findings, count, show_ratio, check, arena));
	say_change(&text);
	if (worst && findings[0]->change)
		say_placement(&text, worst);
	if (worst && !alert->vm)
		say_what_sets_apart(&text, worst);
	say_waiting(&text, &sum);
	alert->description = text_join(arena, &text.sentences, " ");
}
