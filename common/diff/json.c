/* json.c: a diff as JSON, with all that its footer says. */
#include "common/base/text.h"
#include "common/diff/internal.h"

static const char *const verdict_names[] = {
	[VERDICT_PASS] = "pass",
	[VERDICT_UNKNOWN] = "too_little_data",
	[VERDICT_REGRESSION] = "regression",
};

/* Rounding first, and adding 0, keeps -0.0000 out. */
static void put_number(FILE *out, const char *before, const char *name, double number)
{
	if (isfinite(number))
		fprintf(out, "%s\"%s\": %.4f", before, name, round(1e4 * number) / 1e4 + 0.0);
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
static void put_ratio(FILE *out, const char *name, const struct cohort *cohort, enum aspect aspect)
{
	const struct estimate *estimate = &cohort->estimates[aspect];

	fprintf(out, ",\n \"%s\": ", name);
	put_number(out, "{", "ratio", estimate->ratio);
	put_number(out, ", ", "low", estimate->low);
	put_number(out, ", ", "high", estimate->high);
	put_number(out, ", ", "low_over_time", cohort->over_time[aspect].low);
}

static void put_share(FILE *out, const char *name, const struct cohort *cohort, enum aspect aspect)
{
	const struct estimate *estimate = &cohort->estimates[aspect];

	if (isnan(estimate->ratio)) {
		put_text(out, ", ", name, NULL);
		return;
	}
	put_ratio(out, name, cohort, aspect);
	put_number(out, ", ", "percent_a", 100 * estimate->share_a);
	put_number(out, ", ", "percent_b", 100 * estimate->share_b);
	put_number(out, ", ", "points_low", 100 * estimate->least_rise);
	put_number(out, ", ", "points_high", 100 * estimate->most_rise);
	putc('}', out);
}

static void put_judgement(FILE *out, const struct diff *diff, const struct cohort *cohort)
{
	put_ratio(out, "usual_mix", cohort, ASPECT_USUAL_MIX);
	putc('}', out);
	put_share(out, "overhead", cohort, ASPECT_OVERHEAD);
	put_share(out, "waiting", cohort, ASPECT_WAITING);
	put_text(out, ", ", "verdict", has_verdict(diff, cohort) ? verdict_names[cohort->verdict] : NULL);
}

static void put_cpus(FILE *out, const struct diff *diff)
{
	fputs(",\n \"cpus\": [", out);
	for (const struct cohort *cohort = diff->cohorts.items; cohort < END_OF(&diff->cohorts); cohort++) {
		put_text(out, cohort == diff->cohorts.items ? "\n  {" : ",\n  {", "cpu",
			 *cohort->cpu ? cohort->cpu : NULL);
		fprintf(out, ", \"hosts\": %zu", cohort->host_count);
		put_ratio(out, "latency", cohort, ASPECT_LATENCY);
		putc('}', out);
		put_judgement(out, diff, cohort);
		putc('}', out);
	}
	putc(']', out);
}

void diff_print_json(FILE *out, struct diff *diff, const struct table *table)
{
	const struct estimate *latency = &diff->all.estimates[ASPECT_LATENCY];

	fputs("{\"rows\": ", out);
	table_print_json(out, table);
	put_ratio(out, "overall", &diff->all, ASPECT_LATENCY);
	fprintf(out, ", \"unit\": \"%s\", \"units\": %zu, \"paired_hosts\": %zu, \"unpaired_hosts\": %zu",
		latency->unit_is_host ? "host" : "time", latency->units, diff->paired_hosts,
		diff->unpaired_hosts);
	put_number(out, ", ", "matched_share", diff->all.matched_samples / diff->all.samples);
	putc('}', out);
	put_judgement(out, diff, &diff->all);
	put_text(out, ",\n ", "verdict_text", diff_verdict_text(diff));
	put_text(out, ",\n ", "matched", diff_matched_text(diff));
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
