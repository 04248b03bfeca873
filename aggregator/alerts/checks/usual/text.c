/* text.c: what an alert says: how much, against what, where most, and what changed. */
#include "aggregator/alerts/checks/usual/text.h"

#include <stdlib.h>

#include "aggregator/alerts/checks/describe.h"
#include "aggregator/alerts/checks/usual/sums.h"
#include "common/base/text.h"
#include "common/model/placement.h"

#define LISTED_VMS 3
/* A label sets the slow hosts apart if this share of them have it, and of the others lack it. */
#define NEARLY_ALL 0.9
#define WAITING_PERCENT 2

struct description {
	const struct baselines *baselines;
	struct alert *alert;
	enum trouble trouble;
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

static const char *show_ratio(const struct check *check, double ratio, struct arena *arena)
{
	return arena_printf(arena, ratio < 2 ? "%.2fx" : "%.1fx", ratio);
}

static int most_excess_first(const void *left, const void *right)
{
	const struct figures *a = &((const struct finding *)left)->figures,
			     *b = &((const struct finding *)right)->figures;

	return COMPARE(b->actual_ns - b->expected_ns, a->actual_ns - a->expected_ns);
}

static void say_worst_vms(struct description *text, const struct watched_host *host)
{
	struct finding *ranked = ARENA_NEW(text->arena, struct finding, host->running.count),
		       *worst[LISTED_VMS];
	uint16_t reason = ALL_REASONS;
	size_t count = 0;

	for (size_t i = 0; i < host->reasons.count; i++)
		reason = same_text(host->reasons.items[i].name, text->alert->ev_name) ? i : reason;
	FOR_EACH_RUNNING_VM(vm, host) {
		struct latency_sums sums = part_sums(text->baselines, text->trouble, host,
						     (struct host_part){ vm, reason }, true);

		if (sums.actual_ns > sums.expected_ns)
			ranked[count++] = (struct finding){ .scope.vm = vm->name,
							    .figures = { sums.actual_ns / sums.expected_ns,
									 sums.actual_ns, sums.expected_ns } };
	}
	qsort(ranked, count, sizeof(*ranked), most_excess_first);
	count = MIN(count, LISTED_VMS);
	for (size_t i = 0; i < count; i++)
		worst[i] = &ranked[i];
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

	FOR_EACH_HOST(host, baselines) {
		size_t i = host - baselines->hosts.items;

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

static void say_latency(struct description *text, const struct figures *sum, const struct watched_host *worst)
{
	static const char *const against[] = { [TROUBLE_SUDDEN] = "usual",
					       [TROUBLE_UNLIKE_PEERS] = "on like hosts",
					       [TROUBLE_ROLLOUT] = "before their labels changed",
					       [TROUBLE_DRIFT] = "on earlier days" };
	struct alert *alert = text->alert;

	alert->mean_before_ns = value_real(sum->expected_ns / (sum->exits ?: 1));
	alert->mean_now_ns = value_real(sum->actual_ns / (sum->exits ?: 1));
	alert->summary =
		arena_printf(text->arena, "%s%s of %s take %s as long as %s", alert->ev_name ?: "",
			     alert->ev_name ? " exits" : "Exits", alert_place(alert, text->arena),
			     show_ratio(NULL, alert->ratio.real, text->arena), against[text->trouble]);
	SAY(text, "The mean %s %s %s %s, which adds %s of exit time a second.",
	    text->trouble == TROUBLE_UNLIKE_PEERS ? "should be" : "went from",
	    duration_scaled(alert->mean_before_ns.real).text,
	    text->trouble == TROUBLE_UNLIKE_PEERS ? "and is" : "to",
	    duration_scaled(alert->mean_now_ns.real).text, duration_scaled(alert->excess_ns.real).text);
	if (alert->host && worst && !alert->vm && text->trouble != TROUBLE_UNLIKE_PEERS)
		say_worst_vms(text, worst);
}

static void say_overhead(struct description *text, const struct figures *sum)
{
	struct alert *alert = text->alert;
	bool waits = text->trouble == TROUBLE_WAITING;
	const char *place = alert_place(alert, text->arena);
	double usual = 100 * sum->expected_ns / ((sum->whole_ns - (waits ? 0 : alert->excess_ns.real)) ?: 1);

	alert->column = waits ? "percent_runq" : "percent_overhead";
	alert->value = value_real(100 * sum->actual_ns / (sum->whole_ns ?: 1));
	if (!alert->vm)
		place = arena_printf(text->arena, "%.0f VM%s on %s", sum->vms, sum->vms == 1 ? "" : "s",
				     place);
	alert->summary = arena_printf(
		text->arena, "%s spent %.1f%% of the %s%s%s, against a usual %.1f%%", place,
		alert->value.real, waits ? "time waiting for a host CPU" : "working time outside the guest",
		alert->ev_name ? ", with more of it in " : "", alert->ev_name ?: "", usual);
	SAY(text, "That is %s the time that is usual for this much work, or %s more in each second.",
	    show_ratio(NULL, alert->ratio.real, text->arena), duration_scaled(alert->excess_ns.real).text);
}

/* Keeps the findings that the alert speaks of: those of one trouble, of its own kind while there are any. */
static void choose_findings(struct description *text, struct finding **findings, size_t count)
{
	bool is_overhead = !strcmp(text->alert->kind, ALERT_KIND_OVERHEAD);

	text->trouble = findings[0]->scope.trouble;
	for (size_t i = 0; i < count; i++) {
		enum trouble trouble = findings[i]->scope.trouble;

		if (trouble_is_overhead(trouble) == is_overhead &&
		    (trouble < text->trouble || trouble_is_overhead(text->trouble) != is_overhead))
			text->trouble = trouble;
	}
	text->findings = ARENA_NEW(text->arena, struct finding *, count);
	for (size_t i = 0; i < count; i++)
		if (findings[i]->scope.trouble == text->trouble)
			text->findings[text->count++] = findings[i];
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
		sum.whole_ns += figures->whole_ns / seconds;
		sum.exits += figures->exits / seconds;
		sum.runq_ns += figures->runq_ns;
		sum.watched_ns += figures->watched_ns;
		sum.vms += figures->vms;
	}
	return sum;
}

void text_describe(struct check *check, struct alert *alert, struct finding **findings, size_t count,
		   struct arena *arena)
{
	struct description text = { usual_baselines(check), alert, .arena = arena };
	const struct watched_host *worst;
	struct figures sum;

	choose_findings(&text, findings, count);
	worst = baselines_find_host(text.baselines, text.findings[0]->scope.host ?: "");
	sum = sum_figures(text.findings, text.count);
	alert->event = event_names[check->rule->selection.event];
	alert->ratio = value_real(sum.actual_ns / (sum.expected_ns ?: 1));
	alert->excess_ns = value_real(sum.actual_ns - sum.expected_ns);
	alert->percent_runq =
		sum.watched_ns ? value_real(100 * sum.runq_ns / sum.watched_ns) : value_absent();
	if (trouble_is_overhead(text.trouble))
		say_overhead(&text, &sum);
	else
		say_latency(&text, &sum, worst);
	if (!alert->host)
		SAY(&text, "Worst: %s.",
		    findings_list(alert, text.findings, text.count, show_ratio, check, arena));
	say_change(&text);
	if (worst && text.findings[0]->change)
		say_placement(&text, worst);
	if (worst && !alert->vm)
		say_what_sets_apart(&text, worst);
	if (!sum.watched_ns)
		SAY(&text, "It is not known whether vCPUs were waiting for a CPU.");
	else if (text.trouble != TROUBLE_WAITING)
		SAY(&text,
		    alert->percent_runq.real >= WAITING_PERCENT
			    ? "vCPUs were waiting for a host CPU %.1f%% of the time."
			    : "vCPUs were hardly waiting for a host CPU (%.1f%% of the time).",
		    alert->percent_runq.real);
	alert->description = text_join(arena, &text.sentences, " ");
}
