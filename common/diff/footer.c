/* footer.c: the lines that stand under the rows of a diff. */
#include "common/base/text.h"
#include "common/diff/internal.h"

const char *diff_verdict_text(struct diff *diff)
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

const char *diff_matched_text(struct diff *diff)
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

static void print_share(FILE *out, const char *title, const struct estimate *estimate, const char *of,
			struct arena *arena)
{
	if (isnan(estimate->ratio))
		return;
	fprintf(out, "%-10s %.2f%% to %.2f%% of %s", title, 100 * estimate->share_a, 100 * estimate->share_b,
		of);
	if (!isnan(estimate->low))
		fprintf(out, "; 95%% interval %+.2f to %+.2f points", rounded_percent(estimate->least_rise),
			rounded_percent(estimate->most_rise));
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
	print_line(out, "Matched:", diff_matched_text(diff), arena);
}

void diff_print_footer(FILE *out, struct diff *diff)
{
	struct arena *arena = &diff->arena;

	for (int side = 0; side < DIFF_SIDES; side++) {
		const char *selected = selection_text(diff->sides[side].input.selection, arena);

		print_line(out, side == DIFF_A ? "A:" : "B:", diff->sides[side].description, arena);
		if (*selected)
			fprintf(out, "%c selects: %s\n", 'A' + side, selected);
	}
	print_change(out, diff);
	print_line(out, "Verdict:", diff_verdict_text(diff), arena);
	for (size_t i = 0; i < diff->notes.count; i++)
		fprintf(out, "%s\n", text_printable(arena, diff->notes.items[i]));
}
