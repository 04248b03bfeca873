/* describe.c: the words that all kinds of alert share. */
#include "aggregator/alerts/checks/describe.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/alerts/checks/cause.h"
#include "aggregator/http_client/curl.h"
#include "common/base/text.h"

#define LISTED 5
/* The steps that a report and the page show before the onset, and after the alert fired. */
#define COMMAND_STEPS 10
#define PAGE_STEPS 30

const char *alert_place(const struct alert *alert, struct arena *arena)
{
	if (alert->vm)
		return arena_printf(arena, "VM %s on %s",
				    alert_vm_name(alert, alert->host, alert->vm, alert->vm_id, arena),
				    alert->host);
	if (alert->host)
		return alert->host;
	if (!alert->hosts)
		return arena_printf(arena, "group %s", alert->host_group);
	return arena_printf(arena, "%" PRIu64 " host%s of %s", alert->hosts, alert->hosts == 1 ? "" : "s",
			    alert->host_group ?: "several groups");
}

const char *findings_list(const struct alert *alert, struct finding *const *findings, size_t count,
			  const char *(*show)(const struct check *, double, struct arena *),
			  const struct check *check, struct arena *arena)
{
	struct strings items = { 0 };
	const char *text;

	for (size_t i = 0; i < MIN(count, LISTED); i++) {
		const struct scope *scope = &findings[i]->scope;
		const char *parts[] = { alert->host ? NULL : scope->host,
					alert->vm || !scope->vm ? NULL
								: alert_vm_name(alert, scope->host, scope->vm,
										scope->vm_id, arena),
					alert->ev_name ? NULL : scope->ev_name };
		struct strings words = { 0 };

		for (size_t j = 0; j < ARRAY_SIZE(parts); j++)
			if (parts[j])
				strings_add(&words, parts[j], arena);
		strings_add(&words,
			    arena_printf(arena, "(%s)", show(check, findings[i]->figures.value, arena)),
			    arena);
		strings_add(&items, text_join(arena, &words, " "), arena);
	}
	text = text_join(arena, &items, ", ");
	return count > LISTED ? arena_printf(arena, "%s and %zu more", text, count - LISTED) : text;
}

/* One selection, as the words of a command and as the parameters of the page's URL. */
struct link {
	struct strings command, query;
	struct arena *arena;
};

static void link_add(struct link *to, const char *option, const char *value)
{
	strings_add(&to->command, option_for_shell(option, value, to->arena), to->arena);
	strings_add(&to->query, arena_printf(to->arena, "%s=%s", option, net_escape(value, to->arena)),
		    to->arena);
}

/* Where the alert is not narrower than its rule, the rule's own selection applies. */
static void link_add_name(struct link *to, const char *option, const char *name,
			  const struct selection *selection, enum selection_part part)
{
	size_t count;
	const struct setting *settings = selection_settings(selection, part, &count, to->arena);

	if (name)
		link_add(to, option, selection_literal(name, to->arena));
	for (size_t i = 0; !name && i < count; i++)
		link_add(to, option, settings[i].text);
}

static const char *report_command(const struct alert *alert, const struct strings *options, uint64_t step_ns,
				  struct arena *arena)
{
	return arena_printf(
		arena, "kvmstat-agg report %s --since %s --until %s --group-by quantum --time-quantum %s",
		text_join(arena, options, " "),
		time_rfc3339(alert->onset_ns - MIN(alert->onset_ns, COMMAND_STEPS * step_ns)).text,
		time_rfc3339(alert->start_ns + COMMAND_STEPS * step_ns).text, duration_exact(step_ns).text);
}

static void add_links(const struct check *check, struct alert *alert, struct arena *arena)
{
	const struct selection *selection = &check->rule->selection;
	uint64_t step_ns = check->rule->step_ns;
	struct link to = { .arena = arena };

	if (!alert->event)
		strings_add(&to.query, "view=hosts", arena);
	strings_add(&to.query, arena_printf(arena, "alert=%s", alert->id), arena);
	if (alert->event && selection->event != EVENT_VMEXIT)
		link_add(&to, "event", alert->event);
	link_add_name(&to, "host-group", alert->host_group, selection, SELECT_HOST_GROUPS);
	link_add_name(&to, "host", alert->host, selection, SELECT_HOSTS);
	if (alert->event) {
		if (!alert->host)
			link_add_name(&to, "label", NULL, selection, SELECT_LABELS);
		/* Another VM of the host may have the name, so an id goes with it. */
		link_add_name(&to, "vm",
			      alert->vm_id ? arena_printf(arena, "%s@%s", alert->vm, alert->vm_id)
					   : alert->vm,
			      selection, SELECT_VM_NAMES);
		if (!alert->vm)
			link_add_name(&to, "vm-label", NULL, selection, SELECT_VM_LABELS);
		link_add_name(&to, "ev-name", alert->ev_name, selection, SELECT_EV_NAMES);
		link_add_name(&to, "class", NULL, selection, SELECT_CLASSES);
		/* A stand-in's hosts do not measure exits, so `explain` could tell nothing of them. */
		alert->command = check->rule->stands_in
					 ? report_command(alert, &to.command, step_ns, arena)
					 : arena_printf(arena, "kvmstat-agg explain --alert %s", alert->id);
	} else {
		alert->command = arena_printf(arena, "kvmstat-agg hosts%s%s", to.command.count ? " " : "",
					      text_join(arena, &to.command, " "));
	}
	link_add(&to, "since",
		 time_rfc3339(alert->onset_ns - MIN(alert->onset_ns, PAGE_STEPS * step_ns)).text);
	link_add(&to, "until", time_rfc3339(alert->start_ns + PAGE_STEPS * step_ns).text);
	alert->query = text_join(arena, &to.query, "&");
}

static int worst_first(const void *left, const void *right)
{
	const struct finding *a = *(struct finding *const *)left, *b = *(struct finding *const *)right;

	return COMPARE(b->figures.value, a->figures.value)
		       ?: strcmp(a->scope.host ?: "", b->scope.host ?: "");
}

static void describe(struct check *check, struct alert *alert, struct finding **findings, size_t count,
		     struct arena *arena)
{
	struct keymap hosts = { 0 };

	for (size_t i = 0; i < count; i++)
		if (findings[i]->scope.host)
			keymap_add_text(&hosts, findings[i]->scope.host);
	alert->hosts = keymap_count(&hosts);
	keymap_release(&hosts);
	qsort(findings, count, sizeof(*findings), worst_first);
	check->ops->describe(check, alert, findings, count, arena);
	if (alert->event)
		alert_find_cause(check, alert, findings, count, arena);
	if (alert->cause_text)
		alert->summary =
			arena_printf(arena, "%s; leading cause: %s", alert->summary, alert->cause_text);
	add_links(check, alert, arena);
}

void check_describe_alerts(struct check *check)
{
	struct tracker *tracker = &check->tracker;
	struct finding **members = ARENA_NEW(&tracker->arena, struct finding *, tracker->findings.count);

	for (size_t alert = 0; alert < tracker->firing.count; alert++) {
		bool has_news = !tracker->firing.items[alert].summary;
		size_t count = 0;

		for (size_t i = 0; i < tracker->findings.count; i++) {
			struct finding *finding = &tracker->findings.items[i];

			if (finding->alert == (int)alert && !finding_has_cleared(finding)) {
				members[count++] = finding;
				has_news |=
					finding->bad_steps && finding->judged_ns == tracker->judged_until_ns;
			}
		}
		if (count && has_news)
			describe(check, &tracker->firing.items[alert], members, count, &tracker->arena);
	}
}
