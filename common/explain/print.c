/* print.c: a finished explanation as text, JSON or CSV. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/text.h"
#include "common/explain/headline.h"

#define USUAL_WIDTH 100
#define INDENT "       "

#define TEXT_COLUMN(member) COLUMN_VALUE(value_##member, struct explain_finding, value_text(row->member))
TEXT_COLUMN(cause)
TEXT_COLUMN(host)
TEXT_COLUMN(vm)
TEXT_COLUMN(vm_id)
TEXT_COLUMN(culprit)
TEXT_COLUMN(what)
TEXT_COLUMN(evidence)
TEXT_COLUMN(remedy)
TEXT_COLUMN(command)
COLUMN_VALUE(value_vm_labels, struct explain_finding, value_labels(&row->vm_labels))
COLUMN_VALUE(value_percent, struct explain_finding, value_real(row->percent))
COLUMN_VALUE(value_time, struct explain_finding, value_integer((u128)row->time_ns))
COLUMN_VALUE(value_vms, struct explain_finding, value_integer(row->vms))
COLUMN_VALUE(value_hosts, struct explain_finding, value_integer(row->hosts))

static const struct column columns[] = {
	{ "cause", "Cause", UNIT_TEXT, value_cause },
	{ "host", "Host", UNIT_TEXT, value_host },
	{ "vm", "VM", UNIT_TEXT, value_vm },
	{ "vm_id", "VM id", UNIT_TEXT, value_vm_id },
	{ "vm_labels", "VM labels", UNIT_TEXT, value_vm_labels },
	{ "culprit", "Culprit", UNIT_TEXT, value_culprit },
	{ "percent", "Percent", UNIT_PERCENT, value_percent },
	{ "time", "Time", UNIT_DURATION, value_time },
	{ "vms", "VMs", UNIT_COUNT, value_vms },
	{ "hosts", "Hosts", UNIT_COUNT, value_hosts },
	{ "what", "What", UNIT_TEXT, value_what },
	{ "evidence", "Evidence", UNIT_TEXT, value_evidence },
	{ "remedy", "Remedy", UNIT_TEXT, value_remedy },
	{ "command", "Command", UNIT_TEXT, value_command },
};

COLUMN_VALUE(namesake_host, struct namesake, value_text(row->stay->host))
COLUMN_VALUE(namesake_vm, struct namesake, value_text(row->stay->vm.name))
COLUMN_VALUE(namesake_vm_id, struct namesake, value_text(row->stay->vm.id))
COLUMN_VALUE(namesake_labels, struct namesake, value_labels(&row->stay->vm.labels))
COLUMN_VALUE(namesake_overhead, struct namesake, value_unless_nan(row->percent_overhead))
COLUMN_VALUE(namesake_option, struct namesake, value_text(row->option))

static const struct column namesake_columns[] = {
	{ "host", "", UNIT_TEXT, namesake_host },
	{ "vm", "", UNIT_TEXT, namesake_vm },
	{ "vm_id", "", UNIT_TEXT, namesake_vm_id },
	{ "vm_labels", "", UNIT_TEXT, namesake_labels },
	{ "percent_overhead", "", UNIT_PERCENT, namesake_overhead },
	{ "option", "", UNIT_TEXT, namesake_option },
};

COLUMN_VALUE(episode_host, struct episode, value_text(row->story.host))
COLUMN_VALUE(episode_vm, struct episode, value_text(row->vm.name))
COLUMN_VALUE(episode_vm_id, struct episode, value_text(row->vm.id))
COLUMN_VALUE(episode_labels, struct episode, value_labels(&row->vm.labels))
COLUMN_VALUE(episode_since, struct episode, value_integer(row->story.since_ns))
COLUMN_VALUE(episode_until, struct episode, value_integer(row->story.until_ns))
COLUMN_VALUE(episode_overhead, struct episode, value_unless_nan(row->story.percent))
COLUMN_VALUE(episode_stopped, struct episode, value_unless_nan(row->story.percent_stopped))
COLUMN_VALUE(episode_usual, struct episode, value_real(row->story.usual_percent))
COLUMN_VALUE(episode_cause, struct episode, value_text(row->cause))
COLUMN_VALUE(episode_culprit, struct episode, value_text(row->culprit))
COLUMN_VALUE(episode_option, struct episode, value_text(row->option))

static const struct column episode_columns[] = {
	{ "host", "", UNIT_TEXT, episode_host },
	{ "vm", "", UNIT_TEXT, episode_vm },
	{ "vm_id", "", UNIT_TEXT, episode_vm_id },
	{ "vm_labels", "", UNIT_TEXT, episode_labels },
	{ "since", "", UNIT_TIME, episode_since },
	{ "until", "", UNIT_TIME, episode_until },
	{ "percent_overhead", "", UNIT_PERCENT, episode_overhead },
	{ "percent_stopped", "", UNIT_PERCENT, episode_stopped },
	{ "usual_percent_overhead", "", UNIT_PERCENT, episode_usual },
	{ "cause", "", UNIT_TEXT, episode_cause },
	{ "culprit", "", UNIT_TEXT, episode_culprit },
	{ "option", "", UNIT_TEXT, episode_option },
};

COLUMN_VALUE(move_time, struct explain_move, value_integer(row->time_ns))
COLUMN_VALUE(move_from, struct explain_move, value_text(row->from))
COLUMN_VALUE(move_to, struct explain_move, value_text(row->to))

static const struct column move_columns[] = {
	{ "time", "", UNIT_TIME, move_time },
	{ "from", "", UNIT_TEXT, move_from },
	{ "to", "", UNIT_TEXT, move_to },
};

/* The sentence in the place of findings; NULL if there are some. */
static const char *word_conclusion(const struct explanation *self, struct report *report, struct arena *arena)
{
	const char *nothing = coverage_is_lacking(report_coverage(report)) || self->is_partly_blind
				      ? "In what could be seen, nothing stands out"
				      : "Nothing stands out";

	if (!self->stays.count)
		return "There is no data to explain.";
	if (self->findings.count)
		return NULL;
	if (self->episodes.count)
		return "No cause is large enough to show in the sums of the whole window.";
	if (self->source.is_worse || (self->story && self->story->until_ns))
		return "No cause is large enough to be named.";
	/* The agent does not follow VMs through time. */
	if (self->source.is_local && self->until_ns - self->since_ns >= 2 * NS_PER_MINUTE)
		return arena_printf(arena, "%s in the sums of all %s, but shorter trouble can hide in those.",
				    nothing, duration_scaled((double)(self->until_ns - self->since_ns)).text);
	if (self->longest_slice_ns > NS_PER_MINUTE)
		return arena_printf(arena,
				    "%s in sums over as much as %s, but shorter trouble can hide in those. "
				    "Fewer hosts or a shorter window are read by the minute, as far as "
				    "minutes are kept.",
				    nothing, duration_exact(self->longest_slice_ns).text);
	return arena_printf(arena, "%s.", nothing);
}

