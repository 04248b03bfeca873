/* alerts.c: `kvmstat-agg alerts` lists alerts, accepts one, tries the receivers, or backtests the rules. */
#include <string.h>

#include "aggregator/alerts/engine/backtest.h"
#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/queries/alerts.h"
#include "common/base/log.h"
#include "common/cli/config.h"

#define DEFAULT_BACKTEST_NS NS_PER_DAY

struct action {
	bool backtest, test;
	struct strings accepted;
};

static const struct option_def action_defs[] = {
	{ "backtest", NULL, option_flag, offsetof(struct action, backtest),
	  "list what the rules would have raised between --since and --until, by default over the last day "
	  "of data; nothing is stored or sent" },
	{ "accept", "ID", option_each, offsetof(struct action, accepted),
	  "end this alert, and take what it is about as the new normal; repeatable" },
	{ "test", NULL, option_flag, offsetof(struct action, test), "send each receiver a trial alert" },
	{ 0 },
};
static const struct option_group action_options = { "Instead of listing", action_defs,
						    sizeof(struct action) };

/* Leaves both at 0, having said why, if there is nothing to judge. */
static int choose_window(struct store *store, const struct selection *selection, uint64_t now_ns,
			 uint64_t *since_ns, uint64_t *until_ns, struct error *err)
{
	uint64_t first_ns, last_ns;
	int ret = selection->since.kind && selection->until.kind
			  ? selection_window(selection, now_ns, since_ns, until_ns, err)
			  : 0;

	if (ret >= 0)
		ret = store_span(store, &first_ns, &last_ns, err);
	if (ret < 0)
		return ret;
	/* One host with its clock ahead must not move the default window into the future. */
	*until_ns = MIN(selection_until_ns(selection, now_ns, first_ns < now_ns ? now_ns : last_ns), last_ns);
	*since_ns = selection_since_ns(selection, now_ns, *until_ns - MIN(*until_ns, DEFAULT_BACKTEST_NS));
	*since_ns = MAX(*since_ns, first_ns);
	if (*since_ns < *until_ns) {
		log_info("judging %s to %s", time_local(*since_ns).text, time_local(*until_ns).text);
		return 0;
	}
	if (last_ns)
		log_warning("there is no data in that window; the store has some from %s to %s",
			    time_local(first_ns).text, time_local(last_ns).text);
	else
		log_warning("the store has no data yet");
	*since_ns = *until_ns = 0;
	return 0;
}

static int run_backtest(const struct invocation *call, uint64_t now_ns, struct arena *arena,
			struct error *err)
{
	const struct alerts_filter *filter = options_values(call->options, &alerts_filter_options);
	const struct endpoint_call listing = { .options = call->options,
					       .now_ns = now_ns,
					       .out = stdout,
					       .store_options = endpoint_store_options(call) };
	struct rules *rules = NULL;
	struct store *store = NULL;
	struct alerts list = { 0 };
	uint64_t since_ns, until_ns;
	int ret = rules_read(&rules, call->config_path, err);

	if (ret >= 0)
		ret = store_open(&store, options_values(call->options, &store_options), STORE_READ, err);
	if (ret >= 0)
		ret = choose_window(store, &filter->selection, now_ns, &since_ns, &until_ns, err);
	if (ret >= 0)
		ret = backtest(store, rules, since_ns, until_ns, arena, &list, err);
	if (ret >= 0)
		ret = alerts_print_filtered(&listing, &list, arena, err);
	store_close(store);
	rules_free(rules);
	return ret;
}

static int accept_alerts(const struct strings *ids, struct store *store, uint64_t now_ns, struct arena *arena,
			 struct error *err)
{
	struct alerts all = { 0 };
	int ret = alert_storage_all(store, arena, &all, err);

	for (size_t i = 0; i < ids->count && ret >= 0; i++) {
		struct alert *alert = alerts_find(&all, ids->items[i]);

		if (!alert)
			return error_set(err, -ENOENT,
					 "no alert has the id '%s'; `kvmstat-agg alerts` lists them",
					 ids->items[i]);
		if (alert->end_ns) {
			log_info("alert %s has ended already", alert->id);
			continue;
		}
		ret = alert_storage_end(store, alert, "accepted", now_ns, arena, err);
		if (ret >= 0)
			log_info("accepted alert %s: %s", alert->id, alert->summary);
	}
	return ret;
}

static int take_serve_setting(void *options, const struct config_entry *entry, struct error *err)
{
	for (const struct option_def *def = alert_options.defs; entry->key && def->name; def++)
		if (!strcmp(entry->section, "serve") && !strcmp(entry->key, def->name))
			return options_set(options, entry->key, entry->value, err);
	return 0;
}

static int try_receivers(const struct invocation *call, uint64_t now_ns, struct error *err)
{
	const struct delivery_config *config = options_values(call->options, &alert_options);
	struct notifier *notifier = NULL;
	int ret = 0;

	/* The receivers to try are those of `serve`, so its section of the file counts too. */
	if (call->config_path && !config->alertmanagers.count && !config->webhooks.count)
		ret = config_read(call->config_path, take_serve_setting, call->options, err);
	if (ret >= 0)
		ret = notifier_new(&notifier, config, &(struct alert_links){ 0 }, NULL, err);
	if (ret >= 0)
		ret = notifier_test(notifier, now_ns, stdout, err);
	notifier_free(notifier);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct action *action = options_values(call->options, &action_options);
	int actions = action->backtest + action->test + !!action->accepted.count, ret;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct arena arena = { 0 };
	struct store *store = NULL;

	if (call->operands.count && actions && !action->backtest)
		return error_set(err, -EUSAGE, "'%s' stands alone; to accept several alerts, repeat --accept",
				 call->operands.items[0]);
	if (call->operands.count &&
	    (ret = options_set(call->options, "id", call->operands.items[0], err)) < 0)
		return ret;
	if (!actions)
		return endpoint_run(&alerts_endpoint, call, err);
	if (actions > 1)
		return error_set(err, -EUSAGE, "give only one of --backtest, --accept and --test");
	ret = remote_refuse(call->options,
			    action->test       ? "--test"
			    : action->backtest ? "--backtest"
					       : "--accept",
			    err);
	if (ret < 0)
		return ret;
	if (action->test)
		ret = try_receivers(call, now_ns, err);
	else if (action->backtest)
		ret = run_backtest(call, now_ns, &arena, err);
	else if ((ret = store_open(&store, options_values(call->options, &store_options), STORE_WRITE,
				   err)) >= 0)
		ret = accept_alerts(&action->accepted, store, now_ns, &arena, err);
	store_close(store);
	arena_release(&arena);
	return ret;
}

const struct command agg_alerts_command = {
	.name = "alerts",
	.operands = "[ID]",
	.max_operands = 1,
	.summary = "list current and past alerts, accept one, or try the rules on stored data",
	.description =
		"`serve` raises an alert when exits take longer or cost more than they usually do, when a "
		"host falls silent or loses events, and when a limit in an [alert NAME] section of the "
		"configuration file is passed. JSON and CSV have every field of each. With an ID, it tells "
		"that alert in full, with all its hosts and VMs, whether it has ended or not.\n\n"
		"    kvmstat-agg alerts --firing\n"
		"    kvmstat-agg alerts f69bd170ef11\n"
		"    kvmstat-agg alerts --backtest --since 7d --config new-rules.conf",
	.groups = { &alerts_filter_options, &output_options, &action_options, &alert_options, &store_options,
		    &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
