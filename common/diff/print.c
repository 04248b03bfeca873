/* print.c: the columns of a diff, its verdict, and the three formats. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/diff/internal.h"

#define LEAST_SAMPLES 100
/* Below this share of A's load, B's exits find cold caches, and are slower although nothing is wrong. */
#define LEAST_LOAD 0.25

static int option_gate(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct diff_gate *gate = field;

	gate->given = true;
	return option_percent(&gate->fail_above, text, arena, err);
}

static const struct option_def defs[] = {
	{ "fail-above", "PERCENT", option_gate, 0,
	  "exit with 3 if B is surely this much slower than A, and with 4 if there is too little data to "
	  "tell" },
	{ 0 },
};
const struct option_group diff_options = { "Gate", defs, sizeof(struct diff_gate) };

static const int side_a = DIFF_A, side_b = DIFF_B;

static int side_of(const struct column *column)
{
	return *(const int *)column->extra;
}

static double exit_time_ns(const struct diff_row *row, int side)
{
	return row->rate[side] * moments_mean_ns(&row->stats[side]->moments);
}

static double added_ns(const struct diff_row *row)
{
	return exit_time_ns(row, DIFF_B) - exit_time_ns(row, DIFF_A);
}

static struct value if_sampled(const struct stats *stats, struct value value)
{
	return stats->moments.count ? value : value_absent();
}

static double percent_change(double ratio)
{
	return 100 * (ratio - 1);
}

#define STATS (row->stats[side_of(column)])
COLUMN_VALUE(ev_name, struct diff_row, value_text(row->ev_name))
COLUMN_VALUE(rate, struct diff_row, value_real(row->rate[side_of(column)]))
COLUMN_VALUE(mean, struct diff_row, if_sampled(STATS, value_real(moments_mean_ns(&STATS->moments))))
COLUMN_VALUE(p99, struct diff_row, if_sampled(STATS, value_integer(stats_percentile_ns(STATS, 990))))
COLUMN_VALUE(change, struct diff_row, value_real(percent_change(row->change.ratio)))
COLUMN_VALUE(change_low, struct diff_row, value_real(percent_change(row->change.low)))
COLUMN_VALUE(change_high, struct diff_row, value_real(percent_change(row->change.high)))
COLUMN_VALUE(added, struct diff_row, value_real(added_ns(row)))

const struct column diff_columns[] = {
	{ "ev_name", "Event name", UNIT_TEXT, ev_name, "the reason" },
	{ "rate_a", "Rate A", UNIT_AMOUNT, rate, "exits a second on each host of A", 0, &side_a },
	{ "rate_b", "Rate B", UNIT_AMOUNT, rate, "the same in B", 0, &side_b },
	{ "mean_t_a", "Mean A", UNIT_DURATION, mean, "the plain mean in A", 0, &side_a },
	{ "mean_t_b", "Mean B", UNIT_DURATION, mean, "the same in B", 0, &side_b },
	{ "p99_t_a", "P99 A", UNIT_DURATION, p99, "the 99th percentile in A", 0, &side_a },
	{ "p99_t_b", "P99 B", UNIT_DURATION, p99, "the same in B", 0, &side_b },
	{ "change", "Change", UNIT_CHANGE, change, "of the mean, like for like" },
	{ "change_low", "Low", UNIT_CHANGE, change_low, "the lower end of its 95% interval" },
	{ "change_high", "High", UNIT_CHANGE, change_high, "the upper end" },
	{ "added_t", "Added/s", UNIT_DURATION, added, "the exit time that B adds each second on each host" },
};
const size_t diff_column_count = ARRAY_SIZE(diff_columns);

static int compare_rows(const void *any_a, const void *any_b)
{
	const struct diff_row *a = any_a, *b = any_b;

	/* Where a side has no data, all are NAN, which compare as equal. */
	return COMPARE(added_ns(b), added_ns(a)) ?: strcmp(a->ev_name, b->ev_name);
}

static struct table arrange(struct diff *diff)
{
	struct table table = { .rows = diff->rows.items, .row_bytes = sizeof(struct diff_row) };

