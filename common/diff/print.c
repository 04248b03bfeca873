/* print.c: the options of a diff, and what it says in the three formats. */
#include "common/base/text.h"
#include "common/diff/internal.h"

static int option_gate(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct diff_gate *gate = field;

	gate->given = true;
	return option_percent(&gate->fail_above, text, arena, err);
}

#define FIELD(name) offsetof(struct diff_settings, name)
static const struct option_def defs[] = {
	{ "fail-above", "PERCENT", option_gate, FIELD(gate),
	  "exit with 0 only if the data shows that B is no more than this much worse than A, in latency, "
	  "overhead and waiting; with 3 if it shows that B is, and otherwise with 4" },
	{ "group-by", "LIST", option_list, FIELD(group_by),
	  "a row for each of these, with the parts that grew; a label's key will do for label:KEY",
	  .choices = grouping_list_keys },
	{ "limit", "N", option_count, FIELD(limit), "show only the first N rows" },
	{ 0 },
};
const struct option_group diff_options = { "Gate and rows", defs, sizeof(struct diff_settings) };

static const char *const verdict_names[] = { "pass", "too_little_data", "regression" };

/* Without a gate there is no verdict, unless it is that nothing can be said. */
static bool has_verdict(const struct diff *diff, const struct cohort *cohort)
{
	return diff->settings.gate.given || cohort->verdict == VERDICT_UNKNOWN;
}

static const char *verdict_text(struct diff *diff)
{
	const struct cohort *all = &diff->all;

	if (!has_verdict(diff, all))
		return NULL;
	if (all->verdict == VERDICT_PASS)
		return arena_printf(&diff->arena, "pass: B is not more than %g%% worse",
				    100 * diff->settings.gate.fail_above);
	return arena_printf(&diff->arena, "%s: %s",
			    all->verdict == VERDICT_REGRESSION ? "regression" : "too little data", all->why);
}

static const char *matched_text(struct diff *diff)
{
	struct arena *arena = &diff->arena;
	struct strings clauses = { 0 };

	if (!diff->all.matched_samples)
		return NULL;
	strings_add(&clauses,
		    arena_printf(arena, "%.0f%% of B's exits%s",
				 100 * diff->all.matched_samples / diff->all.samples,
				 selection_names(diff->sides[DIFF_B].input.selection, SELECT_REASONS)
					 ? ""
					 : ", idle ones aside"),
		    arena);
	if (diff->paired_hosts)
		strings_add(
			&clauses,
			arena_printf(arena, "%zu %s own past", diff->paired_hosts,
				     diff->paired_hosts == 1 ? "host against its" : "hosts against their"),
			arena);
	if (diff->unpaired_hosts)
		strings_add(&clauses,
			    arena_printf(arena, "%zu %s against other hosts", diff->unpaired_hosts,
					 diff->unpaired_hosts == 1 ? "host" : "hosts"),
			    arena);
	return text_join(arena, &clauses, "; ");
}

static const char *change_text(double ratio, struct arena *arena)
{
	return value_for_people(value_real(100 * (ratio - 1)), UNIT_CHANGE, false, arena);
}

static const char *interval_text(const struct estimate *estimate, struct arena *arena)
{
	if (isnan(estimate->low))
		return "";
	return arena_printf(arena, "; 95%% interval %s to %s", change_text(estimate->low, arena),
			    change_text(estimate->high, arena));
}

static void print_line(FILE *out, const char *title, const char *text, struct arena *arena)
{
	if (text && *text)
		fprintf(out, "%-10s %s\n", title, text_printable(arena, text));
}

/* Rounded, so that none prints as -0.00. */
static double points(double rise)
{
	return round(1e4 * rise) / 100 + 0.0;
}

static void print_share(FILE *out, const char *title, const struct estimate *estimate, const char *of,
			struct arena *arena)
{
	if (isnan(estimate->ratio))
		return;
	fprintf(out, "%-10s %.2f%% to %.2f%% of %s", title, 100 * estimate->share_a, 100 * estimate->share_b,
		of);
	if (!isnan(estimate->low))
		fprintf(out, "; 95%% interval %+.2f to %+.2f points", points(estimate->least_rise),
			points(estimate->most_rise));
	putc('\n', out);
}

