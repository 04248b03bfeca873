/* explain_time.h: follows the VMs of an explanation through its window, and through some time before it. */
#pragma once

#include "aggregator/store/store.h"
#include "common/explain/story.h"

/* `*told` stays NULL unless the selection is of one VM. The caller frees `*story`. */
int explain_find_story(struct store *store, const struct selection *selection, struct range window,
		       struct story **story, const struct explain_story **told, struct arena *arena,
		       struct error *err);
/* For a selection of several VMs, such as those of a tenant: gives the explanation their episodes. */
int explain_find_episodes(struct store *store, const struct selection *selection, struct range window,
			  struct explanation *explanation, struct arena *arena, struct error *err);
