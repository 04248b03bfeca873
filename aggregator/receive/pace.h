/*
 * pace.h: hands out turns for backlog, so that however many agents return at once, their backlogs take
 * half of the time that live summaries leave over. The other half is for reports.
 */
#pragma once

#include "common/base/times.h"

/* It starts zeroed. */
struct pace {
	uint64_t next_turn_ns;
};

/* Turns that are already promised move back by the time that live summaries took. */
static inline void pace_note_live(struct pace *pace, uint64_t work_ns, uint64_t now_ns)
{
	if (pace->next_turn_ns > now_ns)
		pace->next_turn_ns = MIN(pace->next_turn_ns + work_ns, now_ns + NS_PER_MINUTE);
}

/* How long the sender of a backlog summary that took `work_ns` is to pause. Never 0. */
static inline uint64_t pace_next_pause_ns(struct pace *pace, uint64_t work_ns, uint64_t now_ns)
{
	pace->next_turn_ns = MIN(MAX(pace->next_turn_ns, now_ns) + 2 * work_ns + 1, now_ns + NS_PER_MINUTE);
	return pace->next_turn_ns - now_ns;
}
