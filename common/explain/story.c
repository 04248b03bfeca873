/* story.c: finds the stretch of time in which one VM lost more than usual. */
#include "common/explain/story.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/model/vm_identity.h"
#include "common/model/vm_labels.h"
#include "common/model/working_time.h"

#define LEAST_USUAL_SLICES 5
/* Trouble is a loss of this many times the usual share, and this share of the working time besides. */
#define TROUBLE_FACTOR 1.5
#define TROUBLE_MARGIN 0.02
/* A quiet guest's share rises as caches cool, so the excess must also reach this share of the time. */
#define LEAST_EXCESS_OF_TIME 0.005
/* A change belongs to the start of the trouble if it is within this many slices of it. */
#define NEAR_SLICES 2
#define NEIGHBOURS_NAMED 3

struct story_slice {
	struct working_time time;
	/* Where the VM was at the slice's end; NULL if there is no data. */
	const char *host;
	struct labels labels;
	uint64_t latest_ns;
	uint64_t length_ns; /* more than that of other slices where only a longer rollup is left */
};

struct story {
	const struct selection *selection;
	uint64_t since_ns, slice_ns;
	struct story_slice *slices;
	size_t slice_count, onset;
	struct arena arena;
	struct vm_stays *identities;
	uint32_t stay_count;
	VECTOR(struct working_time) times;
	struct explain_story result;

	struct keymap neighbours;
	VECTOR(uint64_t) first_seen_ns; /* of each of those */
	struct strings neighbour_names;
	uint64_t host_seen_ns;
};

struct story *story_new(const struct selection *selection, uint64_t since_ns, uint64_t until_ns,
			uint64_t slice_ns)
{
	struct story *story = xcalloc(1, sizeof(*story));

	*story = (struct story){ selection,
				 since_ns,
				 slice_ns,
				 .slice_count = (until_ns - since_ns) / slice_ns + 1,
				 .identities = vm_stays_new(),
				 .host_seen_ns = UINT64_MAX };
	story->slices = ARENA_NEW(&story->arena, struct story_slice, story->slice_count);
	return story;
}

void story_free(struct story *story)
{
	if (!story)
		return;
	vm_stays_free(story->identities);
	keymap_release(&story->neighbours);
	arena_release(&story->arena);
	free(story->times.items);
	free(story->first_seen_ns.items);
	free(story);
}

static void note_place(struct story *story, struct story_slice *slice, const struct summary *summary)
{
	const struct story_slice *before = slice->host || slice == story->slices ? slice : slice - 1;

	if (slice->host && summary->start_ns < slice->latest_ns)
		return;
	slice->latest_ns = summary->start_ns;
	slice->labels = labels_equal(&before->labels, &summary->labels)
				? before->labels
				: labels_copy(&summary->labels, &story->arena);
	slice->host = before->host && !strcmp(before->host, summary->host)
			      ? before->host
			      : arena_strdup(&story->arena, summary->host);
}

void story_add_vm(struct story *story, const struct summary *summary, const struct vm *vm,
		  const struct working_time *time)
{
	size_t index = (summary->start_ns - MIN(summary->start_ns, story->since_ns)) / story->slice_ns;
	struct story_slice *slice = &story->slices[MIN(index, story->slice_count - 1)];
	uint32_t stay = vm_stays_add(story->identities, summary, vm, 0);

	story->stay_count = MAX(story->stay_count, stay + 1);
	slice->length_ns = MAX(slice->length_ns, MAX(summary->length_ns, story->slice_ns));
	working_time_merge(&slice->time, time);
	note_place(story, slice, summary);
}

int story_add(void *context, const struct summary *summary, struct error *err)
{
	struct story *story = context;
	bool has_times = false;

	if (!selection_has_host(story->selection, summary->host_group, summary->host, &summary->labels))
		return 0;
	for (size_t i = 0; i < summary->vm_count; i++) {
		if (!selection_has_vm(story->selection, &summary->vms[i]))
			continue;
		if (!has_times)
			working_times_of(summary, VECTOR_RESERVE(&story->times, summary->vm_count));
		has_times = true;
		story_add_vm(story, summary, &summary->vms[i], &story->times.items[i]);
	}
	return 0;
}

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/*
 * The lower quartile, which trouble does not move until it fills three quarters of the time. Only slices that
 * were measured as the latest was can be compared with it.
 */
static void find_usual(struct story *story, enum overhead_basis basis)
{
	double *percents = ARENA_NEW(&story->arena, double, story->slice_count);
	size_t count = 0;

	for (size_t i = 0; i < story->slice_count; i++)
		if (working_time_basis(&story->slices[i].time) == basis &&
		    working_time_ns(&story->slices[i].time))
			percents[count++] = working_time_percent_overhead(&story->slices[i].time);
	qsort(percents, count, sizeof(*percents), ascending);
	story->result.has_usual = count >= LEAST_USUAL_SLICES;
	story->result.usual_percent = percents[count / 4];
}

/* How far a slice is beyond what would be no trouble. One without data neither adds to trouble nor ends it.
 */
static double excess_ns(const struct story *story, size_t index, enum overhead_basis basis)
{
	const struct working_time *time = &story->slices[index].time;
	double allowed = TROUBLE_FACTOR * story->result.usual_percent / 100 + TROUBLE_MARGIN;

	if (working_time_basis(time) != basis)
		return 0;
	return (double)working_time_overhead_ns(time) + (double)time->stopped_ns -
	       MAX(allowed * (double)working_time_ns(time),
		   LEAST_EXCESS_OF_TIME * (double)story->slices[index].length_ns);
}

