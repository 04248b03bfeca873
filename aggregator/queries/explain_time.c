/* explain_time.c: chooses the slices of time that stories are made of, and reads them. */
#include "aggregator/queries/explain_time.h"

#include "aggregator/store/vm_history.h"
#include "common/explain/episodes.h"

/* A VM's usual comes from its window and from this much time before, or a quarter of the window if that is
 * more. */
#define LOOK_BACK_NS (6 * NS_PER_HOUR)
/* Of each VM, which allows minutes for a week; and of all together. */
#define MOST_SLICES_OF_VM 15000
#define MOST_SLICES 100000

/* What a scan for stories reads. */
struct slicing {
	struct selection selection; /* narrowed to the hosts that had its VMs */
	struct report_needs needs;  /* its quantum is the slice, or 0 if there are too many VMs */
	uint64_t since_ns;
	size_t vm_count;
};

static int choose_slices(struct store *store, const struct selection *selection, struct range window,
			 struct slicing *out, struct arena *arena, struct error *err)
{
	uint64_t back_ns = MAX(LOOK_BACK_NS, (window.until_ns - window.since_ns) / 4);
	uint64_t since_ns = window.since_ns - MIN(window.since_ns, back_ns);
	struct vm_history history;
	int ret = store_vm_history_of_days(store, selection, (struct range){ since_ns, window.until_ns },
					   arena, &history, err);

	if (ret < 0)
		return ret;
	*out = (struct slicing){ *selection, explain_needs, .vm_count = history.count };
	out->needs.waits = false;
	out->needs.only_totals = true;
	vm_history_narrow(&history, &out->selection, arena);
	for (enum period period = PERIOD_MINUTE; period < PERIOD_COUNT && !out->needs.quantum_ns; period++) {
		uint64_t count = (window.until_ns - since_ns) / period_ns(period) + 1;

		if (count <= MOST_SLICES_OF_VM && count * history.count <= MOST_SLICES)
			out->needs.quantum_ns = period_ns(period);
	}
	out->since_ns = time_floor(since_ns, out->needs.quantum_ns ?: 1);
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

int explain_find_story(struct store *store, const struct selection *selection, struct range window,
		       struct story **story, const struct explain_story **told, struct arena *arena,
		       struct error *err)
{
	struct slicing slicing;
	int ret = choose_slices(store, selection, window, &slicing, arena, err);

	if (ret < 0 || !slicing.vm_count || !slicing.needs.quantum_ns)
		return ret;
	*story = story_new(selection, slicing.since_ns, window.until_ns, slicing.needs.quantum_ns);
	ret = store_scan(store, &slicing.selection, &slicing.needs, slicing.since_ns, window.until_ns,
			 story_add, *story, err);
	if (ret < 0)
		return ret;
	*told = story_finish(*story, window.since_ns);
	return *told ? find_neighbours(store, *story, slicing.needs.quantum_ns, arena, err) : 0;
}

int explain_find_episodes(struct store *store, const struct selection *selection, struct range window,
			  struct explanation *explanation, struct arena *arena, struct error *err)
{
	struct episodes *episodes;
	struct slicing slicing;
	int ret = choose_slices(store, selection, window, &slicing, arena, err);

	/* A window of one slice hides nothing that slices could show. */
	if (ret < 0 || !slicing.vm_count || !slicing.needs.quantum_ns ||
	    window.until_ns - window.since_ns <= slicing.needs.quantum_ns)
		return ret;
	episodes = episodes_new(selection, slicing.since_ns, window.until_ns, slicing.needs.quantum_ns);
	ret = store_scan(store, &slicing.selection, &slicing.needs, slicing.since_ns, window.until_ns,
			 episodes_add, episodes, err);
	episodes_finish(episodes, window.since_ns, explanation);
	episodes_free(episodes);
	return ret;
}
