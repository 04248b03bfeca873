/* print.c: a finished report as text, JSON or CSV: its rows, and all that stands under them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/report/distribution.h"
#include "common/report/internal.h"

#define HISTOGRAM_LINES 24
#define HISTOGRAM_WIDTH 78

static const char *const namesake_columns[] = { "host_group", "host", "vm_id", "pid" };

static const char *counted(uint64_t count, const char *one, const char *many, struct arena *arena)
{
	return count ? arena_printf(arena, "%" PRIu64 " %s", count, count == 1 ? one : many)
		     : arena_printf(arena, "no %s", many);
}

static const char *losses_text(const struct coverage *coverage, struct arena *arena)
{
	const char *lost = counted(coverage->lost_events, "lost event", "lost events", arena);

	if (!coverage->doubt)
		return lost;
	return coverage->lost_events ? arena_printf(arena, "%s and perhaps more (%s)", lost, coverage->doubt)
				     : arena_printf(arena, "events may be missing (%s)", coverage->doubt);
}

const char *coverage_text(const struct coverage *coverage, bool local, struct arena *arena)
{
	struct strings parts = { 0 };

	if (!local) {
		strings_add(&parts,
			    arena_printf(arena, "%" PRIu64 " of %" PRIu64 " hosts reporting",
					 coverage->hosts_reporting, coverage->hosts_known),
			    arena);
		if (coverage->hosts_stopped)
			strings_add(
				&parts,
				arena_printf(arena, "%" PRIu64 " stopped earlier", coverage->hosts_stopped),
				arena);
		strings_add(&parts,
			    coverage->missing_quanta ? counted(coverage->missing_quanta, "missing quantum",
							       "missing quanta", arena)
						     : "no gaps",
			    arena);
	}
	strings_add(&parts, losses_text(coverage, arena), arena);
	if (coverage->unpaired)
		strings_add(&parts, counted(coverage->unpaired, "unpaired exit", "unpaired exits", arena),
			    arena);
	if (coverage->unpaired_share > 0)
		return arena_printf(arena, "%s (up to %.1f%% of %s)", text_join(arena, &parts, ", "),
				    100 * coverage->unpaired_share, local ? "all" : "a host's");
	return text_join(arena, &parts, ", ");
}

static void print_notes(FILE *out, const struct report *report, size_t first, struct arena *arena)
{
	for (size_t i = first; i < report->notes.count; i++)
		fprintf(out, "%s\n", text_printable(arena, report->notes.items[i]));
}

static void print_totals(FILE *out, const struct report *report, bool ns, struct arena *arena)
{
	const char *unit = ns ? " ns" : "";
	uint64_t idle = report->idle_samples + report->total.count - report->busy_total.count;

	fprintf(out, "Total:     %s %s%s",
		report->layout.by & BY_WAIT_KIND
			? "waits of"
			: arena_printf(arena, "%s in",
				       counted(report->total.count, "sample", "samples", arena)),
		value_for_people(value_integer(report->total.total_ns), UNIT_DURATION, ns, arena), unit);
	if (report->idle_samples)
		fprintf(out, ", leaving out %s", counted(idle, "idle exit", "idle exits", arena));
	if (report->hidden_rows)
		fprintf(out, "; --limit hides %s", counted(report->hidden_rows, "row", "rows", arena));
	putc('\n', out);
	if (report->busy_total.count)
		fprintf(out, "Latency:   mean exit latency %s%s%s\n",
			value_for_people(value_real(moments_mean_ns(&report->busy_total)), UNIT_DURATION, ns,
					 arena),
			unit, idle ? ", idle exits left out" : "");
}

void report_print_coverage(FILE *out, const struct report *report, struct arena *arena)
{
	const struct coverage *coverage = &report->coverage;
	bool on_clock = report->query.recording_clock;
	enum unit unit = on_clock ? UNIT_CLOCK : UNIT_TIME;
	/* Wall times are cut to milliseconds. */
	uint64_t step_ns = on_clock ? 1 : NS_PER_MS, length_ns = coverage->until_ns - coverage->since_ns;

	fprintf(out, "Coverage:  %s\n", coverage_text(coverage, report->query.local, arena));
	if (coverage->until_ns)
		fprintf(out, "Window:    %s to %s%s (%s)\n",
			value_for_people(value_integer(time_floor(coverage->since_ns, step_ns)), unit, false,
					 arena),
			value_for_people(value_integer(time_floor(coverage->until_ns, step_ns)), unit, false,
					 arena),
			on_clock ? " on the recording's clock" : "", duration_of_window(length_ns).text);
}

