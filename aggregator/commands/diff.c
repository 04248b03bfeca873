/* diff.c: `kvmstat-agg diff` compares two selections of the store. */
#include "common/diff/diff.h"
#include "aggregator/queries/endpoint.h"

struct choice {
	struct selection selection;
	uint64_t since_ns, until_ns;
	struct coverage coverage;
};

/* The side of `vs` on which `name` was given, for what is not part of a selection: a URL has it on either. */
static const struct options *where_given(const struct endpoint_call *request, const char *name)
{
	return options_given(request->divided, name) ? request->divided : request->options;
}

static int choose_selections(const struct endpoint_call *request, struct choice *a, struct choice *b,
			     struct arena *arena, struct error *err)
{
	const struct selection *second = options_values(request->divided, &selection_options);
	int ret;

	a->selection = *(struct selection *)options_values(request->options, &selection_options);
	b->selection = selection_override(&a->selection, second, arena);
	/* Both sides are about the same exits, wherever that was said. */
	if (options_given(request->options, "event") && options_given(request->divided, "event") &&
	    a->selection.event != second->event)
		return error_set(err, -EUSAGE, "kinds of event cannot be compared; give --event once");
	a->selection.event = b->selection.event;
	if (!selection_same_reasons(&a->selection, &b->selection) && a->selection.ev_names.count)
		return error_set(err, -EUSAGE,
				 "each reason is compared with itself; give --ev-name on one side");
	a->selection.ev_names = b->selection.ev_names;
	ret = selection_window(&a->selection, request->now_ns, &a->since_ns, &a->until_ns, err);
	if (ret < 0)
		return ret;
	ret = selection_window(&b->selection, request->now_ns, &b->since_ns, &b->until_ns, err);
	return ret < 0 ? error_wrap(err, ret, "after --vs, where what is not given stays as before it: ") : 0;
}

/* Time that counted for both sides would hide a change, so the one that starts later gets it. */
static int part_windows(struct choice *a, struct choice *b, struct error *err)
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
static int survey(const struct endpoint_call *request, struct choice *choice, struct diff_input *input,
		  struct strings *notes, struct arena *arena, const char **description, struct error *err)
{
	static const char *by_host[] = { "host" };
	struct query query = { choice->selection, { .group_by = { by_host, 1 }, .fields = { by_host, 1 } } };
	struct report *report;
	size_t host_count;
	int ret;

	query.selection.since = (struct instant){ INSTANT_AT, choice->since_ns };
	query.selection.until = (struct instant){ INSTANT_AT, choice->until_ns };
	ret = store_report(request->store, &query, request->now_ns, request->max_rows, &report, err);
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
					   report_coverage_text(report, arena));
	for (size_t i = 0; i < report_notes(report)->count; i++)
		strings_add(notes, arena_strdup(arena, report_notes(report)->items[i]), arena);
	report_free(report);
	return 0;
}

/* Histograms are most of the reading, and far fewer in the rollups of hosts than in those of VMs. */
static int scan_side(struct store *store, const struct choice *choices, int side, uint64_t slice_ns,
		     struct diff *diff, struct error *err)
{
	const struct selection *a = &choices[DIFF_A].selection, *b = &choices[DIFF_B].selection;
	const struct choice *choice = &choices[side];
	const struct report_needs totals = { .hosts = true, .histograms = true };
	struct report_needs series = {
		.hosts = true, .vms = true, .vcpus = a->vcpus.count || b->vcpus.count, .quantum_ns = slice_ns
	};
	int ret;

	series.histograms = series.vcpus || a->vms.count || b->vms.count;
	ret = store_scan(store, &choice->selection, &series, choice->since_ns, choice->until_ns,
			 series.histograms ? diff_add : diff_add_series, diff_side(diff, side), err);
	if (ret < 0 || series.histograms)
		return ret;
	return store_scan(store, &choice->selection, &totals, choice->since_ns, choice->until_ns,
			  diff_add_totals, diff_side(diff, side), err);
}

static int compare(const struct endpoint_call *request, struct choice *choices, struct arena *arena,
		   struct error *err)
{
	bool simultaneous = choices[DIFF_A].since_ns < choices[DIFF_B].until_ns &&
			    choices[DIFF_B].since_ns < choices[DIFF_A].until_ns;
	struct output output =
		*(struct output *)options_values(where_given(request, "format"), &output_options);
	struct strings notes[DIFF_SIDES] = { 0 };
	const char *descriptions[DIFF_SIDES];
	struct diff_input inputs[DIFF_SIDES];
	struct diff *diff;
	int ret = 0;

	for (int side = 0; side < DIFF_SIDES && ret == 0; side++)
		ret = survey(request, &choices[side], &inputs[side], &notes[side], arena, &descriptions[side],
			     err);
	if (ret < 0)
		return ret;
	diff = diff_new(inputs, simultaneous);
	for (int side = 0; side < DIFF_SIDES && ret == 0; side++) {
		diff_describe(diff, side, "%s", descriptions[side]);
		for (size_t i = 0; i < notes[side].count; i++)
			diff_note(diff, "%c: %s", 'A' + side, notes[side].items[i]);
		ret = scan_side(request->store, choices, side, inputs[side].slice_ns, diff, err);
	}
	output.ns = ((struct output *)options_values(where_given(request, "ns"), &output_options))->ns;
	output.aside = request->aside;
	if (ret == 0)
		ret = diff_print(request->out, diff,
				 options_values(where_given(request, "fail-above"), &diff_options), &output);
	diff_free(diff);
	return ret;
}

static int answer(const struct endpoint_call *request, struct error *err)
{
	struct choice choices[DIFF_SIDES];
	struct arena arena = { 0 };
	int ret;

	if (!request->divided)
		return error_set(err, -EUSAGE,
				 "diff needs --vs and a second selection, as in: --label kernel=A --vs "
				 "--label kernel=B");
	ret = choose_selections(request, &choices[DIFF_A], &choices[DIFF_B], &arena, err);
	if (ret == 0 && selection_same_machines(&choices[DIFF_A].selection, &choices[DIFF_B].selection))
		ret = part_windows(&choices[DIFF_A], &choices[DIFF_B], err);
	if (ret == 0)
		ret = compare(request, choices, &arena, err);
	arena_release(&arena);
	return ret;
}

const struct endpoint diff_endpoint = {
	"diff", { &selection_options, &diff_options, &output_options }, "vs", answer
};

static int run(const struct invocation *call, struct error *err)
{
	return endpoint_run(&diff_endpoint, call, err);
}

static const struct option_def vs_option = {
	"vs",
	"SELECTION",
	.help = "the selection options that follow are B's; what they leave out stays as it is for A",
};

const struct command agg_diff_command = {
	.name = "diff",
	.summary = "compare two selections, reason by reason and like for like",
	.description = "The selection before --vs is A, and the one after it is B. Other options may stand "
		       "on either "
		       "side. Idle exits are left out unless --ev-name asks for them.\n\n"
		       "  kvmstat-agg diff --label kernel=6.1.0-25 --vs --label kernel=6.1.0-26\n"
		       "  kvmstat-agg diff --since 2h --until 1h --vs --since 1h --until now\n"
		       "  kvmstat-agg diff --host-group prod --vs --host hv05 --fail-above 20%",
	.groups = { &selection_options, &diff_options, &output_options, &store_options, &remote_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.divider = &vs_option,
	.divided_group = &selection_options,
	.run = run,
};
