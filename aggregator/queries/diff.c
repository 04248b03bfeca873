/* diff.c: compares two selections of the store, for `kvmstat-agg diff` and the API. */
#include "aggregator/queries/diff.h"

#include "common/diff/diff.h"

/* One side of the comparison, with its window resolved. */
struct choice {
	struct selection selection;
	uint64_t since_ns, until_ns;
	struct coverage coverage;
};

/* The options that hold `name`. In a URL, one that is not part of a selection may be on either side of `vs`.
 */
static const struct options *where_given(const struct endpoint_call *call, const char *name)
{
	return options_given(call->divided, name) ? call->divided : call->options;
}

static int choose_selections(const struct endpoint_call *call, struct choice *a, struct choice *b,
			     struct arena *arena, struct error *err)
{
	const struct selection *second = options_values(call->divided, &selection_options);
	int ret;

	a->selection = *(struct selection *)options_values(call->options, &selection_options);
	b->selection = selection_override(&a->selection, second, arena);
	/* --event, --ev-name and --class apply to both sides, on whichever side they were given. */
	if (options_given(call->options, "event") && options_given(call->divided, "event") &&
	    a->selection.event != second->event)
		return error_set(err, -EUSAGE, "kinds of event cannot be compared; give --event once");
	a->selection.event = b->selection.event;
	if (!selection_same_reasons(&a->selection, &b->selection) &&
	    selection_narrows(&a->selection, SELECT_REASONS))
		return error_set(
			err, -EUSAGE,
			"each reason is compared with itself; give --ev-name and --class on one side");
	a->selection.ev_names = b->selection.ev_names;
	a->selection.classes = b->selection.classes;
	ret = selection_window(&a->selection, call->now_ns, &a->since_ns, &a->until_ns, err);
	if (ret < 0)
		return ret;
	ret = selection_window(&b->selection, call->now_ns, &b->since_ns, &b->until_ns, err);
	return ret < 0 ? error_wrap(err, ret, "after --vs, where what is not given stays as before it: ") : 0;
}

/* Time that counted for both sides would hide a change, so an overlap goes to the later or shorter window. */
static int separate_windows(struct choice *a, struct choice *b, struct error *err)
{
	struct choice *earlier = a->since_ns < b->since_ns ? a : b, *later = earlier == a ? b : a;

	if (a->since_ns != b->since_ns)
		earlier->until_ns = MIN(earlier->until_ns, later->since_ns);
	else if (a->until_ns != b->until_ns)
		(a->until_ns > b->until_ns ? a : b)->since_ns = MIN(a->until_ns, b->until_ns);
	else
		return error_set(
			err, -EUSAGE,
			"both sides select the same; after --vs, give other hosts, labels, VMs or times");
	return 0;
}

/* A report by host gives the coverage, and how many hosts there are to compare. */
static int describe_side(const struct endpoint_call *call, struct choice *choice, struct diff_input *input,
			 struct strings *notes, struct arena *arena, const char **description,
			 struct error *err)
{
	static const char *by_host[] = { "host" };
	struct query query = { choice->selection, { .group_by = { by_host, 1 }, .fields = { by_host, 1 } } };
	struct report *report;
	size_t host_count;
	int ret;

	query.selection.since = (struct instant){ INSTANT_AT, choice->since_ns };
	query.selection.until = (struct instant){ INSTANT_AT, choice->until_ns };
	ret = store_report(call->store, &query, call->now_ns, call->max_rows, &report, err);
	if (ret < 0)
		return ret;
	choice->coverage = *report_coverage(report);
	report_rows(report, &host_count);
	*input = (struct diff_input){ .selection = &choice->selection };
	if (host_count && host_count < 2 * DIFF_LEAST_HOSTS) {
		bool is_long = choice->coverage.until_ns - choice->coverage.since_ns > 8 * NS_PER_HOUR;

		input->slice_ns = is_long ? NS_PER_HOUR : NS_PER_MINUTE;
		input->origin_ns = time_floor(choice->coverage.since_ns, input->slice_ns);
	}
	*description =
		!host_count ? "nothing"
			    : arena_printf(arena, "%s from %s; %s",
					   duration_of_window(choice->coverage.until_ns -
							      choice->coverage.since_ns)
						   .text,
					   time_local(time_floor(choice->coverage.since_ns, NS_PER_S)).text,
					   coverage_text(report_coverage(report), false, arena));
	for (size_t i = 0; i < report_notes(report)->count; i++)
		strings_add(notes, arena_strdup(arena, report_notes(report)->items[i]), arena);
	report_free(report);
	return 0;
}