static void print_cpu(FILE *out, const struct cohort *cohort, bool is_first, struct arena *arena)
{
	const struct estimate *latency = &cohort->estimates[ASPECT_LATENCY];

	print_line(out, is_first ? "By CPU:" : "",
		   arena_printf(arena, "%s, %zu host%s: %s%s", *cohort->cpu ? cohort->cpu : "no label",
				cohort->host_count, cohort->host_count == 1 ? "" : "s",
				isnan(latency->ratio) ? "no match" : change_text(latency->ratio, arena),
				interval_text(latency, arena)),
		   arena);
}

static void print_change(FILE *out, struct diff *diff)
{
	const struct estimate *estimates = diff->all.estimates, *latency = &estimates[ASPECT_LATENCY];
	struct arena *arena = &diff->arena;
	struct strings worst = { 0 };

	if (!isnan(latency->ratio)) {
		fprintf(out, "Change:    %s like for like%s", change_text(latency->ratio, arena),
			interval_text(latency, arena));
		if (!isnan(latency->low))
			fprintf(out, ", over %zu %s", latency->units,
				latency->unit_is_host ? "hosts" : "slices of time");
		putc('\n', out);
	}
	for (size_t i = 0; i < diff->cohorts.count && diff->cohorts.count > 1; i++)
		print_cpu(out, &diff->cohorts.items[i], !i, arena);
	print_share(out, "Overhead:", &estimates[ASPECT_OVERHEAD], "working time", arena);
	print_share(out, "Waiting:", &estimates[ASPECT_WAITING], "vCPU time", arena);
	for (size_t i = 0; i < diff->worst_count; i++)
		strings_add(&worst,
			    arena_printf(arena, "%s %s", diff->worst[i].host,
					 change_text(diff->worst[i].ratio, arena)),
			    arena);
	print_line(out, "Worst:", text_join(arena, &worst, ", "), arena);
	print_line(out, "Matched:", matched_text(diff), arena);
}

static void print_footer(FILE *out, struct diff *diff)
{
	struct arena *arena = &diff->arena;

	for (int side = 0; side < DIFF_SIDES; side++) {
		const char *selected = selection_text(diff->sides[side].input.selection, arena);

		print_line(out, side == DIFF_A ? "A:" : "B:", diff->sides[side].description, arena);
		if (*selected)
			fprintf(out, "%c selects: %s\n", 'A' + side, selected);
	}
	print_change(out, diff);
	print_line(out, "Verdict:", verdict_text(diff), arena);
	for (size_t i = 0; i < diff->notes.count; i++)
		fprintf(out, "%s\n", text_printable(arena, diff->notes.items[i]));
}

static void put_number(FILE *out, const char *before, const char *name, double number)
{
	if (isfinite(number))
		fprintf(out, "%s\"%s\": %.4f", before, name, number);
	else
		fprintf(out, "%s\"%s\": null", before, name);
}

static void put_text(FILE *out, const char *before, const char *name, const char *text)
{
	fprintf(out, "%s\"%s\": ", before, name);
	if (text)
		text_put_json(out, text);
	else
		fputs("null", out);
}

/* Leaves the object open. */
static void put_ratio(FILE *out, const char *name, const struct estimate *estimate)
{
	fprintf(out, ",\n \"%s\": ", name);
	put_number(out, "{", "ratio", estimate->ratio);
	put_number(out, ", ", "low", estimate->low);
	put_number(out, ", ", "high", estimate->high);
}

static void put_share(FILE *out, const char *name, const struct estimate *estimate)
{
	if (isnan(estimate->ratio)) {
		put_text(out, ", ", name, NULL);
		return;
	}
	put_ratio(out, name, estimate);
	put_number(out, ", ", "percent_a", 100 * estimate->share_a);
	put_number(out, ", ", "percent_b", 100 * estimate->share_b);
	put_number(out, ", ", "points_low", 100 * estimate->least_rise);
	put_number(out, ", ", "points_high", 100 * estimate->most_rise);
	putc('}', out);
}

static void put_judgement(FILE *out, const struct diff *diff, const struct cohort *cohort)
{
	put_ratio(out, "usual_mix", &cohort->estimates[ASPECT_USUAL_MIX]);
	putc('}', out);
	put_share(out, "overhead", &cohort->estimates[ASPECT_OVERHEAD]);
	put_share(out, "waiting", &cohort->estimates[ASPECT_WAITING]);
	put_text(out, ", ", "verdict", has_verdict(diff, cohort) ? verdict_names[cohort->verdict] : NULL);
}

