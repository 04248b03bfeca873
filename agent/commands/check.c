/* check.c: `kvmstat-agent check` prints what works on this host, and how to mend what does not. */
#include <stdlib.h>

#include "agent/live/diagnosis.h"
#include "agent/send/sender.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/cli/command.h"
#include "common/table/table.h"
#include "common/wire/message.h"

static const char *const status_names[] = { "ok", "warning", "failed" };

static struct value value_subject(const void *row, const struct column *column)
{
	return value_text(((const struct diagnosis_item *)row)->subject);
}

static struct value value_status(const void *row, const struct column *column)
{
	return value_text(status_names[((const struct diagnosis_item *)row)->status]);
}

static struct value value_detail(const void *row, const struct column *column)
{
	return value_text(((const struct diagnosis_item *)row)->detail);
}

static const struct column columns[] = {
	{ "check", "Check", UNIT_TEXT, value_subject },
	{ "status", "Status", UNIT_TEXT, value_status },
	{ "detail", "Detail", UNIT_TEXT, value_detail },
};

static void examine_spool(struct diagnosis *diagnosis, const struct sender_config *config)
{
	struct error err;

	if (sender_probe_spool(config, &err) < 0)
		diagnosis_add(diagnosis, "spool", DIAGNOSIS_FAILED, "%s", err.message);
	else
		diagnosis_add(diagnosis, "spool", DIAGNOSIS_OK, "this user may write --state-dir");
}

static void examine_aggregator(struct diagnosis *diagnosis, const struct sender_config *config)
{
	struct error err;
	int64_t skew_ns;

	if (!sender_is_configured(config)) {
		diagnosis_add(
			diagnosis, "aggregator", DIAGNOSIS_WARNING,
			"none is set, which only `report` and `top` can do without; give --aggregator and "
			"--key-file, or set them in " AGENT_DEFAULT_CONFIG);
		return;
	}
	examine_spool(diagnosis, config);
	if (sender_probe(config, &skew_ns, &err) < 0) {
		diagnosis_add(diagnosis, "aggregator", DIAGNOSIS_FAILED, "%s", err.message);
		return;
	}
	diagnosis_add(diagnosis, "aggregator", DIAGNOSIS_OK, "accepts this host");
	if (llabs(skew_ns) < (int64_t)NOTABLE_SKEW_NS)
		diagnosis_add(diagnosis, "wall clock", DIAGNOSIS_OK, "within a second of the aggregator's");
	else
		diagnosis_add(diagnosis, "wall clock", DIAGNOSIS_WARNING,
			      "%s %s the aggregator's, whose time summaries get; run an NTP client on both",
			      duration_scaled(llabs(skew_ns)).text, skew_ns > 0 ? "ahead of" : "behind");
}

static void print(struct diagnosis *diagnosis, const struct output *output)
{
	struct table table = { .rows = diagnosis->findings.items,
			       .row_count = diagnosis->findings.count,
			       .row_bytes = sizeof(struct diagnosis_item) };

	table_use_columns(&table, columns, ARRAY_SIZE(columns), &diagnosis->arena);
	if (output->format != FORMAT_TABLE) {
		table_print(stdout, &table, "checks", output);
		return;
	}
	/* Not as a table, which would cut the remedies to the width of the terminal. */
	for (size_t i = 0; i < table.row_count; i++) {
		const struct diagnosis_item *finding = &diagnosis->findings.items[i];

		printf("%-8s %-15s %s\n", status_names[finding->status], finding->subject,
		       text_printable(&diagnosis->arena, finding->detail));
	}
}

static int run(const struct invocation *call, struct error *err)
{
	const struct monitor_choice *choice = options_values(call->options, &monitor_engine_options);
	struct diagnosis diagnosis = { 0 };
	bool failed = false;

	diagnosis_examine_host(&diagnosis, choice);
	examine_aggregator(&diagnosis, options_values(call->options, &sender_options));
	print(&diagnosis, options_values(call->options, &output_options));
	for (size_t i = 0; i < diagnosis.findings.count; i++)
		failed |= diagnosis.findings.items[i].status == DIAGNOSIS_FAILED;
	diagnosis_release(&diagnosis);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command agent_check_command = {
	.name = "check",
	.summary = "show what works on this host, and how to mend what does not",
	.description =
		"Tries the kernel, permissions, tracepoints, both engines, the running VMs, the clock, "
		"the spool and the aggregator, with the settings that `run` would use. It measures for "
		"half a second and stores nothing. The exit status is 1 if a check failed; "
		"warnings do not count.",
	.groups = { &monitor_engine_options, &sender_options, &output_options },
	.default_config = AGENT_DEFAULT_CONFIG,
	.run = run,
};
