/* report.c: `kvmstat-agent report` reports on a recording or on this host, or lists their slow exits. */
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/recording/recording.h"
#include "agent/report/session.h"
#include "agent/report/slow_list.h"
#include "common/cli/command.h"
#include "common/report/slow_table.h"

#define ACCESS_KINDS (1u << EVENT_IOPORT | 1u << EVENT_MMIO | 1u << EVENT_MSR)
/* A live list has no use for quanta, but to notice that its reader has gone and to keep memory flat. */
#define LIVE_LIST_QUANTUM_NS NS_PER_S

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

/* What is wanted of a recording or of this host, and what came with it. */
struct job {
	const struct invocation *call;
	struct query query;
	unsigned events;
	bool per_vcpu;
	uint64_t quantum_ns;
	struct slow_watch *slow;
	summary_visitor *visit;
	void *context;

	struct strings notes;
	const char *doubt;     /* as in struct coverage */
	bool is_worth_showing; /* even though it failed */
};

static void add_note(struct job *job, const char *text)
{
	struct arena *arena = options_arena(job->call->options);

	strings_add(&job->notes, arena_strdup(arena, text), arena);
}

static void ignore_signal(int signal)
{
}

/* Ctrl-C ends `perf record -o - |` too, and then the report is due. A second one ends us. */
static void outlast_one_interrupt(void)
{
	struct stat status;

	if (fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode))
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_handler = ignore_signal,
					       .sa_flags = SA_RESTART | SA_RESETHAND },
			  NULL);
}

static int read_recording(struct job *job, const char *path, struct error *err)
{
	const struct recording_config *known = options_values(job->call->options, &recording_options);
	struct recording_plan plan = { job->events,
				       job->per_vcpu,
				       job->quantum_ns,
				       *known,
				       job->query.selection.since,
				       job->query.selection.until,
				       .slow = job->slow };
	struct recording *rec;
	int ret;

	if (!strcmp(path, "-"))
		outlast_one_interrupt();
	ret = recording_open(&rec, path, err);
	if (ret < 0)
		return ret;
	ret = recording_summarize(rec, &plan, job->visit, job->context, err);
	job->is_worth_showing = ret == -EBADMSG;
	for (size_t i = 0; i < recording_notes(rec)->count; i++)
		add_note(job, recording_notes(rec)->items[i]);
	job->doubt = recording_doubt(rec, options_arena(job->call->options));
	recording_close(rec);
	return ret;
}

static int measure_host(struct job *job, struct error *err)
{
	const struct report_config *config = options_values(job->call->options, &report_options);
	struct session_plan plan = { { options_values(job->call->options, &monitor_options), job->events,
				       job->per_vcpu, job->slow },
				     config->for_ns,
				     job->quantum_ns,
				     job->call->after_dashes };
	struct session_outcome outcome = { 0 };
	int ret;

	if (plan.quantum_ns && plan.quantum_ns < SESSION_MIN_QUANTUM_NS)
		return error_set(
			err, -EUSAGE,
			"on a live host, --time-quantum is at least %s; for less, report on a recording",
			duration_exact(SESSION_MIN_QUANTUM_NS).text);
	if (job->slow) {
		plan.quantum_ns = LIVE_LIST_QUANTUM_NS;
		/* An exit is listed with its access, which must be traced for that. */
		plan.what.events |= job->events == 1u << EVENT_VMEXIT ? ACCESS_KINDS : 0;
	}
	ret = session_run(&plan, job->visit, job->context, &outcome, err);
	if (*outcome.why_empty.message)
		add_note(job, outcome.why_empty.message);
	if (ret < 0 || !*outcome.command_failure.message)
		return ret;
	job->is_worth_showing = true;
	return error_set(err, -ECHILD, "%s", outcome.command_failure.message);
}

static int gather(struct job *job, struct error *err)
{
	return job->query.recording_clock ? read_recording(job, job->call->operands.items[0], err)
					  : measure_host(job, err);
}

