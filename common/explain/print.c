/* print.c: a finished explanation as text, JSON or CSV. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/text.h"
#include "common/explain/explanation.h"

#define LINE_COLUMNS 100
#define INDENT "       "
/* A guest with less work than this loses a high share of it, which alone is no trouble. */
#define NEARLY_IDLE_PERCENT 5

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
COLUMN_VALUE(value_percent, struct explain_finding, value_real(row->percent))
COLUMN_VALUE(value_time, struct explain_finding, value_integer((u128)row->time_ns))
COLUMN_VALUE(value_vms, struct explain_finding, value_integer(row->vms))
COLUMN_VALUE(value_hosts, struct explain_finding, value_integer(row->hosts))

static const struct column columns[] = {
	{ "cause", "Cause", UNIT_TEXT, value_cause },
	{ "host", "Host", UNIT_TEXT, value_host },
	{ "vm", "VM", UNIT_TEXT, value_vm },
	{ "vm_id", "VM id", UNIT_TEXT, value_vm_id },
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

static const char *percent_text(double percent, struct arena *arena)
{
	return arena_printf(arena, percent < 9.95 ? "%.1f%%" : "%.0f%%", percent);
}

static const char *vm_place(const struct explanation *self, const char *vm, const char *host,
			    struct arena *arena)
{
	return self->source.is_local ? vm : arena_printf(arena, "%s on %s", vm, host);
}

static const char *span_text(uint64_t since_ns, uint64_t until_ns, struct arena *arena)
{
	return arena_printf(arena, "from %s to %s", time_local(time_floor(since_ns, NS_PER_S)).text,
			    time_local(time_floor(until_ns, NS_PER_S)).text);
}

/* The sentences above the findings. */
static struct strings word_headline(const struct explanation *self, struct arena *arena)
{
	struct strings lines = { 0 };
	const struct explained_stay *latest = &self->stays.items[self->latest_stay];
	const struct explain_story *story = self->story;
	double overhead = working_time_percent_overhead(&self->total),
	       stopped = working_time_percent_stopped(&self->total);
	double working =
		100 * (double)working_time_ns(&self->total) / (double)MAX(self->total.followed_ns, 1);
	size_t hosts = keymap_count(&self->hosts);
	const char *text = self->vm_count == 1 ? vm_place(self, latest->vm.name, latest->host, arena)
			   : self->source.is_local
				   ? arena_printf(arena, "%" PRIu64 " VMs", self->vm_count)
				   : arena_printf(arena, "%" PRIu64 " VMs on %zu host%s", self->vm_count,
						  hosts, hosts == 1 ? "" : "s");

	if (!isnan(overhead))
		text = arena_printf(arena, "%s lost %s of %s working time", text,
				    percent_text(overhead, arena), self->vm_count == 1 ? "its" : "their");
	else
		text = arena_printf(arena, "%s had no working time that was measured", text);
	if (stopped >= 0.05)
		text = arena_printf(arena, "%s, and %s stopped for %s of the time", text,
				    self->vm_count == 1 ? "was" : "were", percent_text(stopped, arena));
	if (story && story->until_ns)
		text = arena_printf(arena, "%s %s", text, span_text(self->since_ns, self->until_ns, arena));
	if (story && story->has_usual)
		text = arena_printf(arena, "%s; usually it loses %s", text,
				    percent_text(story->usual_percent, arena));
	strings_add(&lines, arena_printf(arena, "%s.", text), arena);
	if (!isnan(overhead) && working < NEARLY_IDLE_PERCENT)
		strings_add(&lines,
			    arena_printf(arena, "%s had work for only %s of the time.",
					 self->vm_count == 1 ? "It" : "They", percent_text(working, arena)),
			    arena);
	if (story && story->until_ns && story->since_ns + NS_PER_MINUTE <= self->since_ns)
		strings_add(&lines,
			    arena_printf(arena, "That began before the window, at %s.",
					 time_local(story->since_ns).text),
			    arena);
	for (size_t i = 0; story && i < story->changes.count; i++)
		strings_add(&lines, story->changes.items[i], arena);
	return lines;
}

/* The sentence in the place of findings; NULL if there are some. */
static const char *word_conclusion(const struct explanation *self, struct report *report)
{
	if (!self->stays.count)
		return "There is no data to explain.";
	if (self->findings.count)
		return NULL;
	return coverage_is_lacking(report_coverage(report)) || self->is_partly_blind
		       ? "In what could be seen, nothing stands out."
		       : "Nothing stands out.";
}

/* Breaks it at spaces. The first line's indent is already written. */
static void print_wrapped(FILE *out, const char *text, struct arena *arena)
{
	int column = 0;

	for (text = text_printable(arena, text); *text; text += strspn(text, " ")) {
		const char *word = arena_strndup(arena, text, strcspn(text, " "));
		bool breaks = column && column + 1 + text_width(word) > LINE_COLUMNS - (int)strlen(INDENT);

		fprintf(out, "%s%s", breaks ? "\n" INDENT : column ? " " : "", word);
		column = (breaks || !column ? 0 : column + 1) + text_width(word);
		text += strlen(word);
	}
	putc('\n', out);
}

/* Breaks it before options, with a backslash, but never between the first quote and the last. */
static void print_command(FILE *out, const char *command)
{
	const char *first_quote = strchr(command, '\''), *last_quote = strrchr(command, '\'');
	size_t column = strlen(INDENT);

	fputs(INDENT, out);
	for (const char *at = command, *end; *at; at = end) {
		end = strstr(at + 1, " --");
		if (end && first_quote && end > first_quote && end < last_quote)
			end = strstr(last_quote, " --");
		end = end ?: at + strlen(at);
		if (at > command && column + (end - at) + strlen(" \\") > LINE_COLUMNS) {
			fputs(" \\\n" INDENT " ", out);
			column = strlen(INDENT) + 1;
		}
		column += fwrite(at, 1, end - at, out);
	}
	putc('\n', out);
}

static void print_finding(FILE *out, const struct explanation *self, const struct explain_finding *finding,
			  struct arena *arena)
{
	const char *place = vm_place(self, finding->vm, finding->host, arena), *text = finding->what;

	if (finding->vms > 1)
		text = arena_printf(arena, "%" PRIu64 " VMs, worst %s: %s", finding->vms, place, text);
	else if (self->vm_count > 1)
		text = arena_printf(arena, "%s: %s", place, text);
	fprintf(out, "%5s  ", percent_text(finding->percent, arena));
	print_wrapped(out,
		      arena_printf(arena, "%s (%s in all)", text, duration_scaled(finding->time_ns).text),
		      arena);
	fputs(INDENT, out);
	print_wrapped(out, finding->remedy, arena);
	print_command(out, finding->command);
}

static void print_notes(FILE *out, const struct strings *notes, struct arena *arena)
{
	for (size_t i = 0; i < notes->count; i++)
		fprintf(out, "%s\n", text_printable(arena, notes->items[i]));
}

static void print_text(FILE *out, const struct explanation *self, size_t shown, struct report *report,
		       struct arena *arena)
{
	const struct strings headline =
		self->stays.count ? word_headline(self, arena) : (struct strings){ 0 };
	const char *conclusion = word_conclusion(self, report);

	print_notes(out, &headline, arena);
	for (size_t i = 0; i < shown; i++)
		print_finding(out, self, &self->findings.items[i], arena);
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

static void print_json(FILE *out, const struct explanation *self, const struct table *table,
		       struct report *report, const struct strings *notes, struct arena *arena)
{
	const struct strings headline =
		self->stays.count ? word_headline(self, arena) : (struct strings){ 0 };
	const char *conclusion = word_conclusion(self, report);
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
	fputs(",\n \"coverage\": ", out);
	report_print_coverage_json(out, report, arena);
	fputs(",\n \"notes\": ", out);
	text_put_json_list(out, notes);
	fputs("}\n", out);
}

void explanation_print(FILE *out, const struct explanation *self, struct report *report,
		       const struct explain_config *config, const struct output *output)
{
	struct table table = { .rows = self->findings.items,
			       .row_count = MIN(self->findings.count, config->limit ?: SIZE_MAX),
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
		print_json(out, self, &table, report, &notes, &arena);
	} else if (output->format == FORMAT_CSV) {
		table_print_csv(out, &table);
		if (coverage_is_lacking(report_coverage(report)))
			report_print_coverage(output->aside ?: stderr, report, &arena);
		print_notes(output->aside ?: stderr, &notes, &arena);
	} else {
		print_text(out, self, table.row_count, report, &arena);
		print_notes(out, &notes, &arena);
	}
	arena_release(&arena);
}