/* The run of slices with the largest sum of excess, counting only what lies from `first` on. */
static void find_trouble(struct story *story, size_t first, enum overhead_basis basis)
{
	size_t start = first, best_start = 0, best_end = 0;
	double sum_ns = 0, best_ns = 0;
	struct working_time time = { 0 };

	for (size_t i = first; i < story->slice_count; i++) {
		if (sum_ns <= 0) {
			start = i;
			sum_ns = 0;
		}
		sum_ns += excess_ns(story, i, basis);
		if (sum_ns > best_ns) {
			best_ns = sum_ns;
			best_start = start;
			best_end = i + 1;
		}
	}
	if (best_ns < LEAST_EXCESS_OF_TIME * (double)((best_end - best_start) * story->slice_ns) || !best_end)
		return;
	while (best_start && best_start <= first && excess_ns(story, best_start - 1, basis) > 0)
		best_start--;
	story->onset = best_start;
	story->result.since_ns = story->since_ns + best_start * story->slice_ns;
	story->result.until_ns =
		story->since_ns + (best_end - 1) * story->slice_ns + story->slices[best_end - 1].length_ns;
	for (size_t i = best_start; i < best_end; i++)
		working_time_merge(&time, &story->slices[i].time);
	story->result.percent = working_time_percent_overhead(&time);
	story->result.percent_stopped = working_time_percent_stopped(&time);
	story->result.excess_ns = best_ns;
	story->result.host = story->slices[best_start].host;
}

#define SAY(story, ...) \
	strings_add(&(story)->result.changes, arena_printf(&(story)->arena, __VA_ARGS__), &(story)->arena)

/* The nearest slice with data from `index` on, in the direction of `step`; or NULL. */
static const struct story_slice *slice_from(const struct story *story, size_t index, int step)
{
	for (; index < story->slice_count; index += step)
		if (story->slices[index].host)
			return &story->slices[index];
	return NULL;
}

static void find_changes(struct story *story)
{
	const struct story_slice *old =
		story->onset ? slice_from(story, story->onset - MIN(story->onset, NEAR_SLICES + 1), -1)
			     : NULL;
	const struct story_slice *new =
		slice_from(story, MIN(story->onset + NEAR_SLICES - 1, story->slice_count - 1), -1);
	const char *labels = old && new ? labels_changes(&old->labels, &new->labels, &story->arena) : NULL;

	if (old && new &&strcmp(old->host, new->host)) {
		SAY(story, "It moved from %s to %s then%s%s.", old->host, new->host,
		    labels ? ", and with that " : "", labels ?: "");
		/* With longer slices, "then" is too vague to stand for the time of the move. */
		story->result.move_since_ns = old->latest_ns;
		story->result.move_until_ns =
			story->slice_ns > NS_PER_MINUTE ? 0 : new->latest_ns + story->slice_ns;
	} else if (labels) {
		SAY(story, "Its host changed then: %s.", labels);
	}
}

const struct explain_story *story_finish(struct story *story, uint64_t window_ns)
{
	const struct story_slice *latest = slice_from(story, story->slice_count - 1, -1);
	enum overhead_basis basis;

	vm_stays_settle(story->identities);
	for (uint32_t stay = 0; stay < story->stay_count; stay++)
		if (vm_stays_first(story->identities, stay))
			return NULL;
	if (!latest)
		return NULL;
	basis = working_time_basis(&latest->time);
	find_usual(story, basis);
	if (story->result.has_usual)
		find_trouble(story, (window_ns - story->since_ns) / story->slice_ns, basis);
	if (story->result.until_ns)
		find_changes(story);
	return &story->result;
}

const char *story_onset_host(const struct story *story, uint64_t *since_ns, uint64_t *until_ns)
{
	if (!story->result.until_ns)
		return NULL;
	*since_ns = story->result.since_ns - MIN(story->result.since_ns, (NEAR_SLICES + 1) * story->slice_ns);
	*until_ns = story->result.since_ns + NEAR_SLICES * story->slice_ns;
	return story->slices[story->onset].host;
}

int story_add_neighbours(void *context, const struct summary *summary, struct error *err)
{
	struct story *story = context;

	if (strcmp(summary->host, story->slices[story->onset].host))
		return 0;
	story->host_seen_ns = MIN(story->host_seen_ns, summary->start_ns);
	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		uint32_t number;

		if (selection_has_vm(story->selection, vm))
			continue;
		number = vm_number(&story->neighbours, vm);
		if (number == story->first_seen_ns.count) {
			*VECTOR_PUSH(&story->first_seen_ns) = summary->start_ns;
			strings_add(&story->neighbour_names, arena_strdup(&story->arena, vm->name),
				    &story->arena);
		}
		/* Its labels may come a little after it. */
		if (vm->labels.count)
			story->neighbour_names.items[number] =
				arena_strdup(&story->arena, vm_full_name(vm, &story->arena));
		story->first_seen_ns.items[number] =
			MIN(story->first_seen_ns.items[number], summary->start_ns);
	}
	return 0;
}

void story_finish_neighbours(struct story *story)
{
	struct strings names = { 0 };
	size_t count = 0;

	for (uint32_t i = 0; i < story->first_seen_ns.count; i++)
		if (story->first_seen_ns.items[i] >=
			    time_floor(story->host_seen_ns, story->slice_ns) + story->slice_ns &&
		    count++ < NEIGHBOURS_NAMED)
			strings_add(&names, story->neighbour_names.items[i], &story->arena);
	if (count)
		SAY(story, "%s%s arrived on %s then.", text_join(&story->arena, &names, ", "),
		    count > names.count ? arena_printf(&story->arena, " and %zu more", count - names.count)
					: "",
		    story->slices[story->onset].host);
}