static void put_cpus(FILE *out, const struct diff *diff)
{
	fputs(",\n \"cpus\": [", out);
	for (const struct cohort *cohort = diff->cohorts.items; cohort < END_OF(&diff->cohorts); cohort++) {
		put_text(out, cohort == diff->cohorts.items ? "\n  {" : ",\n  {", "cpu",
			 *cohort->cpu ? cohort->cpu : NULL);
		fprintf(out, ", \"hosts\": %zu", cohort->host_count);
		put_ratio(out, "latency", &cohort->estimates[ASPECT_LATENCY]);
		putc('}', out);
		put_judgement(out, diff, cohort);
		putc('}', out);
	}
	putc(']', out);
}

static void print_json(FILE *out, struct diff *diff, const struct table *table)
{
	const struct estimate *latency = &diff->all.estimates[ASPECT_LATENCY];

	fputs("{\"rows\": ", out);
	table_print_json(out, table);
	put_ratio(out, "overall", latency);
	fprintf(out, ", \"unit\": \"%s\", \"units\": %zu, \"paired_hosts\": %zu, \"unpaired_hosts\": %zu",
		latency->unit_is_host ? "host" : "time", latency->units, diff->paired_hosts,
		diff->unpaired_hosts);
	put_number(out, ", ", "matched_share", diff->all.matched_samples / diff->all.samples);
	putc('}', out);
	put_judgement(out, diff, &diff->all);
	put_text(out, ",\n ", "verdict_text", verdict_text(diff));
	put_text(out, ",\n ", "matched", matched_text(diff));
	put_cpus(out, diff);
	fputs(",\n \"worst_hosts\": [", out);
	for (size_t i = 0; i < diff->worst_count; i++) {
		put_text(out, i ? ", {" : "{", "host", diff->worst[i].host);
		put_number(out, ", ", "ratio", diff->worst[i].ratio);
		putc('}', out);
	}
	put_text(out, "],\n ", "a", diff->sides[DIFF_A].description);
	put_text(out, ",\n ", "b", diff->sides[DIFF_B].description);
	fputs(",\n \"doubts\": ", out);
	text_put_json_list(out, &diff->doubts);
	if (diff->all.verdict == VERDICT_UNKNOWN)
		diff_note(diff, "Too little data: %s.", diff->all.why);
	fputs(",\n \"notes\": ", out);
	text_put_json_list(out, &diff->notes);
	fputs("}\n", out);
}

static void add_last_notes(struct diff *diff)
{
	for (size_t i = 0; i < diff->doubts.count; i++)
		if (diff->doubts.items[i] != diff->all.why)
			diff_note(diff, "%s.", diff->doubts.items[i]);
	for (const struct cohort *cohort = diff->cohorts.items; cohort < END_OF(&diff->cohorts); cohort++)
		if (diff->cohorts.count > 1 && diff->all.matched_samples && cohort->samples &&
		    !cohort->matched_samples)
			diff_note(diff, "A has no host like those of cpu=%s, so nothing is known of them.",
				  cohort->cpu);
	for (int side = 0; side < DIFF_SIDES; side++)
		if (diff->sides[side].drops_shared && diff->sides[side].has[true])
			diff_note(diff, "What both sides select counts only for %s.",
				  side == DIFF_A ? "B" : "A");
}

int diff_print(FILE *out, struct diff *diff, const struct output *output, struct error *err)
{
	static const int statuses[] = { 0, DIFF_EXIT_TOO_LITTLE_DATA, DIFF_EXIT_REGRESSION };
	int ret = grouping_check_labels(diff, err);
	struct table table;

	if (ret < 0)
		return ret;
	diff_settle(diff);
	diff_match(diff);
	diff_allow_for_load(diff);
	diff_judge(diff);
	table = diff_arrange(diff, output);
	add_last_notes(diff);
	if (output->format == FORMAT_JSON) {
		print_json(out, diff, &table);
	} else if (output->format == FORMAT_CSV) {
		table_print_csv(out, &table);
		print_footer(output->aside ?: stderr, diff);
	} else {
		table_print_text(out, &table, output->ns);
		fputs(table.row_count ? "\n" : "", out);
		print_footer(out, diff);
	}
	return diff->settings.gate.given ? statuses[diff->all.verdict] : 0;
}
