/* instances.h: which of a recording's tracing instances are read. */
#pragma once

#include "agent/recording/reader.h"

struct instance_candidate {
	const char *name;
	size_t index;	/* the reader's own */
	unsigned types; /* a bit for each type of KVM event in it */
	uint64_t event_count;
};

static inline void instance_candidate_count(struct instance_candidate *candidate, const struct event *event)
{
	candidate->types |= (event->type < TRACE_THREAD_END) << event->type;
	candidate->event_count += event->type < TRACE_THREAD_END;
}

/*
 * Moves those that are to be read to the front, the fullest first, and returns their number. Instances that
 * hold different KVM events complete each other. Of those that hold the same, only the fullest is read.
 * Unless it is the only one, an instance without KVM events is left out, with its losses and its clock.
 */
size_t recording_choose_instances(struct recording *rec, struct instance_candidate *candidates, size_t count);