static void print_histograms(FILE *out, const struct report *report, bool ns)
{
	struct arena arena = { 0 };

	for (size_t i = 0; i < report->rows.count; i++) {
		const struct row *row = &report->rows.items[i];
		struct strings lines =
			distribution_lines(&row->stats, HISTOGRAM_LINES, HISTOGRAM_WIDTH, ns, &arena);

		for (size_t key = 0; key < report->layout.keys.count; key++) {
			const struct column *column = report->layout.keys.items[key];

			fprintf(out, "%s%s", key ? "  " : "\n",
				value_for_people(column->value(row, column), column->unit, ns, &arena));
		}
		fprintf(out, "\n  %s\n", text_join(&arena, &lines, "\n  "));
		arena_reset(&arena);
	}
	arena_release(&arena);
}

/* A bit for each of the columns in which two rows differ that look alike by their names. */
static unsigned columns_between_namesakes(const struct report *report, const struct column *const *columns,
					  size_t count)
{
	VECTOR(const struct row *) firsts = { 0 };
	struct keymap names = { 0 }, scopes = { 0 };
	struct arena arena = { 0 };
	unsigned found = 0;

	for (const struct row *row = report->rows.items; row != END_OF(&report->rows); row++) {
		const struct row_scope *scope = row->scope;
		size_t scope_count = keymap_count(&scopes);
		const char *parts[4];
		uint32_t number;

		if (keymap_add(&scopes, &(uintptr_t){ (uintptr_t)scope }, sizeof(uintptr_t)) < scope_count)
			continue;
		parts[0] = report->layout.by & BY_HOST_GROUP ? scope->host_group : "";
		parts[1] = report->layout.by & BY_HOST ? scope->host : "";
		parts[2] = report->layout.by & BY_VM_ID ? scope->vm_id : "";
		parts[3] = scope->vm;
		number = keymap_add_text(&names, text_join(&arena, &(struct strings){ parts, 4 }, "\n"));
		if (number >= firsts.count)
			*VECTOR_PUSH(&firsts) = row;
		for (size_t i = 0; i < count && firsts.items[number] != row; i++)
			if (value_compare(columns[i]->value(row, columns[i]),
					  columns[i]->value(firsts.items[number], columns[i])))
				found |= 1u << i;
		arena_reset(&arena);
	}
	free(firsts.items);
	keymap_release(&names);
	keymap_release(&scopes);
	arena_release(&arena);
	return found;
}

/* Appends the columns that tell VMs of one name apart, unless they were asked for. Returns their number. */
static size_t add_namesake_columns(const struct report *report, const struct column **columns,
				   struct arena *arena)
{
	const struct column *further[ARRAY_SIZE(namesake_columns)];
	size_t count = 0;
	unsigned differing;

	for (size_t i = 0; i < ARRAY_SIZE(further); i++)
		further[i] = report_find_column(namesake_columns[i], arena);
	differing = columns_between_namesakes(report, further, ARRAY_SIZE(further));
	for (size_t i = 0; i < ARRAY_SIZE(further); i++)
		if (differing >> i & 1 && !strings_contain(&report->query.shape.fields,
							   arena_printf(arena, "+%s", further[i]->name)))
			columns[count++] = further[i];
	return count;
}

/* Whether one reason is in several classes, of which one is idle, and so has rows that look alike. */
static bool has_split_reason(const struct report *report)
{
	struct keymap idle = { 0 };
	bool found = false;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < report->rows.count && !found; i++) {
			const struct row *row = &report->rows.items[i];
			uint64_t key = reason_key(row->reason);
			bool is_idle = row->class_name && !strcmp(row->class_name, class_names[CLASS_IDLE]);

			if (!pass && is_idle)
				keymap_add(&idle, &key, sizeof(key));
			found = pass && !is_idle && keymap_find(&idle, &key, sizeof(key)) != KEYMAP_NONE;
		}
	}
	keymap_release(&idle);
	return found;
}

/*
 * Where two rows have one name, the table gets the columns that tell them apart, and it ends with the hints.
 * JSON and CSV get neither.
 */
static struct table table_for_people(const struct report *report, struct arena *arena)
{
	struct table table = report->table;
	const struct column **columns =
		ARENA_NEW(arena, const struct column *,
			  table.column_count + ARRAY_SIZE(namesake_columns) + 1 + REPORT_MAX_HINTS);
	size_t count = 0;

	for (size_t i = 0; i < table.column_count; i++) {
		columns[count++] = table.columns[i];
		if (report->layout.default_columns && !report->layout.needs.classes &&
		    !strcmp(table.columns[i]->name, "ev_name") && has_split_reason(report))
			columns[count++] = report_find_column("class", arena);
		if (report->layout.default_columns && !strcmp(table.columns[i]->name, "vm"))
			count += add_namesake_columns(report, columns + count, arena);
	}
	table.columns = columns;
	table.column_count = count + report_hints(report, columns + count);
	return table;
}

