/* explain_time.h: follows the VMs of an explanation through its window, and through some time before it. */
#pragma once

#include "aggregator/store/store.h"
#include "common/explain/episodes.h"
#include "common/explain/story.h"

/* `*told` stays NULL unless the selection is of one VM. The caller frees `*story`. */
int explain_find_story(struct store *store, const struct selection *selection, struct range window,
		       struct story **story, const struct explain_story **told, struct arena *arena,
		       struct error *err);
/*
 * Once the explanation of `episodes` has had all of the window: gives `episodes` the time before the window,
 * and the finer data that it asks for.
 */
int explain_follow_episodes(struct store *store, const struct selection *selection, struct range window,
			    struct episodes *episodes, struct arena *arena, struct error *err);
/* Then gives the explanation the episodes, and the causes of the worst. It borrows from `arena`. */
int explain_tell_episodes(struct store *store, const struct selection *selection, struct range window,
			  struct episodes *episodes, struct explanation *explanation, struct arena *arena,
			  struct error *err);