/*
 * Reading histograms takes most of the time. So unless VMs or vCPUs are selected, they come from a second
 * scan, of the rollups of hosts, which have far fewer than those of VMs.
 */
static int scan_side(struct store *store, const struct choice *choices, int side, uint64_t slice_ns,
		     struct diff *diff, struct error *err)
{
	const struct selection *a = &choices[DIFF_A].selection, *b = &choices[DIFF_B].selection;
	const struct choice *choice = &choices[side];
	const struct report_needs totals = { .hosts = true, .histograms = true };
	struct report_needs series = { .hosts = true,
				       .vms = true,
				       .vcpus = selection_narrows(a, SELECT_VCPUS) ||
						selection_narrows(b, SELECT_VCPUS),
				       .quantum_ns = slice_ns };
	int ret;

	series.histograms =
		series.vcpus || selection_narrows(a, SELECT_VMS) || selection_narrows(b, SELECT_VMS);
	ret = store_scan(store, &choice->selection, &series, choice->since_ns, choice->until_ns,
			 series.histograms ? diff_add : diff_add_series, diff_side(diff, side), err);
	if (ret < 0 || series.histograms)
		return ret;
	return store_scan(store, &choice->selection, &totals, choice->since_ns, choice->until_ns,
			  diff_add_totals, diff_side(diff, side), err);
}

static int compare(const struct endpoint_call *call, struct choice *choices, struct arena *arena,
		   struct error *err)
{
	bool simultaneous = choices[DIFF_A].since_ns < choices[DIFF_B].until_ns &&
			    choices[DIFF_B].since_ns < choices[DIFF_A].until_ns;
	struct output output = *(struct output *)options_values(where_given(call, "format"), &output_options);
	struct strings notes[DIFF_SIDES] = { 0 };
	const char *descriptions[DIFF_SIDES];
	struct diff_input inputs[DIFF_SIDES];
	struct diff *diff;
	int ret = 0;

	for (int side = 0; side < DIFF_SIDES && ret == 0; side++)
		ret = describe_side(call, &choices[side], &inputs[side], &notes[side], arena,
				    &descriptions[side], err);
	if (ret < 0)
		return ret;
	diff = diff_new(inputs, simultaneous);
	for (int side = 0; side < DIFF_SIDES && ret == 0; side++) {
		diff_describe(diff, side, "%s", descriptions[side]);
		for (size_t i = 0; i < notes[side].count; i++)
			diff_note(diff, "%c: %s", 'A' + side, notes[side].items[i]);
		ret = scan_side(call->store, choices, side, inputs[side].slice_ns, diff, err);
	}
	output.ns = ((struct output *)options_values(where_given(call, "ns"), &output_options))->ns;
	output.aside = call->aside;
	if (ret == 0)
		ret = diff_print(call->out, diff,
				 options_values(where_given(call, "fail-above"), &diff_options), &output);
	diff_free(diff);
	return ret;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	struct choice choices[DIFF_SIDES];
	struct arena arena = { 0 };
	int ret;

	if (!call->divided)
		return error_set(err, -EUSAGE,
				 "diff needs --vs and a second selection, as in: --label kernel=A --vs "
				 "--label kernel=B");
	ret = choose_selections(call, &choices[DIFF_A], &choices[DIFF_B], &arena, err);
	if (ret == 0 && selection_same_machines(&choices[DIFF_A].selection, &choices[DIFF_B].selection))
		ret = separate_windows(&choices[DIFF_A], &choices[DIFF_B], err);
	if (ret == 0)
		ret = compare(call, choices, &arena, err);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint diff_endpoint = {
	"diff", { &selection_options, &diff_options, &output_options }, "vs", answer
};
