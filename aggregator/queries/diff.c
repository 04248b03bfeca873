/* diff.c: compares two selections of the store, for `kvmstat-agg diff` and the API. */
#include "aggregator/queries/diff.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/queries/damage_notes.h"
#include "aggregator/store/absences.h"
#include "common/diff/diff.h"
#include "common/diff/figures.h"

/*
 * Slices of time are dear, as they cannot be read from the coarser rollups. So they are cut for the hosts of
 * CPU models that B has few of, and for this many hosts of each side, which show how load changes latency.
 */
#define SAMPLED_HOSTS 24
#define FEW_HOSTS (2 * DIFF_LEAST_HOSTS)
/* A scan for more hosts than this does not name them. */
#define MOST_NAMED_HOSTS 64

/* One side of the comparison, with its window resolved. */
struct choice {
	struct selection selection;
	uint64_t since_ns, until_ns;
	struct report *report; /* by host and CPU model */
};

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

static int survey_side(const struct endpoint_call *call, struct choice *choice, struct arena *arena,
		       struct error *err)
{
	static const char *keys[] = { "host", "label:cpu" };
	struct query *query = ARENA_NEW(arena, struct query, 1);

	*query = (struct query){ choice->selection,
				 { .group_by = { keys, 2 }, .fields = { keys, 2 }, .sort = { keys, 1 } } };
	query->selection.since = (struct instant){ INSTANT_AT, choice->since_ns };
	query->selection.until = (struct instant){ INSTANT_AT, choice->until_ns };
	return store_report(call->store, query, call->now_ns, call->max_rows, &choice->report, err);
}

static const char *cpu_of(const struct row *row)
{
	return labels_get(&row->scope->labels, "cpu") ?: "";
}

static void choose_sliced_hosts(const struct choice *choices, struct keymap *sliced, struct arena *arena)
{
	size_t count;
	const struct row *rows = report_rows(choices[DIFF_B].report, &count);
	size_t *hosts_of_cpu = ARENA_NEW(arena, size_t, count);
	struct keymap cpus = { 0 };

	for (size_t i = 0; i < count; i++)
		hosts_of_cpu[keymap_add_text(&cpus, cpu_of(&rows[i]))]++;
	for (size_t i = 0; i < count; i++)
		if (i < SAMPLED_HOSTS || hosts_of_cpu[keymap_add_text(&cpus, cpu_of(&rows[i]))] < FEW_HOSTS)
			keymap_add_text(sliced, rows[i].scope->host);
	keymap_release(&cpus);
	rows = report_rows(choices[DIFF_A].report, &count);
	for (size_t i = 0; i < MIN(count, SAMPLED_HOSTS); i++)
		keymap_add_text(sliced, rows[i].scope->host);
}

static struct diff_input input_of(const struct choice *choice, const struct keymap *sliced)
{
	const struct coverage *coverage = report_coverage(choice->report);
	uint64_t length_ns = coverage->until_ns - coverage->since_ns;
	uint64_t slice_ns = length_ns > 8 * NS_PER_DAY	  ? NS_PER_DAY
			    : length_ns > 8 * NS_PER_HOUR ? NS_PER_HOUR
							  : NS_PER_MINUTE;

	return (struct diff_input){ &choice->selection, slice_ns, time_floor(coverage->since_ns, slice_ns),
				    sliced };
}

static void describe_side(struct diff *diff, int side, struct report *report, struct arena *arena)
{
	const struct coverage *coverage = report_coverage(report);
	const struct strings *notes = report_notes(report);

	if (coverage->until_ns)
		diff_describe(diff, side, "%s from %s; %s",
			      duration_of_window(coverage->until_ns - coverage->since_ns).text,
			      time_local(time_floor(coverage->since_ns, NS_PER_S)).text,
			      coverage_text(coverage, false, arena));
	else
		diff_describe(diff, side, "nothing");
	/* The survey groups by the label cpu, which the user did not ask for and hosts need not have. */
	for (size_t i = 0; i < notes->count; i++)
		if (!strstr(notes->items[i], "label cpu"))
			diff_note(diff, "%c: %s", 'A' + side, notes->items[i]);
}

/* The reading of one side. */
struct side_scan {
	struct store *store;
	const struct choice *choice;
	const struct diff_input *input;
	void *side;
	bool with_totals, is_damaged;
	bool takes_sliced;	      /* the scan at hand is of the sliced hosts, not of the others */
	struct strings *damage_notes; /* of both sides, which may share hosts */
};

/* Scans the side's window. */
static int scan_window(struct side_scan *scan, const struct selection *selection,
		       const struct report_needs *needs, summary_visitor *visit, void *context,
		       struct arena *arena, struct error *err)
{
	int ret = store_scan(scan->store, selection, needs, scan->choice->since_ns, scan->choice->until_ns,
			     visit, context, err);

	scan->is_damaged |=
		damage_notes_add(scan->damage_notes, scan->store, &scan->choice->selection, arena);
	return ret;
}

