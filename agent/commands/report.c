/* report.c: `kvmstat-agent report` reports on a recording or on this host, or lists their slow exits. */
#include <string.h>

#include "agent/core/slowest.h"
#include "agent/engines/tracefs/instance.h"
#include "agent/report/gather.h"
#include "agent/report/slow_list.h"
#include "common/report/slow_table.h"

/* A summary keeps only a few slow exits, so a list from the BPF engine uses quanta this short. */
#define SLOWEST_QUANTUM_NS (100 * NS_PER_MS)

struct report_config {
	uint64_t for_ns, slower_than_ns;
};

static const struct option_group report_options = {
	"What to report",
	(const struct option_def[]){
		{ "for", "DURATION", option_duration, offsetof(struct report_config, for_ns),
		  "measure this host for so long, rather than until Ctrl-C" },
		{ "slower-than", "DURATION", option_latency, offsetof(struct report_config, slower_than_ns),
		  "list each exit that took longer; idle ones only if --ev-name asks for them" },
		{ 0 },
	},
	sizeof(struct report_config),
};

static int print_report(struct gathering *gathering, struct error *err)
{
	struct report *report;
	int ret = report_new(&report, &gathering->query, err);

	if (ret < 0)
		return ret;
	if (report_needs(report)->working_time)
		gathering->events |= 1u << EVENT_VMEXIT;
	gathering->skips_classes = !report_needs(report)->classes && !report_needs(report)->waits;
	gathering->skips_parts = !report_needs(report)->cell_measures && !report_needs(report)->waits;
	gathering->per_vcpu = report_needs(report)->vcpus;
	gathering->quantum_ns = report_needs(report)->quantum_ns;
	gathering->visit = report_add;
	gathering->context = report;
	ret = gather_for_report(gathering, report, err);
	if (ret == 0 || (gathering->is_worth_showing && report_total(report)->total_ns))
		report_print(stdout, report, options_values(gathering->call->options, &output_options));
	report_free(report);
	return ret;
}

static bool names_any(const struct strings *columns, const char *word)
{
	for (size_t i = 0; i < columns->count; i++) {
		if (strcasestr(columns->items[i], word))
			return true;
	}
	return false;
}

/*
 * tracefs shows every exit. The BPF engine keeps only the slowest, but knows where they slept and whether a
 * quota held them, and needs no root.
 */
static bool lists_with_bpf(const struct gathering *gathering, uint64_t threshold_ns)
{
	const struct monitor_choice *choice = options_values(gathering->call->options, &monitor_options);
	const struct query *query = &gathering->query;
	struct error unusable;
	const char *dir;

	if (query->recording_clock || choice->engine == ENGINE_TRACEFS ||
	    threshold_ns < WINDOW_SLOW_FROM_NS ||
	    (query->selection.event != EVENT_VMEXIT && query->selection.event != EVENT_WAKEUP))
		return false;
	return choice->engine == ENGINE_BPF || names_any(&query->shape.fields, "stack") ||
	       names_any(&query->shape.fields, "throttled") || instance_find_tracefs(&dir, &unusable) < 0;
}

static int list_slow_exits(struct gathering *gathering, uint64_t threshold_ns, struct error *err)
{
	struct slow_list *list;
	int ret = slow_list_new(&list, &gathering->query,
				options_values(gathering->call->options, &output_options), threshold_ns, err);

	if (ret < 0)
		return ret;
	if (lists_with_bpf(gathering, threshold_ns)) {
		struct arena *arena = options_arena(gathering->call->options);

		gathering->events |= 1u << EVENT_WAKEUP;
		gathering->quantum_ns = SLOWEST_QUANTUM_NS;
		gathering->visit = slow_list_add_slowest;
		strings_add(
			&gathering->notes,
			arena_printf(arena,
				     "Of every %s, only the slowest are listed: up to %d, and %d of one VM. "
				     "--engine tracefs lists all, without stacks and throttling.",
				     duration_exact(SLOWEST_QUANTUM_NS).text, SLOWEST_PER_HOST,
				     SLOWEST_PER_VM),
			arena);
	} else {
		gathering->slow = slow_list_watch(list);
		gathering->visit = slow_list_add_summary;
	}
	gathering->context = list;
	ret = gather(gathering, err);
	if (ret == 0 || (ret != -E2BIG && slow_list_has_rows(list)))
		slow_list_finish(list, gathering->doubt, &gathering->notes);
	slow_list_free(list);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	static const char *const not_in_lists[] = { "host", "host-group", "label", NULL };
	const struct report_config *config = options_values(call->options, &report_options);
	struct gathering gathering = { call, query_from_options(call->options), .for_ns = config->for_ns };
	int ret = gathering_prepare(&gathering, err);

	if (ret >= 0 && config->slower_than_ns)
		ret = slow_table_check_options(call->options, err);
	if (ret >= 0 && config->slower_than_ns)
		ret = options_refuse_any(call->options, not_in_lists,
					 "does not go with --slower-than, which lists single exits", err);
	if (ret < 0)
		return ret;
	gathering.query.wants_hints = output_wants_hints(options_values(call->options, &output_options));
	gathering.events = 1u << gathering.query.selection.event;
	return config->slower_than_ns ? list_slow_exits(&gathering, config->slower_than_ns, err)
				      : print_report(&gathering, err);
}

const struct command agent_report_command = {
	.name = "report",
	.operands = "[FILE] [-- COMMAND...]",
	.max_operands = 1,
	.summary = "report on a recording, or on this host",
	.description = "FILE is a trace.dat of trace-cmd or a perf.data of perf, in any of their forms, or - "
		       "for standard input. In it, --since 2s is that long before the end, and --since "
		       "@57.25 a time on its own clock.\n\n"
		       "Without FILE it measures this host: with --for, while COMMAND runs, or until Ctrl-C. "
		       "What COMMAND prints goes to standard error.\n\n"
		       "  kvmstat-agent report perf.data --event ioport --sort time\n"
		       "  kvmstat-agent report --for 10s --group-by vcpu,ev_name --vm web-1\n"
		       "  kvmstat-agent report --slower-than 5ms",
	.groups = { &report_options, &monitor_options, &recording_options, &selection_options,
		    &report_shape_options, &output_options },
	.takes_command = true,
	.run = run,
};