/* Breaks it at spaces. The first line's indent is already written. */
static void print_wrapped(FILE *out, const char *text, int width, struct arena *arena)
{
	int column = 0;

	for (text = text_printable(arena, text); *text; text += strspn(text, " ")) {
		const char *word = arena_strndup(arena, text, strcspn(text, " "));
		bool breaks = column && column + 1 + text_width(word) > width - (int)strlen(INDENT);

		fprintf(out, "%s%s", breaks ? "\n" INDENT : column ? " " : "", word);
		column = (breaks || !column ? 0 : column + 1) + text_width(word);
		text += strlen(word);
	}
	putc('\n', out);
}

/* The space before the next option that is outside quotes, or else the end. */
static const char *next_option(const char *at)
{
	for (bool is_quoted = false; *at && (is_quoted || strncmp(at, " --", 3)); at++) {
		is_quoted ^= *at == '\'';
		at += !is_quoted && *at == '\\' && at[1];
	}
	return at;
}

/* Breaks it before options, with a backslash. */
static void print_command(FILE *out, const char *command, size_t width)
{
	size_t column = strlen(INDENT);

	fputs(INDENT, out);
	for (const char *at = command, *end; *at; at = end) {
		end = next_option(at + 1);
		if (at > command && column + (end - at) + strlen(" \\") > width) {
			fputs(" \\\n" INDENT " ", out);
			column = strlen(INDENT) + 1;
		}
		column += fwrite(at, 1, end - at, out);
	}
	putc('\n', out);
}

