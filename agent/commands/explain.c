/* explain.c: `kvmstat-agent explain` says what the VMs of a recording, or of this host, lose time to. */
#include "common/explain/explain.h"
#include "agent/report/gather.h"
#include "common/base/text.h"

#define DEFAULT_FOR_NS (10 * NS_PER_S)

static const struct option_group for_options = {
	"What to explain",
	(const struct option_def[]){
		{ "for", "DURATION", option_duration, 0,
		  "measure this host for so long; the default is 10s" },
		{ 0 },
	},
	sizeof(uint64_t),
};

struct readers {
	struct report *report;
	struct explanation *explanation;
};

static int add_to_both(void *context, const struct summary *summary, struct error *err)
{
	struct readers *readers = context;

	return report_add(readers->report, summary, err)
		       ?: explanation_add(readers->explanation, summary, err);
}

/* The start of a command that reports on the same VMs and samples. */
static const char *report_command(const struct gathering *gathering, struct arena *arena)
{
	const struct recording_config *config = options_values(gathering->call->options, &recording_options);
	const char *command;

	if (!gathering->query.recording_clock)
		return arena_printf(arena, "kvmstat-agent report --for %s",
				    duration_exact(gathering->for_ns ?: DEFAULT_FOR_NS).text);
	command = arena_printf(
		arena, "kvmstat-agent report %s",
		text_shell_word(arena, text_printable(arena, gathering->call->operands.items[0])));
	for (size_t i = 0; i < config->vm_names.count; i++)
		command = arena_printf(arena, "%s %s", command,
				       option_for_shell("vm-name", config->vm_names.items[i], arena));
	return config->keep_long_exits ? arena_printf(arena, "%s --keep-long-exits", command) : command;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct selection *selection = options_values(call->options, &explain_selection_options);
	struct explain_source source = { selection, .is_local = true, .command_end = "" };
	struct readers readers;
	struct gathering gathering = { call,
				       explain_coverage_query(selection),
				       .events = 1u << EVENT_VMEXIT | 1u << EVENT_WAKEUP,
				       .for_ns = *(uint64_t *)options_values(call->options, &for_options),
				       .visit = add_to_both,
				       .context = &readers };
	int ret = gathering_prepare(&gathering, err);

	if (ret >= 0)
		ret = report_new(&readers.report, &gathering.query, err);
	if (ret < 0)
		return ret;
	if (!call->after_dashes)
		gathering.for_ns = gathering.for_ns ?: DEFAULT_FOR_NS;
	source.command = report_command(&gathering, options_arena(call->options));
	readers.explanation = explanation_new(&source);
	ret = gather_for_report(&gathering, readers.report, err);
	explanation_finish(readers.explanation, NULL);
	if (ret == 0 || gathering.is_worth_showing)
		explanation_print(stdout, readers.explanation, readers.report,
				  options_values(call->options, &explain_options),
				  options_values(call->options, &output_options));
	explanation_free(readers.explanation);
	report_free(readers.report);
	return ret;
}

const struct command agent_explain_command = {
	.name = "explain",
	.operands = "[FILE] [-- COMMAND...]",
	.max_operands = 1,
	.summary = "say why the VMs of a recording, or of this host, are slow",
	.description = "It lists causes by the time that guests lost to them, each with a remedy. FILE is a "
		       "recording, as for `report`. Without one it measures this host: for 10 s, with --for, "
		       "or while COMMAND runs.\n\n"
		       "  kvmstat-agent explain --vm web-7\n"
		       "  kvmstat-agent explain perf.data",
	.groups = { &for_options, &monitor_options, &recording_options, &explain_selection_options,
		    &explain_options, &output_options },
	.takes_command = true,
	.run = run,
};
