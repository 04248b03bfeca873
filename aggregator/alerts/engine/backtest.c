/* backtest.c: runs the checks over stored history. */
#include "aggregator/alerts/engine/backtest.h"

#include <string.h>

#include "aggregator/alerts/engine/checks.h"
#include "aggregator/alerts/engine/steps.h"
#include "common/base/log.h"
#include "common/base/progress.h"

/* The command of an alert with more places than this names hosts and VMs, and not pairs of them. */
#define MAX_PAIRS 200

static int note_start(void *first_ns, const struct summary *summary, struct error *err)
{
	*(uint64_t *)first_ns = MIN(*(uint64_t *)first_ns, summary->start_ns);
	return 0;
}

/* Moves `*at_ns` to the next step that has data, so that a gap of a year costs a few reads. */
static int skip_gap(struct store *store, const struct rule *rule, uint64_t *at_ns, uint64_t until_ns,
		    struct error *err)
{
	const struct selection selection = rule_hosts(rule);
	uint64_t first_ns = UINT64_MAX;
	int ret = 0;

	for (uint64_t span_ns = rule->step_ns; ret >= 0 && *at_ns < until_ns; span_ns *= 2) {
		uint64_t end_ns = *at_ns + MIN(span_ns, until_ns - *at_ns);

		ret = store_scan(store, &selection, &(struct report_needs){ 0 }, *at_ns, end_ns, note_start,
				 &first_ns, err);
		if (first_ns != UINT64_MAX) {
			*at_ns = MAX(*at_ns, time_floor(first_ns, rule->step_ns));
			break;
		}
		*at_ns = end_ns;
	}
	return ret;
}

/* A list of hosts and one of VMs would select each VM on each host, so VMs on several hosts go in pairs. */
static const char *spell_out_pairs(const struct places *places, struct arena *arena)
{
	bool has_vms = false, has_hosts = false;
	const char *pairs = "";

	for (const struct place *at = places->items; at < END_OF(places); at++) {
		const char *vms =
			at->vm ? selection_vm_literal(&(struct vm){ at->vm, at->vm_id ?: "" }, arena) : "*";

		if (!at->host || places->count > MAX_PAIRS)
			return "";
		pairs = arena_printf(
			arena, "%s %s", pairs,
			option_for_shell("on", arena_printf(arena, "%s=%s", at->host, vms), arena));
		has_vms |= at->vm != NULL;
		has_hosts |= strcmp(at->host, places->items->host) != 0;
	}
	return has_vms && has_hosts ? pairs : "";
}

/* These alerts are not stored, so their command spells out what `--alert` would look up. */
static const char *spell_out_command(const struct rule *rule, const struct alert *alert, struct arena *arena)
{
	struct selection selection = places_selection(&alert->places, &rule->selection, arena);
	const char *pairs = spell_out_pairs(&alert->places, arena);

	selection = selection_without(&selection, *pairs ? SELECT_HOSTS : 0);
	return arena_printf(arena, "kvmstat-agg explain --worse %s%s --since %s --until %s",
			    selection_text(&selection, arena), pairs, time_rfc3339(alert->onset_ns).text,
			    time_rfc3339(alert->last_bad_ns).text);
}

static void add_copies(const struct check *check, struct alerts *list, const struct alerts *from,
		       struct arena *arena)
{
	for (size_t i = 0; i < from->count; i++) {
		struct alert copy = alert_copy(&from->items[i], arena);

		if (copy.event && !check->rule->stands_in)
			copy.command = spell_out_command(check->rule, &copy, arena);
		alerts_add(list, &copy, arena);
	}
}

/* Unless it is set already, `*damage` gets what the first step that met damage had to leave out. */
static int backtest_check(struct store *store, struct check *check, uint64_t since_ns, uint64_t until_ns,
			  struct arena *arena, struct alerts *list, const char **damage, struct error *err)
{
	uint64_t step_ns = check->rule->step_ns;
	/* Days of history come first, as far as they no more than double the work. */
	uint64_t past_ns = MAX(check->history_ns, MIN(check->days_ns, until_ns - MIN(since_ns, until_ns)));
	uint64_t first_ns = time_floor(since_ns - MIN(since_ns, past_ns), step_ns), at_ns = first_ns;
	struct progress progress;
	int ret = 0;

	progress_start(&progress, check->tracker.kind->name, until_ns - first_ns);
	while (ret >= 0 && at_ns + step_ns <= until_ns) {
		struct step step = { at_ns, at_ns + step_ns, .only_learn = at_ns + step_ns <= since_ns };

		progress_update(&progress, at_ns - first_ns);
		at_ns += step_ns;
		ret = step_read(store, check, &step, NULL, err);
		*damage = *damage ?: store_damage_text(store, arena);
		if (ret == 0) {
			ret = skip_gap(store, check->rule, &at_ns, until_ns, err);
			*damage = *damage ?: store_damage_text(store, arena);
		} else if (ret > 0) {
			ret = step_finish(check, &step, err);
			add_copies(check, list, &check->tracker.ended, arena);
		}
	}
	progress_end(&progress);
	add_copies(check, list, &check->tracker.firing, arena);
	return ret;
}

/* Without a warning, "No alerts" from a rule that judged nothing would read as all being well. */
static void warn_if_unused(const struct checks *checks, const struct check *check)
{
	bool has_judged = check->has_judged;

	for (size_t i = 0; i < checks->list.count; i++)
		has_judged |= checks->list.items[i]->woken_by == check && checks->list.items[i]->has_judged;
	if (!has_judged && !check->rule->stands_in && check->if_unused)
		log_warning("%s", check->if_unused);
}

int backtest(struct store *store, const struct rules *rules, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct alerts *list, struct error *err)
{
	struct checks checks = checks_new(rules);
	const char *damage = NULL;
	int ret = 0;

	for (size_t i = 0; i < checks.list.count && ret >= 0; i++)
		if (checks.list.items[i]->ops->add && !check_is_dormant(checks.list.items[i]))
			ret = backtest_check(store, checks.list.items[i], since_ns, until_ns, arena, list,
					     &damage, err);
	for (size_t i = 0; i < checks.list.count && ret >= 0 && since_ns < until_ns; i++)
		warn_if_unused(&checks, checks.list.items[i]);
	if (ret >= 0 && damage)
		log_warning("the store is damaged, and the backtest leaves out at least %s; `kvmstat-agg "
			    "verify` tells more",
			    damage);
	checks_release(&checks);
	alerts_sort(list);
	return MIN(ret, 0);
}
