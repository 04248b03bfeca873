/* hosts.c: `kvmstat-agg hosts` lists the hosts, or retires some. */
#include "aggregator/queries/hosts.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/patterns.h"

static const struct option_def forget_defs[] = {
	{ "forget", "HOST", option_each, 0,
	  "stop expecting reports from this host, or from all that match a pattern; its history stays, "
	  "and it is back if it reports again; --state and the other options narrow a pattern; repeatable" },
	{ 0 },
};

static const struct option_group forget_options = { "Retiring", forget_defs, sizeof(struct strings) };

/* A host of just that name comes first; otherwise it is a list of patterns, as --host takes. */
static int choose(const struct hosts_config *config, const struct host *hosts, size_t count, const char *name,
		  bool *is_chosen, struct error *err)
{
	const struct selection selection = { .hosts = { &name, 1 } };
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	size_t first = 0, named_count = 0, chosen_count = 0;
	bool is_name;

	while (first < count && strcmp(hosts[first].name, name) != 0)
		first++;
	is_name = first < count;
	if (!is_name && patterns_check(name, err) < 0)
		return -EUSAGE;
	for (size_t i = 0; i < count; i++) {
		if (is_name ? i != first : !selection_has_host_name(&selection, hosts[i].name))
			continue;
		named_count++;
		if (hosts_config_selects(config, &hosts[i], now_ns)) {
			is_chosen[i] = true;
			chosen_count++;
		}
	}
	if (!named_count)
		return error_set(err, -ENOENT, "no host is called %s; `kvmstat-agg hosts` lists them", name);
	if (!chosen_count)
		return error_set(err, -ENOENT, "the other options select none of the %zu hosts called %s",
				 named_count, name);
	return 0;
}

/* Nothing is forgotten unless each of `wanted` names a host. */
static int forget(const struct options *options, const struct strings *wanted, struct error *err)
{
	struct strings names = { 0 };
	struct arena arena = { 0 };
	struct store *store = NULL;
	struct host *hosts;
	size_t count = 0;
	bool *is_chosen;
	int ret = remote_refuse(options, "--forget", err);

	if (ret >= 0)
		ret = store_open(&store, options_values(options, &store_options), STORE_WRITE, err);
	if (ret >= 0)
		ret = store_hosts(store, &arena, &hosts, &count, err);
	is_chosen = ARENA_NEW(&arena, bool, count);
	for (size_t i = 0; i < wanted->count && ret >= 0; i++)
		ret = choose(options_values(options, &hosts_options), hosts, count, wanted->items[i],
			     is_chosen, err);
	if (ret < 0)
		goto out;
	for (size_t i = 0; i < count; i++)
		if (is_chosen[i])
			strings_add(&names, hosts[i].name, &arena);
	ret = store_forget_hosts(store, &names, err);
	if (ret >= 0 && names.count == 1)
		log_info("forgot host %s; its history stays", names.items[0]);
	else if (ret >= 0)
		log_info("forgot %zu hosts; their history stays, and `--state retired` lists them",
			 names.count);
out:
	store_close(store);
	arena_release(&arena);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct strings *names = options_values(call->options, &forget_options);

	return names->count ? forget(call->options, names, err) : endpoint_run(&hosts_endpoint, call, err);
}

const struct command agg_hosts_command = {
	.name = "hosts",
	.summary = "list the hosts, and how their agents are doing",
	.description =
		"A host is ok, skewed (its clock is a second or more off), lossy (it lost events or "
		"summaries lately), cloned (two agents use its name), silent (its agent is overdue), stopped "
		"(it shut down cleanly), retired (it was forgotten, or stopped with --ephemeral) or history "
		"(only replayed or imported). Skew is how far its clock is ahead; CPU and Memory are the "
		"agent's own. Lost counts events, and Missing counts quanta that have not arrived. Versions, "
		"keys and labels stand under the table; `--fields +version,key,labels` puts them into it.",
	.groups = { &hosts_options, &output_options, &forget_options, &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
