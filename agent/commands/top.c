/* top.c: `kvmstat-agent top` keeps the last minute of this host for the live view. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/live/monitor.h"
#include "common/base/daemon.h"
#include "common/cli/command.h"
#include "common/explain/explain.h"
#include "common/top/top.h"

#define STEP_NS NS_PER_S
#define KEPT_STEPS 60

struct kept {
	struct summary *summary; /* or NULL */
	struct arena arena;
};

struct history {
	struct top_source source;
	struct monitor *monitor;
	struct kept steps[KEPT_STEPS];
	size_t next;
	bool has_gap, has_exits;
};

static int visit_kept(const struct history *history, const struct selection *selection,
		      summary_visitor *visit, void *context, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < KEPT_STEPS && ret == 0; i++) {
		const struct summary *summary = history->steps[i].summary;

		if (summary && summary->start_ns + summary->length_ns > selection->since.ns)
			ret = visit(context, summary, err);
	}
	return ret;
}

static int make_report(struct top_source *source, const struct query *query, struct report **out,
		       struct error *err)
{
	struct history *history = CONTAINER_OF(source, struct history, source);
	const char *why_empty = monitor_why_empty(history->monitor);
	struct report *report = NULL;
	int ret = report_new(&report, query, err);

	if (ret == 0)
		ret = visit_kept(history, &query->selection, report_add, report, err);
	if (ret < 0) {
		report_free(report);
		return ret;
	}
	if (why_empty)
		report_note(report, "%s", history->next ? why_empty : "Measuring...");
	report_finish(report);
	*out = report;
	return 0;
}

static int explain(struct top_source *source, const struct selection *selection, unsigned width, FILE *out,
		   struct error *err)
{
	struct history *history = CONTAINER_OF(source, struct history, source);
	const struct explain_source local = { selection, .is_local = true,
					      .command = "kvmstat-agent report --for 10s",
					      .command_end = "" };
	struct query query = explain_coverage_query(selection);
	struct explanation *explanation;
	struct report *report;
	int ret;

	if (!history->has_exits)
		return error_set(err, -EUSAGE, "an explanation needs the exits; start top without --event");
	query.local = true;
	ret = make_report(source, &query, &report, err);
	if (ret < 0)
		return ret;
	explanation = explanation_new(&local);
	ret = visit_kept(history, selection, explanation_add, explanation, err);
	explanation_finish(explanation, NULL);
	if (ret == 0)
		explanation_print(out, explanation, report, &(struct explain_config){ .width = width },
				  &(struct output){ FORMAT_TABLE });
	explanation_free(explanation);
	report_free(report);
	return ret;
}

static void keep(struct history *history, const struct summary *summary)
{
	struct kept *kept = &history->steps[history->next++ % KEPT_STEPS];

	/* Rates over a window with a pause in it would be too low. */
	for (size_t i = 0; i < KEPT_STEPS && history->has_gap; i++)
		history->steps[i].summary = NULL;
	history->has_gap = false;
	arena_reset(&kept->arena);
	kept->summary = summary_copy(summary, &kept->arena);
}

static int measure(struct top_source *source, uint64_t until_ns, int fd, bool paused, struct error *err)
{
	struct history *history = CONTAINER_OF(source, struct history, source);
	uint64_t step_ends_ns = monitor_begun_ns(history->monitor) + STEP_NS;
	int ret = monitor_measure(history->monitor, MIN(until_ns, step_ends_ns), fd, err);

	if (ret == 0 && step_ends_ns <= until_ns) {
		const struct summary *summary = monitor_summary(history->monitor);

		if (paused)
			history->has_gap = true;
		else
			keep(history, summary);
	}
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	struct query query = query_from_options(call->options);
	struct monitor_config config = { options_values(call->options, &monitor_options),
					 1u << query.selection.event, true };
	struct history history = { { "kvmstat-agent top", KEPT_STEPS * STEP_NS, .report = make_report,
				     .explain = explain, .wait = measure },
				   .has_exits = query.selection.event == EVENT_VMEXIT };
	int signal_fd, ret;

	/* An explanation counts the delay of wake-ups too. */
	config.events |= history.has_exits ? 1u << EVENT_WAKEUP : 0;
	query.local = true;
	if (query.selection.until.kind)
		return error_set(err, -EUSAGE, "top shows the last minute, up to now; leave out --until");
	ret = top_check(&query, err);
	if (ret < 0)
		return ret;
	signal_fd = daemon_catch_signals(err);
	if (signal_fd < 0)
		return signal_fd;
	ret = monitor_open(&history.monitor, &config, err);
	if (ret == 0)
		ret = top_run(&history.source, &query, call->options, signal_fd, err);
	monitor_close(history.monitor);
	for (size_t i = 0; i < KEPT_STEPS; i++)
		arena_release(&history.steps[i].arena);
	close(signal_fd);
	return ret;
}

const struct command agent_top_command = {
	.name = "top",
	.summary = "watch this host live in the terminal",
	.description =
		"It shows the last minute, starting with the VMs. Enter drills down to a VM's vCPUs, their "
		"reasons and a histogram; x explains a row, and ? lists the keys.",
	.groups = { &monitor_options, &top_options, &selection_options, &report_shape_options },
	.run = run,
};
