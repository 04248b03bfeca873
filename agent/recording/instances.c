/* instances.c: which of a recording's tracing instances are read. */
#include "agent/recording/instances.h"

#include <stdlib.h>

static int fullest_first(const void *a, const void *b)
{
	const struct instance_candidate *one = a, *other = b;

	return COMPARE(other->event_count, one->event_count) ?: COMPARE(one->index, other->index);
}

size_t recording_choose_instances(struct recording *rec, struct instance_candidate *candidates, size_t count)
{
	unsigned taken = 0;
	size_t chosen = 0;

	qsort(candidates, count, sizeof(*candidates), fullest_first);
	for (size_t i = 0; i < count && (count == 1 || candidates[i].types); i++) {
		if (candidates[i].types & taken) {
			recording_note(rec,
				       "The instance '%s' is left out: '%s' holds KVM events of the same "
				       "kinds, and no fewer.",
				       candidates[i].name, candidates[0].name);
			continue;
		}
		taken |= candidates[i].types;
		candidates[chosen++] = candidates[i];
	}
	return chosen;
}