static int print_report(struct job *job, struct error *err)
{
	struct report *report;
	int ret = report_new(&report, &job->query, err);

	if (ret < 0)
		return ret;
	if (report_needs(report)->working_time)
		job->events |= 1u << EVENT_VMEXIT;
	job->per_vcpu = report_needs(report)->vcpus;
	job->quantum_ns = report_needs(report)->quantum_ns;
	job->visit = report_add;
	job->context = report;
	ret = gather(job, err);
	report_coverage(report)->hosts_known = report_coverage(report)->hosts_reporting = 1;
	report_coverage(report)->doubt = job->doubt;
	for (size_t i = 0; i < job->notes.count; i++)
		report_note(report, "%s", job->notes.items[i]);
	report_finish(report);
	if (ret == 0 || (job->is_worth_showing && report_total(report)->total_ns))
		report_print(stdout, report, options_values(job->call->options, &output_options));
	report_free(report);
	return ret;
}

static int list_slow_exits(struct job *job, uint64_t threshold_ns, struct error *err)
{
	struct slow_list *list;
	int ret = slow_list_new(&list, &job->query, options_values(job->call->options, &output_options),
				threshold_ns, err);

	if (ret < 0)
		return ret;
	job->slow = slow_list_watch(list);
	job->visit = slow_list_add_summary;
	job->context = list;
	ret = gather(job, err);
	if (ret == 0 || (ret != -E2BIG && slow_list_has_rows(list)))
		slow_list_finish(list, &job->notes);
	slow_list_free(list);
	return ret;
}

static int refuse_any(const struct invocation *call, const char *const *names, const char *why,
		      struct error *err)
{
	for (; *names; names++) {
		if (options_given(call->options, *names))
			return error_set(err, -EUSAGE, "--%s %s", *names, why);
	}
	return 0;
}

static int check_options(const struct invocation *call, bool lists, struct error *err)
{
	static const char *const live_only[] = { "for", "engine", "pid", NULL };
	static const char *const recording_only[] = { "since", "until", "vm-name", NULL };
	static const char *const not_in_lists[] = { "host", "host-group", "label", NULL };
	int ret;

	if (call->after_dashes && !*call->after_dashes)
		return error_set(err, -EUSAGE, "give a command after --");
	if (call->after_dashes && call->operands.count)
		return error_set(err, -EUSAGE, "give a recording or a command to measure, not both");
	if (call->operands.count)
		ret = refuse_any(call, live_only,
				 "is for a live host; of a recording, select with --vm, --since and --until",
				 err);
	else
		ret = refuse_any(call, recording_only,
				 "is for a recording; name one, or measure this host with --for", err);
	if (ret == 0 && lists)
		ret = slow_table_check_options(call->options, err);
	return ret == 0 && lists ? refuse_any(call, not_in_lists,
					      "does not go with --slower-than, which lists single exits", err)
				 : ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct report_config *config = options_values(call->options, &report_options);
	struct job job = { call, query_from_options(call->options) };
	int ret = check_options(call, config->slower_than_ns, err);

	if (ret < 0)
		return ret;
	job.query.local = true;
	job.query.wants_hints = output_wants_hints(options_values(call->options, &output_options));
	job.query.recording_clock = call->operands.count;
	job.events = 1u << job.query.selection.event;
	return config->slower_than_ns ? list_slow_exits(&job, config->slower_than_ns, err)
				      : print_report(&job, err);
}

const struct command agent_report_command = {
	.name = "report",
	.operands = "[FILE] [-- COMMAND...]",
	.max_operands = 1,
	.summary = "report on a recording, or on this host",
	.description = "FILE is a trace.dat of trace-cmd or a perf.data of perf, in any of their forms, or - "
		       "for standard "
		       "input. In it, --since 2s is that long before the end, and --since @57.25 a time on "
		       "its own clock.\n\n"
		       "Without FILE it measures this host: with --for, while COMMAND runs, or until Ctrl-C. "
		       "What COMMAND "
		       "prints goes to standard error.\n\n"
		       "  kvmstat-agent report perf.data --event ioport --sort time\n"
		       "  kvmstat-agent report --for 10s --group-by vcpu,ev_name --vm web-1\n"
		       "  kvmstat-agent report --slower-than 5ms",
	.groups = { &report_options, &monitor_options, &recording_options, &selection_options,
		    &report_shape_options, &output_options },
	.takes_command = true,
	.run = run,
};
