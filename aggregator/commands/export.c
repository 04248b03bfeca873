/* export.c: `kvmstat-agg export` writes the store as JSON Lines. */
#include <unistd.h>

#include "aggregator/store/jsonl/line.h"
#include "aggregator/store/tenant_export.h"
#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/cli/command.h"

#define FIELD(name) offsetof(struct selection, name)

static const struct option_group export_options = {
	"Selection",
	(const struct option_def[]){
		{ "host-group", "GLOBS", selection_option_globs, FIELD(host_groups),
		  "only these groups of hosts" },
		{ "host", "GLOBS", selection_option_globs, FIELD(hosts),
		  "only these hosts, as in 'hv*,!hv03'" },
		{ "label", "KEY=GLOBS", selection_option_label, FIELD(labels), "only hosts with this label" },
		{ "vm", "GLOBS", selection_option_globs, FIELD(vms),
		  "only these VMs, with no name of any other, of a host process or of a cgroup" },
		{ "vm-label", "KEY=GLOBS", selection_option_label, FIELD(vm_labels),
		  "the same for VMs while they had this label, such as project=acme" },
		{ "since", "TIME", option_instant, FIELD(since),
		  "from this time; the default is the oldest data" },
		{ "until", "TIME", option_instant, FIELD(until),
		  "up to this time; the default is the newest data" },
		{ 0 },
	},
	sizeof(struct selection),
};

struct exporter {
	struct progress progress;
	uint64_t since_ns, reached_ns, lines;
};

static int cannot_write(struct error *err)
{
	return error_set(err, -errno, "cannot write the export, which is incomplete: %m");
}

static int write_line(void *context, const struct summary *summary, const struct provenance *provenance,
		      struct error *err)
{
	struct exporter *exporter = context;

	line_write(stdout, summary, provenance);
	exporter->lines++;
	exporter->reached_ns = MAX(exporter->reached_ns, summary->start_ns);
	progress_update(&exporter->progress, exporter->reached_ns - exporter->since_ns);
	return ferror(stdout) ? cannot_write(err) : 0;
}

static int export_store(struct store *store, const struct selection *selection, struct error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), first_ns, last_ns;
	uint64_t since_ns = selection_since_ns(selection, now_ns, 0);
	uint64_t until_ns = selection_until_ns(selection, now_ns, END_OF_TIME_NS);
	bool of_vms = selection_narrows(selection, SELECT_VMS);
	struct exporter exporter = { 0 };
	struct arena arena = { 0 };
	const char *lacking;
	int ret;

	if (since_ns >= until_ns)
		return error_set(err, -EUSAGE, "--since must be before --until");
	ret = store_span(store, &first_ns, &last_ns, err);
	if (ret < 0)
		return ret;
	exporter.since_ns = exporter.reached_ns = MAX(since_ns, first_ns);
	progress_start(&exporter.progress, "exporting",
		       MAX(MIN(until_ns, last_ns), exporter.since_ns + 1) - exporter.since_ns);
	exporter.progress.enabled &= !isatty(STDOUT_FILENO);
	ret = (of_vms ? store_export_tenant : store_export)(store, selection, since_ns, until_ns, write_line,
							    &exporter, err);
	progress_end(&exporter.progress);
	if (ret >= 0 && fflush(stdout))
		return cannot_write(err);
	if (ret >= 0 && (lacking = store_damage_text(store, &arena)))
		log_warning(
			"the store is damaged, and the export leaves out %s; `kvmstat-agg verify` tells more",
			lacking);
	arena_release(&arena);
	if (ret >= 0 && !exporter.lines && last_ns)
		log_warning("nothing is selected; the store has data from %s until %s%s",
			    time_rfc3339(first_ns).text, time_rfc3339(last_ns).text,
			    of_vms ? ", and `kvmstat-agg vms` lists its VMs" : "");
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	struct store *store;
	int ret = store_open(&store, options_values(call->options, &store_options), STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = export_store(store, options_values(call->options, &export_options), err);
	store_close(store);
	return ret;
}

const struct command agg_export_command = {
	.name = "export",
	.summary = "write the stored summaries to standard output as JSON Lines",
	.description = "Each period is written at the finest level that is left of it, and importing the "
		       "result gives the same reports. Keys and alerts are not part of it: `backup` copies "
		       "those. With --vm or --vm-label it is one tenant's data, fit to be handed over, and "
		       "it refuses VMs of several owners unless --vm-label asks for several.\n\n"
		       "    kvmstat-agg export --vm-label project=acme --since 7d > acme.jsonl\n"
		       "    kvmstat-agg export --host-group prod --since 2h | zstd > incident.jsonl.zst",
	.groups = { &store_options, &export_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
