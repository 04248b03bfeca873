/*
 * story.h: follows one VM through time, to tell what it usually loses, when it lost more, and what changed
 * then.
 *
 * story_new, then story_add for each summary of the window and of some time before it, then story_finish.
 */
#pragma once

#include "common/explain/explain.h"

struct story;

/* Time is cut into slices of `slice_ns` from `since_ns` on. Borrows `selection`. */
struct story *story_new(const struct selection *selection, uint64_t since_ns, uint64_t until_ns,
			uint64_t slice_ns);
void story_free(struct story *story);
/* A summary_visitor. */
int story_add(void *story, const struct summary *summary, struct error *err);
/* NULL unless the selection held exactly one VM. Only trouble that lasted beyond `window_ns` counts. */
const struct explain_story *story_finish(struct story *story, uint64_t window_ns);

/*
 * If there was trouble: the host on which it began, and the times between which to look for new neighbours.
 * Give story_add_neighbours all of that host's summaries for that time, and then call
 * story_finish_neighbours.
 */
const char *story_onset_host(const struct story *story, uint64_t *since_ns, uint64_t *until_ns);
int story_add_neighbours(void *story, const struct summary *summary, struct error *err);
void story_finish_neighbours(struct story *story);
