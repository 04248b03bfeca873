/* explain_time.c: chooses the slices of time that stories are made of, and reads them. */
#include "aggregator/queries/explain_time.h"

#include "aggregator/queries/explain_vms.h"
#include "aggregator/store/range.h"
#include "aggregator/store/vm_history.h"

/* A VM's usual comes from the window and this much time before it; or a quarter of the window, if more. */
#define LOOK_BACK_NS (6 * NS_PER_HOUR)
/* The slices that a story may have: enough for a week of minutes. */
#define MOST_SLICES 15000

static uint64_t look_back_ns(struct range window)
{
	return MIN(window.since_ns, MAX(LOOK_BACK_NS, (window.until_ns - window.since_ns) / 4));
}

static struct report_needs totals_by(uint64_t slice_ns)
{
	struct report_needs needs = explain_needs;

	needs.waits = false;
	needs.only_totals = true;
	needs.quantum_ns = slice_ns;
	return needs;
}

/* It is 0 if even days are too many. */
static uint64_t choose_slice_ns(uint64_t length_ns)
{
	for (enum period period = PERIOD_MINUTE; period < PERIOD_COUNT; period++)
		if (length_ns / period_ns(period) < MOST_SLICES)
			return period_ns(period);
	return 0;
}

static int find_neighbours(struct store *store, struct story *story, uint64_t slice_ns, struct arena *arena,
			   struct error *err)
{
	const struct report_needs needs = {
		.hosts = true, .vms = true, .quantum_ns = slice_ns, .only_totals = true
	};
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

static int read_story(struct store *store, const struct selection *selection, struct range window,
		      struct story **story, const struct explain_story **told, struct arena *arena,
		      struct error *err)
{
	struct range range = { window.since_ns - look_back_ns(window), window.until_ns };
	const struct report_needs needs = totals_by(choose_slice_ns(range.until_ns - range.since_ns));
	struct selection narrowed = *selection;
	struct vm_history history;
	int ret = store_vm_history_of_days(store, selection, range, arena, &history, err);

	if (ret < 0 || !history.count || !needs.quantum_ns)
		return ret;
	vm_history_narrow(&history, &narrowed, arena);
	range.since_ns = time_floor(range.since_ns, needs.quantum_ns);
	story_free(*story);
	*story = story_new(selection, range.since_ns, range.until_ns, needs.quantum_ns);
	ret = store_scan(store, &narrowed, &needs, range.since_ns, range.until_ns, story_add, *story, err);
	*told = ret < 0 ? NULL : story_finish(*story, window.since_ns);
	return *told ? find_neighbours(store, *story, needs.quantum_ns, arena, err) : ret;
}

/* Narrows `range` to the worst episode within it. Returns 1, or 0 if there is none. */
static int find_episode(struct store *store, const struct selection *selection, struct range *range,
			struct arena *arena, struct error *err)
{
	struct explanation *explanation = explanation_new(&(struct explain_source){ selection });
	struct episodes *episodes = explanation_follow(explanation, range->since_ns, range->until_ns);
	const struct report_needs needs = totals_by(0);
	const struct episode *found = NULL;
	size_t count = 0;
	int ret = store_scan(store, selection, &needs, range->since_ns, range->until_ns, explanation_add,
			     explanation, err);

	if (ret >= 0)
		ret = explain_follow_episodes(store, selection, *range, episodes, arena, err);
	if (ret >= 0)
		found = episodes_finish(episodes, &count);
	if (count)
		*range = range_intersect(*range,
					 (struct range){ found->story.since_ns, found->story.until_ns });
	explanation_free(explanation);
	return ret < 0 ? ret : count > 0;
}

int explain_find_story(struct store *store, const struct selection *selection, struct range window,
		       struct story **story, const struct explain_story **told, struct arena *arena,
		       struct error *err)
{
	int ret = read_story(store, selection, window, story, told, arena, err);