static void print_finding(FILE *out, const struct explanation *self, const struct explain_finding *finding,
			  int width, struct arena *arena)
{
	const struct vm vm = { finding->vm, finding->vm_id, .labels = finding->vm_labels };
	const char *place = headline_vm(self, &vm, finding->host, arena), *text = finding->what;

	if (finding->vms > 1)
		text = arena_printf(arena, "%" PRIu64 " VMs, worst %s: %s", finding->vms, place, text);
	else if (self->vm_count > 1)
		text = arena_printf(arena, "%s: %s", place, text);
	else if (finding->hosts < keymap_count(&self->hosts))
		text = arena_printf(arena, "%son %s: %s", finding->hosts > 1 ? "mostly " : "", finding->host,
				    text);
	fprintf(out, "%5s  ", headline_percent(finding->percent, arena));
	print_wrapped(out,
		      arena_printf(arena, "%s (%s in all)", text, duration_scaled(finding->time_ns).text),
		      width, arena);
	fputs(INDENT, out);
	print_wrapped(out, finding->remedy, width, arena);
	print_command(out, finding->command, width);
}

static void print_notes(FILE *out, const struct strings *notes, struct arena *arena)
{
	for (size_t i = 0; i < notes->count; i++)
		fprintf(out, "%s\n", text_printable(arena, notes->items[i]));
}

static void print_text(FILE *out, const struct explanation *self, size_t shown, int width,
		       struct report *report, struct arena *arena)
{
	const struct strings headline = headline_sentences(self, arena);
	const char *conclusion = word_conclusion(self, report, arena);

	print_notes(out, &headline, arena);
	if (shown && self->vm_count > 1)
		fputs("In the whole window, each as a share of the time of the VMs that it names:\n", out);
	for (size_t i = 0; i < shown; i++)
		print_finding(out, self, &self->findings.items[i], width, arena);
	if (shown < self->findings.count)
		fprintf(out, "--limit hides %zu more.\n", self->findings.count - shown);
	if (conclusion)
		fprintf(out, "%s\n", conclusion);
	putc('\n', out);
	report_print_coverage(out, report, arena);
}

static void print_json_percent(FILE *out, const char *name, double percent)
{
	if (isnan(percent))
		fprintf(out, ",\n \"%s\": null", name);
	else
		fprintf(out, ",\n \"%s\": %.2f", name, percent);
}

static void print_json_lists(FILE *out, const struct explanation *self, size_t limit, struct arena *arena)
{
	struct table moves = { .rows = self->moves.items,
			       .row_count = self->moves.count,
			       .row_bytes = sizeof(struct explain_move) };
	struct table episodes = { .rows = self->episodes.items,
				  .row_count = MIN(self->episodes.count, MAX(limit, EXPLAIN_TOLD_EPISODES)),
				  .row_bytes = sizeof(struct episode) };
	struct table namesakes = { .row_bytes = sizeof(struct namesake) };

	namesakes.rows = headline_namesakes(self, &namesakes.row_count, arena);
	table_use_columns(&moves, move_columns, ARRAY_SIZE(move_columns), arena);
	table_use_columns(&namesakes, namesake_columns, ARRAY_SIZE(namesake_columns), arena);
	table_use_columns(&episodes, episode_columns, ARRAY_SIZE(episode_columns), arena);
	fputs(",\n \"episodes\": ", out);
	table_print_json(out, &episodes);
	fprintf(out, ",\n \"hidden_episodes\": %zu", self->episodes.count - episodes.row_count);
	fputs(",\n \"moves\": ", out);
	table_print_json(out, &moves);
	fputs(",\n \"namesakes\": ", out);
	table_print_json(out, &namesakes);
}