static int add_series(void *context, const struct summary *summary, struct error *err)
{
	const struct side_scan *scan = context;
	bool is_sliced =
		keymap_find(scan->input->sliced_hosts, summary->host, strlen(summary->host)) != KEYMAP_NONE;

	if (is_sliced != scan->takes_sliced)
		return 0;
	return diff_add_series(scan->side, summary, err)
		       ?: scan->with_totals ? diff_add_totals(scan->side, summary, err)
					    : 0;
}

/* Reads the hosts that are not sliced from any rollups, and then the others slice by slice. */
static int scan_series(struct side_scan *scan, struct report_needs needs, struct arena *arena,
		       struct error *err)
{
	const struct choice *choice = scan->choice;
	const struct keymap *sliced = scan->input->sliced_hosts;
	struct selection of_sliced = figures_selection(&choice->selection), of_others = of_sliced;
	int ret;

	if (keymap_count(sliced) <= MOST_NAMED_HOSTS) {
		of_sliced.hosts = of_others.hosts = (struct strings){ 0 };
		for (size_t i = 0; i < choice->selection.hosts.count; i++)
			strings_add(&of_others.hosts, choice->selection.hosts.items[i], arena);
		for (uint32_t i = 0; i < keymap_count(sliced); i++) {
			const char *name = selection_literal(keymap_key(sliced, i), arena);

			strings_add(&of_sliced.hosts, name, arena);
			strings_add(&of_others.hosts, arena_printf(arena, "!%s", name), arena);
		}
	}
	ret = scan_window(scan, &of_others, &needs, add_series, scan, arena, err);
	if (ret < 0 || !keymap_count(sliced))
		return ret;
	scan->takes_sliced = true;
	needs.quantum_ns = scan->input->slice_ns;
	return scan_window(scan, &of_sliced, &needs, add_series, scan, arena, err);
}

static int scan_losses(struct side_scan *scan, struct arena *arena, struct error *err)
{
	const struct choice *choice = scan->choice;
	const struct coverage *coverage = report_coverage(choice->report);
	const struct report_needs needs = { .hosts = true, .all_events = true };
	struct selection hosts =
		selection_without(&choice->selection, SELECT_VMS | SELECT_VCPUS | SELECT_REASONS);

	if (!coverage->lost_events && !coverage->unpaired)
		return 0;
	hosts.no_idle = false;
	return scan_window(scan, &hosts, &needs, diff_add_losses, scan->side, arena, err);
}

/*
 * Reading histograms takes most of the time. So unless VMs or vCPUs are selected, they come from a second
 * scan, of the rollups of hosts, which have far fewer than those of VMs.
 */
static int scan_side(struct side_scan *scan, const struct choice *choices, struct arena *arena,
		     struct error *err)
{
	const struct selection *a = &choices[DIFF_A].selection, *b = &choices[DIFF_B].selection;
	const struct choice *choice = scan->choice;
	const struct report_needs totals = { .hosts = true, .histograms = true };
	struct report_needs series = { .hosts = true,
				       .vms = true,
				       .vcpus = selection_narrows(a, SELECT_VCPUS) ||
						selection_narrows(b, SELECT_VCPUS),
				       .all_events = true,
				       .cell_measures = true };
	int ret;

	scan->with_totals = series.histograms =
		series.vcpus || selection_narrows(a, SELECT_VMS) || selection_narrows(b, SELECT_VMS);
	ret = scan_series(scan, series, arena, err);
	if (ret >= 0 && !scan->with_totals)
		ret = scan_window(scan, &choice->selection, &totals, diff_add_totals, scan->side, arena, err);
	return ret < 0 ? ret : scan_losses(scan, arena, err);
}

static int absences_of(const struct endpoint_call *call, const struct choice *choice, struct arena *arena,
		       struct host_absence **absences, size_t *count, struct error *err)
{
	return store_absences(call->store, &choice->selection,
			      (struct range){ choice->since_ns, choice->until_ns }, DIFF_LONGEST_SILENCE_NS,
			      call->now_ns, arena, absences, count, err);
}

/* Returns 1 if most hosts of the side have many brief gaps, as where only samples of the time were kept. */
static int is_sparse(const struct endpoint_call *call, const struct choice *choice, struct arena *arena,
		     struct error *err)
{
	struct host_absence *absences;
	size_t count, sparse = 0;
	int ret = absences_of(call, choice, arena, &absences, &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++)
		sparse += absences[i].briefly_missed_ns > absences[i].due_ns / 10;
	return ret < 0 ? ret : 2 * sparse > report_coverage(choice->report)->hosts_reporting;
}

static int find_retired(const struct endpoint_call *call, const struct choice *b, struct diff *diff,
			struct arena *arena, struct error *err)
{
	struct timeline *lines;
	size_t count;
	int ret = store_timelines(call->store, (struct range){ b->since_ns, b->until_ns }, arena, &lines,
				  &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++)
		if (lines[i].count && lines[i].spans[lines[i].count - 1].origin == ORIGIN_RETIRED)
			diff_set_fate(diff, lines[i].host, DIFF_RETIRED);
	return ret;
}

