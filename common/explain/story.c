/* story.c: cuts the time of one VM into slices, and tells what changed when its trouble began. */
#include "common/explain/story.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/explain/trouble.h"
#include "common/model/vm_identity.h"
#include "common/model/vm_labels.h"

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

static void add_vm(struct story *story, const struct summary *summary, const struct vm *vm,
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
		add_vm(story, summary, &summary->vms[i], &story->times.items[i]);
	}
	return 0;
}

static void find_trouble(struct story *story, uint64_t window_ns)
{
	struct lost_time *losses = ARENA_NEW(&story->arena, struct lost_time, story->slice_count);

	for (size_t i = 0; i < story->slice_count; i++) {
		const struct story_slice *slice = &story->slices[i];

		losses[i] = lost_time_of(&slice->time, story->since_ns + i * story->slice_ns,
					 slice->length_ns ?: story->slice_ns);
		if (slice->host && lost_time_until_ns(&losses[i]) > window_ns)
			story->result.longest_slice_ns =
				MAX(story->result.longest_slice_ns, losses[i].minutes * NS_PER_MINUTE);
	}
	story->onset = trouble_find(losses, story->slice_count, window_ns, &story->result);
	story->result.host = story->slices[story->onset].host;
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
	const struct story_slice *before =
		story->onset ? slice_from(story, story->onset - MIN(story->onset, NEAR_SLICES + 1), -1)
			     : NULL;
	const struct story_slice *after =
		slice_from(story, MIN(story->onset + NEAR_SLICES - 1, story->slice_count - 1), -1);
	const char *labels =
		before && after ? labels_changes(&before->labels, &after->labels, &story->arena) : NULL;

	if (before && after && strcmp(before->host, after->host)) {
		SAY(story, "It moved from %s to %s then%s%s.", before->host, after->host,
		    labels ? ", and with that " : "", labels ?: "");
		/* With longer slices, "then" is too vague to stand for the time of the move. */
		story->result.move_since_ns = before->latest_ns;
		story->result.move_until_ns =
			story->slice_ns > NS_PER_MINUTE ? 0 : after->latest_ns + story->slice_ns;
	} else if (labels) {
		SAY(story, "Its host changed then: %s.", labels);
	}
}

const struct explain_story *story_finish(struct story *story, uint64_t window_ns)
{
	vm_stays_settle(story->identities);
	for (uint32_t stay = 0; stay < story->stay_count; stay++)
		if (vm_stays_first(story->identities, stay))
			return NULL;
	if (!story->stay_count)
		return NULL;
	find_trouble(story, window_ns);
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