static void print_json(FILE *out, const struct explanation *self, const struct table *table, size_t limit,
		       struct report *report, const struct strings *notes, struct arena *arena)
{
	const struct strings headline = headline_sentences(self, arena);
	const char *conclusion = word_conclusion(self, report, arena);
	const struct explain_story *story = self->story;

	fputs("{\"findings\": ", out);
	table_print_json(out, table);
	fprintf(out, ",\n \"hidden_findings\": %zu, \"vms\": %" PRIu64,
		self->findings.count - table->row_count, self->vm_count);
	fputs(",\n \"headline\": ", out);
	text_put_json_list(out, &headline);
	fputs(",\n \"conclusion\": ", out);
	if (conclusion)
		text_put_json(out, conclusion);
	else
		fputs("null", out);
	print_json_percent(out, "percent_overhead", working_time_percent_overhead(&self->total));
	print_json_percent(out, "percent_stopped", working_time_percent_stopped(&self->total));
	print_json_percent(out, "usual_percent_overhead",
			   story && story->has_usual ? story->usual_percent : NAN);
	if (story && story->until_ns) {
		fprintf(out, ",\n \"trouble\": {\"since\": \"%s\", \"until\": \"%s\", \"changes\": ",
			time_rfc3339(story->since_ns).text, time_rfc3339(self->until_ns).text);
		text_put_json_list(out, &story->changes);
		putc('}', out);
	} else {
		fputs(",\n \"trouble\": null", out);
	}
	print_json_lists(out, self, limit, arena);
	fputs(",\n \"coverage\": ", out);
	report_print_coverage_json(out, report, arena);
	fputs(",\n \"notes\": ", out);
	text_put_json_list(out, notes);
	fputs("}\n", out);
}

void explanation_print(FILE *out, const struct explanation *self, struct report *report,
		       const struct explain_config *config, const struct output *output)
{
	size_t limit = config->limit ?: SIZE_MAX;
	struct table table = { .rows = self->findings.items,
			       .row_count = MIN(self->findings.count, limit),
			       .row_bytes = sizeof(struct explain_finding) };
	struct strings notes = { 0 };
	struct arena arena = { 0 };
	size_t report_rows_count;

	/* A VM that is stopped has no exits, and then the report takes it that nothing matched. */
	report_rows(report, &report_rows_count);
	for (size_t i = 0; (report_rows_count || !self->stays.count) && i < report_notes(report)->count; i++)
		strings_add(&notes, report_notes(report)->items[i], &arena);
	for (size_t i = 0; i < self->notes.count; i++)
		strings_add(&notes, self->notes.items[i], &arena);
	table_use_columns(&table, columns, ARRAY_SIZE(columns), &arena);
	if (output->format == FORMAT_JSON) {
		print_json(out, self, &table, limit, report, &notes, &arena);
	} else if (output->format == FORMAT_CSV) {
		const struct strings episodes = headline_episodes(self, &arena);

		table_print_csv(out, &table);
		print_notes(output->aside ?: stderr, &episodes, &arena);
		if (coverage_is_lacking(report_coverage(report)))
			report_print_coverage(output->aside ?: stderr, report, &arena);
		print_notes(output->aside ?: stderr, &notes, &arena);
	} else {
		print_text(out, self, table.row_count, MIN(config->width ?: USUAL_WIDTH, INT32_MAX), report,
			   &arena);
		print_notes(out, &notes, &arena);
	}
	arena_release(&arena);
}