static int find_absences(const struct endpoint_call *call, const struct choice *choices, struct diff *diff,
			 struct arena *arena, struct error *err)
{
	const struct choice *a = &choices[DIFF_A], *b = &choices[DIFF_B];
	/* Where B is merely another time, a host that was gone before either says nothing about it. */
	uint64_t ignored_until_ns =
		selection_same_machines(&a->selection, &b->selection) ? MIN(a->since_ns, b->since_ns) : 0;
	struct host_absence *absences = NULL;
	size_t count = 0;
	int sparse = report_coverage(b->report)->missing_quanta ? is_sparse(call, a, arena, err) : 0;
	int ret = sparse < 0 ? sparse : absences_of(call, b, arena, &absences, &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++) {
		const struct host_absence *absence = &absences[i];

		if (absence->silent_ns >= DIFF_LONGEST_SILENCE_NS &&
		    absence->silent_since_ns > ignored_until_ns)
			diff_set_fate(diff, absence->host, DIFF_DEAD);
		else if (diff_gap_is_long(absence->missed_ns - (sparse ? absence->briefly_missed_ns : 0),
					  absence->due_ns))
			diff_set_fate(diff, absence->host, DIFF_WAS_ABSENT);
	}
	return ret;
}

static const void *given_values(const struct endpoint_call *call, const char *name,
				const struct option_group *group)
{
	return options_values(options_given(call->divided, name) ? call->divided : call->options, group);
}

/* In a URL, an option that is not part of a selection may be on either side of `vs`. */
#define GIVEN(call, name, group, type) ((const type *)given_values(call, name, group))

static int compare(const struct endpoint_call *call, struct choice *choices, struct arena *arena,
		   struct error *err)
{
	bool simultaneous = choices[DIFF_A].since_ns < choices[DIFF_B].until_ns &&
			    choices[DIFF_B].since_ns < choices[DIFF_A].until_ns;
	const struct output output = { GIVEN(call, "format", &output_options, struct output)->format,
				       GIVEN(call, "ns", &output_options, struct output)->ns, call->aside };
	const struct diff_settings settings = {
		GIVEN(call, "fail-above", &diff_options, struct diff_settings)->gate,
		GIVEN(call, "group-by", &diff_options, struct diff_settings)->group_by,
		GIVEN(call, "limit", &diff_options, struct diff_settings)->limit,
	};
	struct diff_input inputs[DIFF_SIDES];
	struct strings damage_notes = { 0 };
	struct keymap sliced = { 0 };
	struct diff *diff = NULL;
	int ret;

	choose_sliced_hosts(choices, &sliced, arena);
	for (int side = 0; side < DIFF_SIDES; side++)
		inputs[side] = input_of(&choices[side], &sliced);
	ret = diff_new(&diff, inputs, simultaneous, &settings, err);
	for (int side = 0; side < DIFF_SIDES && ret >= 0; side++) {
		struct side_scan scan = { call->store, &choices[side], &inputs[side], diff_side(diff, side) };

		scan.damage_notes = &damage_notes;
		describe_side(diff, side, choices[side].report, arena);
		ret = scan_side(&scan, choices, arena, err);
		if (side == DIFF_B && scan.is_damaged)
			diff_doubt(diff, "B lacks data that is damaged in the store");
	}
	for (size_t i = 0; i < damage_notes.count; i++)
		if (!strings_contain(report_notes(choices[DIFF_A].report), damage_notes.items[i]) &&
		    !strings_contain(report_notes(choices[DIFF_B].report), damage_notes.items[i]))
			diff_note(diff, "%s", damage_notes.items[i]);
	if (ret >= 0)
		ret = find_retired(call, &choices[DIFF_B], diff, arena, err);
	if (ret >= 0)
		ret = find_absences(call, choices, diff, arena, err);
	if (ret >= 0)
		ret = diff_print(call->out, diff, &output, err);
	diff_free(diff);
	keymap_release(&sliced);
	return ret;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	struct choice choices[DIFF_SIDES] = { 0 };
	struct arena arena = { 0 };
	int ret;

	if (!call->divided)
		return error_set(err, -EUSAGE,
				 "diff needs --vs and a second selection, as in: --label kernel=A --vs "
				 "--label kernel=B");
	ret = choose_selections(call, &choices[DIFF_A], &choices[DIFF_B], &arena, err);
	if (ret == 0 && selection_same_machines(&choices[DIFF_A].selection, &choices[DIFF_B].selection))
		ret = separate_windows(&choices[DIFF_A], &choices[DIFF_B], err);
	for (int side = 0; side < DIFF_SIDES && ret == 0; side++)
		ret = survey_side(call, &choices[side], &arena, err);
	if (ret == 0)
		ret = compare(call, choices, &arena, err);
	for (int side = 0; side < DIFF_SIDES; side++)
		report_free(choices[side].report);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint diff_endpoint = {
	"diff", { &selection_options, &diff_options, &output_options }, "vs", answer
};
