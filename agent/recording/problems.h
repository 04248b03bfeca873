/* problems.h: says what was wrong with a recording that has been read, and how to make a better one. */
#pragma once

#include "agent/recording/reader.h"

/* What a pass came across. */
struct pass_facts {
	unsigned event_types;	/* a bit for each enum event_type */
	unsigned sampled_kinds; /* a bit for each kind that had a sample, within the span asked for or not */
	uint64_t first_ns, last_ns;
	bool span_is_empty;	/* --since and --until leave nothing of it */
	bool has_unknown_exits; /* of no instruction set that is known */
	bool gaps_came_late;
};

/* Adds notes to `rec`, and fails if it was damaged or of no use for `kinds`. */
int recording_report_problems(struct recording *rec, unsigned kinds, const struct pass_facts *found,
			      struct error *err);