static void print_text(FILE *out, const struct report *report, bool ns, struct arena *arena)
{
	struct table table = table_for_people(report, arena);
	bool leads = !report->rows.count && report->notes.count &&
		     !strncmp(report->notes.items[0], NOTHING_MATCHED, strlen(NOTHING_MATCHED));

	if (report->rows.count) {
		table_print_text(out, &table, ns);
		if (report->query.shape.histogram)
			print_histograms(out, report, ns);
		putc('\n', out);
		print_totals(out, report, ns, arena);
	} else {
		fprintf(out, "No %s.%s%s\n", report->layout.by & BY_WAIT_KIND ? "waits" : "samples",
			leads ? " " : "", leads ? text_printable(arena, report->notes.items[0]) : "");
	}
	report_print_coverage(out, report, arena);
	print_notes(out, report, leads, arena);
}

static void print_json_histogram(FILE *out, const void *any_row)
{
	const struct stats *stats = &((const struct row *)any_row)->stats;
	const char *comma = "";

	fputs(", \"histogram\": [", out);
	for (unsigned i = 0; i < stats->bucket_count; i++) {
		if (stats_count(stats, i)) {
			fprintf(out, "%s[%llu, %" PRIu64 "]", comma,
				bucket_lowest_ns(stats->first_bucket + i), stats_count(stats, i));
			comma = ", ";
		}
	}
	putc(']', out);
}

static const char *json_time(const struct report *report, uint64_t time_ns, struct arena *arena)
{
	if (!report->coverage.until_ns)
		return "null";
	return report->query.recording_clock ? arena_printf(arena, "%" PRIu64, time_ns)
					     : arena_printf(arena, "\"%s\"", time_rfc3339(time_ns).text);
}

void coverage_print_json_members(FILE *out, const struct coverage *coverage, bool with_hosts)
{
	if (with_hosts)
		fprintf(out,
			"\"hosts_known\": %" PRIu64 ", \"hosts_reporting\": %" PRIu64
			", \"missing_quanta\": %" PRIu64 ", ",
			coverage->hosts_known, coverage->hosts_reporting, coverage->missing_quanta);
	fprintf(out, "\"lost_events\": %" PRIu64 ", \"unpaired\": %" PRIu64, coverage->lost_events,
		coverage->unpaired);
	if (coverage->hosts_stopped)
		fprintf(out, ", \"hosts_stopped\": %" PRIu64, coverage->hosts_stopped);
	if (coverage->unpaired_share > 0)
		fprintf(out, ", \"percent_unpaired\": %.2f", 100 * coverage->unpaired_share);
	if (coverage->doubt) {
		fputs(", \"doubt\": ", out);
		text_put_json(out, coverage->doubt);
	}
}

void report_print_coverage_json(FILE *out, const struct report *report, struct arena *arena)
{
	const struct coverage *coverage = &report->coverage;

	fprintf(out, "{\"since\": %s, \"until\": %s, ", json_time(report, coverage->since_ns, arena),
		json_time(report, coverage->until_ns, arena));
	coverage_print_json_members(out, coverage, true);
	putc('}', out);
}

static void print_json(FILE *out, const struct report *report, struct arena *arena)
{
	struct table table = report->table;
	char digits[TEXT_U128_BYTES];

	table.json_more = report->query.shape.histogram ? print_json_histogram : NULL;
	fputs("{\"rows\": ", out);
	table_print_json(out, &table);
	fprintf(out, ",\n \"total\": {\"sample\": %" PRIu64 ", \"time\": %s},\n", report->total.count,
		text_from_u128(digits, report->total.total_ns));
	fprintf(out,
		" \"mean_exit_latency\": %s, \"idle_left_out\": %" PRIu64 ", \"hidden_rows\": %" PRIu64 ",\n",
		report->busy_total.count ? arena_printf(arena, "%.3f", moments_mean_ns(&report->busy_total))
					 : "null",
		report->idle_samples, report->hidden_rows);
	if (report->layout.needs.quantum_ns)
		fprintf(out, " \"quantum_ns\": %" PRIu64 ",\n", report->layout.needs.quantum_ns);
	fputs(" \"coverage\": ", out);
	report_print_coverage_json(out, report, arena);
	fputs(",\n \"notes\": ", out);
	text_put_json_list(out, &report->notes);
	fputs("}\n", out);
}

static void print_csv(FILE *out, FILE *aside, const struct report *report, struct arena *arena)
{
	table_print_csv(out, &report->table);
	fflush(out);
	if (report->query.shape.histogram)
		fputs("CSV has no room for histograms; use --format json.\n", aside);
	if (report->idle_samples)
		fprintf(aside, "Leaving out %s.\n",
			counted(report->idle_samples, "idle exit", "idle exits", arena));
	if (!report->rows.count)
		print_notes(aside, report, 0, arena);
	if (coverage_is_lacking(&report->coverage))
		report_print_coverage(aside, report, arena);
	if (report->rows.count)
		print_notes(aside, report, 0, arena);
}

void report_print(FILE *out, const struct report *report, const struct output *output)
{
	struct arena arena = { 0 };

	if (output->format == FORMAT_TABLE)
		print_text(out, report, output->ns, &arena);
	else if (output->format == FORMAT_JSON)
		print_json(out, report, &arena);
	else
		print_csv(out, output->aside ?: stderr, report, &arena);
	arena_release(&arena);
}
