/* hosts.c: `kvmstat-agg hosts` lists the hosts, or retires some. */
#include "aggregator/queries/hosts.h"

#include "common/base/log.h"
#include "common/base/patterns.h"

static const struct option_def forget_defs[] = {
	{ "forget", "HOST", option_each, 0,
	  "stop expecting reports from this host, or from all that match a pattern; its history stays, "
	  "and it is back if it reports again; repeatable" },
	{ 0 },
};

static const struct option_group forget_options = { "Retiring", forget_defs, sizeof(struct strings) };

static int forget_one(struct store *store, const char *name, struct error *err)
{
	int ret = store_forget_host(store, name, err);

	if (ret >= 0)
		log_info("forgot host %s; its history stays", name);
	return ret;
}

/* A host of just that name comes first; otherwise it is a list of patterns, as --host takes. */
static int forget_named(struct store *store, const char *name, struct error *err)
{
	const struct selection selection = { .hosts = { &name, 1 } };
	int ret = forget_one(store, name, err);
	size_t count = 0, forgotten = 0;
	struct arena arena = { 0 };
	struct host *hosts;

	if (ret != -ENOENT)
		return ret;
	ret = patterns_check(name, err) ?: store_hosts(store, &arena, &hosts, &count, err);
	for (size_t i = 0; i < count && ret >= 0; i++) {
		if (!selection_has_host_name(&selection, hosts[i].name))
			continue;
		ret = forget_one(store, hosts[i].name, err);
		forgotten++;
	}
	arena_release(&arena);
	if (ret >= 0 && !forgotten)
		return error_set(err, -ENOENT, "no host is called %s; `kvmstat-agg hosts` lists them", name);
	return ret;
}

static int forget(const struct options *options, const struct strings *names, struct error *err)
{
	struct store *store = NULL;
	int ret = remote_refuse(options, "--forget", err);

	if (ret >= 0)
		ret = store_open(&store, options_values(options, &store_options), STORE_WRITE, err);
	for (size_t i = 0; i < names->count && ret >= 0; i++)
		ret = forget_named(store, names->items[i], err);
	store_close(store);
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
		"A host is ok, silent (its agent is overdue), stopped (it shut down cleanly), cloned (two "
		"agents use its name) or history (only replayed or imported). Skew is how far its clock is "
		"ahead; CPU and Memory are the agent's own. Lost counts events, and Missing counts quanta "
		"that have not arrived. Versions, keys and labels stand under the table; "
		"`--fields +version,key,labels` puts them into it.",
	.groups = { &hosts_options, &output_options, &forget_options, &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