	for (size_t i = 0; i < diff->rows.count; i++)
		if (diff->rows.items[i].stats[DIFF_A]->moments.count ||
		    diff->rows.items[i].stats[DIFF_B]->moments.count)
			diff->rows.items[table.row_count++] = diff->rows.items[i];
	if (table.row_count)
		qsort(diff->rows.items, table.row_count, table.row_bytes, compare_rows);
	table_use_columns(&table, diff_columns, diff_column_count, &diff->arena);
	return table;
}

static bool is_above_gate(const struct diff *diff, const struct diff_gate *gate)
{
	return gate->given && fmax(diff->overall.low, diff->culprit_low) > 1 + gate->fail_above;
}

/* True if B's exits are slower, but so few that they take less time in all than A's did. */
static bool has_gone_quiet(const struct diff *diff)
{
	return diff->load < LEAST_LOAD && diff->load * diff->overall.ratio < 1 && diff->overall.low > 1;
}

/* Why there is nothing to judge by; or NULL. */
static const char *lack_of_data(const struct diff *diff, const struct diff_gate *gate)
{
	if (!diff->sides[DIFF_A].series.count || !diff->sides[DIFF_B].series.count)
		return diff->sides[DIFF_A].series.count ? "B has no exits" : "A has no exits";
	if (!diff->compared_samples)
		return "no exit of B has a match in A";
	if (diff->compared_samples < LEAST_SAMPLES)
		return "fewer than 100 exits of B have a match in A";
	if (is_above_gate(diff, gate) && has_gone_quiet(diff))
		return "B is too quiet to judge; compare times of similar load";
	return isnan(diff->overall.low) ? "each side needs 3 slices of time or 5 hosts; select a longer time"
					: NULL;
}

static int judge(const struct diff *diff, const struct diff_gate *gate)
{
	if (!gate->given)
		return 0;
	if (lack_of_data(diff, gate))
		return DIFF_EXIT_TOO_LITTLE_DATA;
	return is_above_gate(diff, gate) ? DIFF_EXIT_REGRESSION : 0;
}

static void print_verdict(FILE *out, const struct diff *diff, const struct diff_gate *gate)
{
	double limit = 100 * gate->fail_above;

	if (lack_of_data(diff, gate))
		fprintf(out, "Verdict:   too little data: %s\n", lack_of_data(diff, gate));
	else if (judge(diff, gate))
		fprintf(out, "Verdict:   regression: B is more than %g%% slower\n", limit);
	else if (gate->given && percent_change(diff->overall.high) > limit)
		fprintf(out, "Verdict:   pass, although a rise of over %g%% cannot be ruled out\n", limit);
	else if (gate->given)
		fprintf(out, "Verdict:   pass: B is not more than %g%% slower\n", limit);
}

static const char *change_text(double ratio, struct arena *arena)
{
	return value_for_people(value_real(percent_change(ratio)), UNIT_CHANGE, false, arena);
}

static void print_change(FILE *out, struct diff *diff)
{
	const struct estimate *overall = &diff->overall;
	struct arena *arena = &diff->arena;

	fprintf(out, "Change:    %s like for like", change_text(overall->ratio, arena));
	if (!isnan(overall->low))
		fprintf(out, "; 95%% interval %s to %s, over %zu %s", change_text(overall->low, arena),
			change_text(overall->high, arena), diff->unit_count,
			diff->unit_is_host ? "hosts" : "slices of time");
	for (size_t i = 0; i < diff->worst_count; i++)
		fprintf(out, "%s%s %s",
			i ? ", " : "\nWorst:     ", text_printable(arena, diff->worst[i].host),
			change_text(diff->worst[i].ratio, arena));
	fprintf(out, "\nMatched:   %.0f%% of B's exits%s", 100 * diff->compared_samples / diff->all_samples,
		selection_names(diff->sides[DIFF_B].input.selection, SELECT_REASONS) ? ""
										     : ", idle ones aside");
	if (diff->paired_hosts)
		fprintf(out, "; %zu %s own past", diff->paired_hosts,
			diff->paired_hosts == 1 ? "host against its" : "hosts against their");
	if (diff->unpaired_hosts)
		fprintf(out, "; %zu %s against other hosts", diff->unpaired_hosts,
			diff->unpaired_hosts == 1 ? "host" : "hosts");
	putc('\n', out);
}

