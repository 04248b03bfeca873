/* steps.c: gives checks the summaries in a store, a step at a time, live or in a backtest. */
#include "aggregator/alerts/engine/steps.h"

#include <limits.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/progress.h"

struct feeding {
	struct check *check;
	const struct step *step;
	const atomic_bool *stop;
	int count;
};

static int take_summary(void *context, const struct summary *summary, struct error *err)
{
	struct feeding *feeding = context;
	const struct step *step = feeding->step;
	uint64_t end_ns = summary->start_ns + summary->length_ns;

	if (feeding->stop && atomic_load(feeding->stop))
		return error_set(err, -ECANCELED, "stopped");
	/* Live, a quantum that reaches past its first step cannot arrive in time for it. It counts in its
	 * last. */
	if (step->live && (end_ns <= step->start_ns || end_ns > step->end_ns))
		return 0;
	feeding->count += feeding->count < INT_MAX;
	return feeding->check->ops->add(feeding->check, summary, err);
}

/* Hosts are read even without the rule's VMs or reasons: that is how a VM is known to have left. */
static struct selection hosts_of(const struct rule *rule)
{
	const struct selection *all = &rule->selection;

	return (struct selection){ all->event, all->host_groups, all->hosts, all->labels };
}

/* Reads again the earlier steps in which quanta began that end in this one. */
static int feed_long_quanta(struct store *store, struct feeding *feeding, struct error *err)
{
	const struct step *step = feeding->step;
	struct selection selection = hosts_of(feeding->check->rule);
	uint64_t step_ns = step->end_ns - step->start_ns;
	struct keymap done = { 0 };
	int ret = 0;

	for (size_t i = 0; i < step->host_count && ret >= 0; i++) {
		uint64_t quantum_ns = step->hosts[i].quantum_ns ?: step_ns;
		uint64_t first_end_ns = time_floor(step->start_ns, quantum_ns) + quantum_ns;
		uint64_t since_ns = time_floor(first_end_ns - quantum_ns, step_ns);
		size_t done_count = keymap_count(&done);

		if (first_end_ns <= step->end_ns && since_ns < step->start_ns &&
		    keymap_add(&done, &since_ns, sizeof(since_ns)) == done_count)
			ret = store_scan(store, &selection, &feeding->check->needs, since_ns,
					 since_ns + step_ns, take_summary, feeding, err);
	}
	keymap_release(&done);
	return ret;
}

int step_read(struct store *store, struct check *check, const struct step *step, const atomic_bool *stop,
	      struct error *err)
{
	struct feeding feeding = { check, step, stop };
	struct selection selection = hosts_of(check->rule);
	int ret;

	if (!check->ops->add || check_is_dormant(check))
		return 0;
	ret = feed_long_quanta(store, &feeding, err);
	if (ret >= 0)
		ret = store_scan(store, &selection, &check->needs, step->start_ns, step->end_ns, take_summary,
				 &feeding, err);
	return ret < 0 ? ret : feeding.count;
}

static int note_start(void *first_ns, const struct summary *summary, struct error *err)
{
	*(uint64_t *)first_ns = MIN(*(uint64_t *)first_ns, summary->start_ns);
	return 0;
}

/* Moves `*at_ns` to the next step that has data, so that a gap of a year costs a few reads. */
static int skip_gap(struct store *store, const struct rule *rule, uint64_t *at_ns, uint64_t until_ns,
		    struct error *err)
{
	const struct selection selection = hosts_of(rule);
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

static void add_copies(struct alerts *list, const struct alerts *from, struct arena *arena)
{
	for (size_t i = 0; i < from->count; i++) {
		struct alert copy = alert_copy(&from->items[i], arena);

		alerts_add(list, &copy, arena);
	}
}

static int backtest_check(struct store *store, struct check *check, uint64_t since_ns, uint64_t until_ns,
			  struct arena *arena, struct alerts *list, struct error *err)
{
	uint64_t step_ns = check->rule->step_ns;
	uint64_t first_ns = time_floor(since_ns - MIN(since_ns, check->history_ns), step_ns),
		 at_ns = first_ns;
	struct progress progress;
	int ret = 0;

	progress_start(&progress, check_kind_names[check->tracker.kind], until_ns - first_ns);
	while (ret >= 0 && at_ns + step_ns <= until_ns) {
		struct step step = { at_ns, at_ns + step_ns, .only_learn = at_ns + step_ns <= since_ns };

		progress_update(&progress, at_ns - first_ns);
		at_ns += step_ns;
		ret = step_read(store, check, &step, NULL, err);
		if (ret == 0) {
			ret = skip_gap(store, check->rule, &at_ns, until_ns, err);
		} else if (ret > 0) {
			check_finish_step(check, &step);
			add_copies(list, &check->tracker.ended, arena);
		}
	}
	progress_end(&progress);
	add_copies(list, &check->tracker.firing, arena);
	return ret;
}

/* Or "No alerts" would pass for all being well. */
static void warn_if_unused(const struct checks *checks, const struct check *check)
{
	const struct rule *rule = check->rule;
	bool has_judged = check->has_judged;

	for (size_t i = 0; i < checks->list.count; i++)
		has_judged |= checks->list.items[i]->woken_by == check && checks->list.items[i]->has_judged;
	if (has_judged || rule->stands_in)
		return;
	if (check->tracker.kind == CHECK_LATENCY)
		log_warning("rule %s judged no latency: it selects no exits, or none with over %s of history",
			    rule->name, duration_exact(rule->warm_up_ns + rule->lag_ns).text);
	else if (check->tracker.kind == CHECK_LIMIT)
		log_warning(
			"a limit of rule %s judged nothing: it selects no exits, or its column has no value",
			rule->name);
}

int backtest(struct store *store, const struct rules *rules, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct alerts *list, struct error *err)
{
	struct checks checks = checks_new(rules);
	int ret = 0;

	for (size_t i = 0; i < checks.list.count && ret >= 0; i++)
		if (checks.list.items[i]->ops->add && !check_is_dormant(checks.list.items[i]))
			ret = backtest_check(store, checks.list.items[i], since_ns, until_ns, arena, list,
					     err);
	for (size_t i = 0; i < checks.list.count && ret >= 0 && since_ns < until_ns; i++)
		warn_if_unused(&checks, checks.list.items[i]);
	checks_release(&checks);
	alerts_sort(list);
	return MIN(ret, 0);
}
