/* gather.c: reads a recording, or measures this host, as a command's options say. */
#include "agent/report/gather.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A live list has no use for quanta, but to notice that its reader has gone and to keep memory flat. */
#define LIVE_LIST_QUANTUM_NS NS_PER_S

/* Refuses `names` and all the options of `group`. */
static int refuse_with_group(const struct invocation *call, const char *const *names,
			     const struct option_group *group, const char *why, struct error *err)
{
	int ret = options_refuse_any(call->options, names, why, err);

	for (const struct option_def *def = group->defs; def->name && ret >= 0; def++)
		ret = options_refuse(call->options, def->name, why, err);
	return ret;
}

int gathering_prepare(struct gathering *gathering, struct error *err)
{
	static const char *const live_only[] = { "for", NULL };
	static const char *const recording_only[] = { "since", "until", NULL };
	const struct invocation *call = gathering->call;
	int ret;

	if (call->after_dashes && !*call->after_dashes)
		return error_set(err, -EUSAGE, "give a command after --");
	if (call->after_dashes && call->operands.count)
		return error_set(err, -EUSAGE, "give a recording or a command to measure, not both");
	if (call->operands.count)
		ret = refuse_with_group(
			call, live_only, &monitor_options,
			"is for a live host; of a recording, select with --vm, --since and --until", err);
	else
		ret = refuse_with_group(call, recording_only, &recording_options,
					"is for a recording; name one, or measure this host with --for", err);
	gathering->query.local = true;
	gathering->query.recording_clock = call->operands.count;
	return ret;
}

static void add_note(struct gathering *gathering, const char *text)
{
	struct arena *arena = options_arena(gathering->call->options);

	strings_add(&gathering->notes, arena_strdup(arena, text), arena);
}

static void ignore_signal(int signal)
{
}

/* Ctrl-C ends `perf record -o - |` too, and then the report is due. A second one ends us. */
static void ignore_first_interrupt(void)
{
	struct stat status;

	if (fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode))
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_handler = ignore_signal,
					       .sa_flags = SA_RESTART | SA_RESETHAND },
			  NULL);
}

static int read_recording(struct gathering *gathering, const char *path, struct error *err)
{
	const struct recording_config *known = options_values(gathering->call->options, &recording_options);
	struct recording_plan plan = { gathering->events,
				       gathering->per_vcpu,
				       gathering->quantum_ns,
				       *known,
				       gathering->query.selection.since,
				       gathering->query.selection.until,
				       .slow = gathering->slow,
				       .skips_classes = gathering->skips_classes,
				       .skips_parts = gathering->skips_parts };
	struct recording *rec;
	int ret;

	if (!strcmp(path, "-"))
		ignore_first_interrupt();
	ret = recording_open(&rec, path, err);
	if (ret < 0)
		return ret;
	ret = recording_summarize(rec, &plan, gathering->visit, gathering->context, err);
	gathering->is_worth_showing = ret == -EBADMSG;
	for (size_t i = 0; i < recording_notes(rec)->count; i++)
		add_note(gathering, recording_notes(rec)->items[i]);
	gathering->doubt = recording_doubt(rec, options_arena(gathering->call->options));
	recording_close(rec);
	return ret;
}

static int measure_host(struct gathering *gathering, struct error *err)
{
	struct session_plan plan = { { options_values(gathering->call->options, &monitor_options),
				       gathering->events, gathering->per_vcpu, gathering->slow },
				     gathering->for_ns,
				     gathering->quantum_ns,
				     gathering->call->after_dashes };
	struct session_outcome outcome = { 0 };
	int ret;

	if (plan.quantum_ns && plan.quantum_ns < MONITOR_LEAST_QUANTUM_NS)
		return error_set(
			err, -EUSAGE,
			"on a live host, --time-quantum is at least %s; for less, report on a recording",
			duration_exact(MONITOR_LEAST_QUANTUM_NS).text);
	if (gathering->slow)
		plan.quantum_ns = LIVE_LIST_QUANTUM_NS;
	ret = session_run(&plan, gathering->visit, gathering->context, &outcome, err);
	if (*outcome.why_empty.message)
		add_note(gathering, outcome.why_empty.message);
	if (ret < 0 || !*outcome.command_failure.message)
		return ret;
	gathering->is_worth_showing = true;
	return error_set(err, -ECHILD, "%s", outcome.command_failure.message);
}

int gather(struct gathering *gathering, struct error *err)
{
	return gathering->query.recording_clock
		       ? read_recording(gathering, gathering->call->operands.items[0], err)
		       : measure_host(gathering, err);
}

int gather_for_report(struct gathering *gathering, struct report *report, struct error *err)
{
	int ret = gather(gathering, err);

	report_coverage(report)->hosts_known = report_coverage(report)->hosts_reporting = 1;
	report_coverage(report)->doubt = gathering->doubt;
	for (size_t i = 0; i < gathering->notes.count; i++)
		report_note(report, "%s", gathering->notes.items[i]);
	report_finish(report);
	return ret;
}