static void print_footer(FILE *out, struct diff *diff, const struct diff_gate *gate)
{
	for (int side = 0; side < DIFF_SIDES; side++) {
		const char *selected = selection_text(diff->sides[side].input.selection, &diff->arena);

		fprintf(out, "%c:         %s\n", 'A' + side,
			text_printable(&diff->arena, diff->sides[side].description));
		if (*selected)
			fprintf(out, "%c selects: %s\n", 'A' + side, selected);
	}
	if (!isnan(diff->overall.ratio))
		print_change(out, diff);
	print_verdict(out, diff, gate);
	for (size_t i = 0; i < diff->notes.count; i++)
		fprintf(out, "%s\n", text_printable(&diff->arena, diff->notes.items[i]));
}

static const char *json_number(double number, struct arena *arena)
{
	return isfinite(number) ? arena_printf(arena, "%.4f", number) : "null";
}

static void print_json(FILE *out, struct diff *diff, const struct table *table, const struct diff_gate *gate)
{
	struct arena *arena = &diff->arena;
	const char *verdict = judge(diff, gate) ? "\"regression\"" : gate->given ? "\"pass\"" : "null";

	fputs("{\"rows\": ", out);
	table_print_json(out, table);
	fprintf(out,
		",\n \"overall\": {\"ratio\": %s, \"low\": %s, \"high\": %s, \"unit\": \"%s\", \"units\": "
		"%zu, ",
		json_number(diff->overall.ratio, arena), json_number(diff->overall.low, arena),
		json_number(diff->overall.high, arena), diff->unit_is_host ? "host" : "time",
		diff->unit_count);
	fprintf(out,
		"\"paired_hosts\": %zu, \"unpaired_hosts\": %zu, \"matched_share\": %s},\n \"verdict\": %s",
		diff->paired_hosts, diff->unpaired_hosts,
		json_number(diff->compared_samples / diff->all_samples, arena),
		lack_of_data(diff, gate) ? "\"too_little_data\"" : verdict);
	fputs(",\n \"worst_hosts\": [", out);
	for (size_t i = 0; i < diff->worst_count; i++) {
		fprintf(out, "%s{\"host\": ", i ? ", " : "");
		text_put_json(out, diff->worst[i].host);
		fprintf(out, ", \"ratio\": %s}", json_number(diff->worst[i].ratio, arena));
	}
	putc(']', out);
	for (int side = 0; side < DIFF_SIDES; side++) {
		fprintf(out, ",\n \"%c\": ", 'a' + side);
		text_put_json(out, diff->sides[side].description);
	}
	if (lack_of_data(diff, gate))
		diff_note(diff, "Too little data: %s.", lack_of_data(diff, gate));
	fputs(",\n \"notes\": ", out);
	text_put_json_list(out, &diff->notes);
	fputs("}\n", out);
}

int diff_print(FILE *out, struct diff *diff, const struct diff_gate *gate, const struct output *output)
{
	struct table table;

	diff_settle(diff);
	diff_estimate(diff);
	if (has_gone_quiet(diff))
		diff_note(diff, "B has only %.2g%% of A's load, and rare exits are slower by nature.",
			  100 * diff->load);
	if (judge(diff, gate) == DIFF_EXIT_REGRESSION && diff->overall.low <= 1 + gate->fail_above)
		diff_note(diff, "In A's mix of exits, %s alone makes B at least %.0f%% slower.",
			  diff->culprit, percent_change(diff->culprit_low));
	table = arrange(diff);
	if (output->format == FORMAT_JSON) {
		print_json(out, diff, &table, gate);
	} else if (output->format == FORMAT_CSV) {
		table_print_csv(out, &table);
		print_footer(output->aside ?: stderr, diff, gate);
	} else {
		table_print_text(out, &table, output->ns);
		fputs(table.row_count ? "\n" : "", out);
		print_footer(out, diff, gate);
	}
	return judge(diff, gate);
}