	if (ret < 0 || !*told || (*told)->until_ns || (*told)->longest_slice_ns <= NS_PER_MINUTE)
		return ret;
	/* Hours showed nothing, but may hide a few bad minutes. */
	ret = find_episode(store, selection, &window, arena, err);
	return ret <= 0 ? ret : read_story(store, selection, window, story, told, arena, err);
}

/* Reads what is worth it of the days or hours (`period`) by the next shorter period. */
static int reread_finer(struct store *store, const struct selection *selection, enum period period,
			struct episodes *episodes, struct arena *arena, struct error *err)
{
	const struct report_needs needs = totals_by(period_ns(period - 1));
	size_t count;
	const struct reread *rereads =
		episodes_to_reread(episodes, period_ns(period), needs.quantum_ns, &count);
	int ret = 0;

	for (const struct reread *reread = rereads; reread < rereads + count && ret >= 0; reread++) {
		struct selection narrowed = *selection;

		if (reread->host)
			narrowed.hosts = strings_of(selection_literal(reread->host, arena), arena);
		episodes_expect(episodes, reread->host);
		ret = store_scan(store, &narrowed, &needs, reread->since_ns, reread->until_ns, episodes_add,
				 episodes, err);
	}
	return ret;
}

int explain_follow_episodes(struct store *store, const struct selection *selection, struct range window,
			    struct episodes *episodes, struct arena *arena, struct error *err)
{
	const struct strings hosts = episodes_settle(episodes);
	uint64_t back_ns = look_back_ns(window);
	/* Whole rollups are the cheapest to read, and are enough to tell what is usual. */
	const struct report_needs needs = totals_by(back_ns > NS_PER_DAY ? NS_PER_DAY : NS_PER_HOUR);
	struct selection narrowed = *selection;
	int ret;

	if (!hosts.count)
		return 0;
	vm_history_narrow_to_hosts(&narrowed, &hosts, arena);
	ret = store_scan(store, &narrowed, &needs, time_floor(window.since_ns - back_ns, needs.quantum_ns),
			 time_floor(window.since_ns, needs.quantum_ns), episodes_add, episodes, err);
	for (enum period period = PERIOD_DAY; period > PERIOD_MINUTE && ret >= 0; period--)
		ret = reread_finer(store, &narrowed, period, episodes, arena, err);
	return ret;
}

static int find_cause(struct store *store, const struct selection *selection, struct range window,
		      struct episode *episode, struct arena *arena, struct error *err)
{
	struct range range =
		range_intersect(window, (struct range){ episode->story.since_ns, episode->story.until_ns });
	struct selection its = *selection;
	const struct explain_source source = { &its, .is_worse = true, .command = "", .command_end = "" };
	const struct explain_finding *first;
	struct explanation *explanation;
	size_t count;
	int ret;

	its.hosts = strings_of(selection_literal(episode->story.host, arena), arena);
	its.vms = strings_of(selection_vm_literal(&episode->vm, arena), arena);
	explanation = explanation_new(&source);
	ret = store_scan_widened(store, &its, &explain_needs, range, explanation_add, explanation, err);
	explanation_finish(explanation, NULL);
	if (ret >= 0)
		ret = name_blamed_neighbours(store, explanation, range, arena, err);
	first = explanation_findings(explanation, &count);
	if (count) {
		episode->cause = first->cause;
		episode->culprit = first->culprit ? arena_strdup(arena, first->culprit) : NULL;
		episode->what = arena_strdup(arena, first->what);
	}
	explanation_free(explanation);
	return ret;
}

int explain_tell_episodes(struct store *store, const struct selection *selection, struct range window,
			  struct episodes *episodes, struct explanation *explanation, struct arena *arena,
			  struct error *err)
{
	size_t count;
	struct episode *found = episodes_finish(episodes, &count);
	int ret = 0;

	explanation_set_longest_slice(explanation, episodes_longest_slice_ns(episodes));
	for (size_t i = 0; i < count && ret >= 0; i++) {
		if (i < EXPLAIN_TOLD_EPISODES)
			ret = find_cause(store, selection, window, &found[i], arena, err);
		explanation_add_episode(explanation, &found[i]);
	}
	return ret;
}
