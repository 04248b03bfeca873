/* explain.c: feeds an explanation, and for a single VM its story, from the store. */
#include "aggregator/queries/explain.h"

#include "common/explain/story.h"

/* A VM's usual comes from its window and from this much time before, or a quarter of the window if that is
 * more. */
#define LOOK_BACK_NS (6 * NS_PER_HOUR)
#define LONGEST_IN_MINUTES_NS (2 * NS_PER_DAY)
#define LONGEST_IN_HOURS_NS (60 * NS_PER_DAY)

static uint64_t choose_slice_ns(uint64_t window_ns)
{
	return window_ns <= LONGEST_IN_MINUTES_NS ? NS_PER_MINUTE
	       : window_ns <= LONGEST_IN_HOURS_NS ? NS_PER_HOUR
						  : NS_PER_DAY;
}

static int find_neighbours(struct store *store, struct story *story, uint64_t slice_ns, struct arena *arena,
			   struct error *err)
{
	const struct report_needs needs = { .hosts = true, .vms = true, .quantum_ns = slice_ns };
	struct selection selection = { 0 };
	uint64_t since_ns, until_ns;
	const char *host = story_onset_host(story, &since_ns, &until_ns);
	int ret;

	if (!host)
		return 0;
	selection.hosts = strings_of(selection_literal(host, arena), arena);
	ret = store_scan(store, &selection, &needs, since_ns, until_ns, story_add_neighbours, story, err);
	story_finish_neighbours(story);
	return ret;
}

/* `*told` stays NULL unless the selection is of one VM. The caller frees `*story`. */
static int find_story(struct store *store, const struct selection *selection, const struct coverage *window,
		      struct story **story, const struct explain_story **told, struct arena *arena,
		      struct error *err)
{
	uint64_t length_ns = window->until_ns - window->since_ns, since_ns;
	struct report_needs needs = explain_needs;
	int ret;

	if (!selection_names_one(selection, SELECT_VMS) || !length_ns)
		return 0;
	needs.waits = false;
	needs.quantum_ns = choose_slice_ns(length_ns);
	since_ns = time_floor(window->since_ns - MIN(window->since_ns, MAX(LOOK_BACK_NS, length_ns / 4)),
			      needs.quantum_ns);
	*story = story_new(selection, since_ns, window->until_ns, needs.quantum_ns);
	ret = store_scan(store, selection, &needs, since_ns, window->until_ns, story_add, *story, err);
	if (ret < 0)
		return ret;
	*told = story_finish(*story, window->since_ns);
	return *told ? find_neighbours(store, *story, needs.quantum_ns, arena, err) : 0;
}

/* `report` has settled the window, which may be wider than the one that was asked for. */
static int explain(const struct endpoint_call *call, const struct selection *selection, struct report *report,
		   struct arena *arena, struct error *err)
{
	struct output output = *(struct output *)options_values(call->options, &output_options);
	struct explain_source source = { selection, .command = "kvmstat-agg report" };
	struct coverage window = *report_coverage(report);
	const struct explain_story *told = NULL;
	struct explanation *explanation;
	struct story *story = NULL;
	int ret = window.until_ns ? 0
				  : selection_window(selection, call->now_ns, &window.since_ns,
						     &window.until_ns, err);

	if (ret >= 0)
		ret = find_story(call->store, selection, &window, &story, &told, arena, err);
	if (told && told->until_ns) {
		window.since_ns = MAX(window.since_ns, told->since_ns);
		window.until_ns = MIN(window.until_ns, told->until_ns);
	}
	source.command_end = arena_printf(arena, " --since %s --until %s", time_rfc3339(window.since_ns).text,
					  time_rfc3339(window.until_ns).text);
	explanation = explanation_new(&source);
	if (ret >= 0)
		ret = store_scan(call->store, selection, &explain_needs, window.since_ns, window.until_ns,
				 explanation_add, explanation, err);
	explanation_finish(explanation, told);
	output.aside = call->aside;
	if (ret >= 0)
		explanation_print(call->out, explanation, report,
				  options_values(call->options, &explain_options), &output);
	explanation_free(explanation);
	story_free(story);
	return ret;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct selection *selection = options_values(call->options, &explain_selection_options);
	const struct query query = explain_coverage_query(selection);
	struct arena arena = { 0 };
	struct report *report;
	int ret = store_report(call->store, &query, call->now_ns, call->max_rows, &report, err);

	if (ret < 0)
		return ret;
	ret = explain(call, selection, report, &arena, err);
	report_free(report);
	arena_release(&arena);
	return ret;
}

const struct api_endpoint explain_endpoint = {
	"explain", { &explain_selection_options, &explain_options, &output_options }, NULL, answer
};
