/* host_state.h: when a host is silent, and the state that `hosts` and /metrics show for it. */
#pragma once

#include "aggregator/store/store.h"

/* No host is silent before this many of its quanta have passed, so it may miss two. */
#define SILENT_QUANTA 3

/* How long a host may go without reporting, if that is more than SILENT_QUANTA. */
struct silence_limits {
	uint64_t listening_since_ns; /* time before this does not count: no aggregator could be reached */
	uint64_t running_ns;	     /* the least that any host is allowed */
	uint64_t stopped_ns;	     /* the least for one whose agent shut down cleanly */
	uint64_t early_ns;	     /* takes this much off the allowance, but no more than a third of it */
};

/* A host that is retired, or known only from replays and imports, is never silent. */
bool host_is_silent(const struct host *host, const struct silence_limits *limits, uint64_t now_ns);

/* From the least to the most urgent. Where several hold of a host that is reporting, it has the last. */
enum host_state {
	HOST_HISTORY, /* known only from replays and imports */
	HOST_RETIRED, /* it was forgotten, or its ephemeral agent shut down cleanly */
	HOST_OK,
	HOST_STOPPED, /* its agent shut down cleanly */
	HOST_SKEWED,  /* its clock is wrong */
	HOST_LOSSY,   /* host_shows_loss held within the last few minutes */
	HOST_CLONED,  /* two agents report under its name */
	HOST_SILENT,  /* its agent is overdue */
	HOST_STATE_COUNT
};

extern const char *const host_state_names[HOST_STATE_COUNT];

enum host_state host_state(const struct host *host, uint64_t now_ns);

/* Whether somebody should look at such a host. */
static inline bool host_state_is_trouble(enum host_state state)
{
	return state > HOST_STOPPED;
}

/*
 * Whether a live summary lacks a high share of its events or exits, or its agent has given up summaries since
 * it was as in `before`. That and `status` may be NULL.
 */
bool host_shows_loss(const struct host *before, const struct summary *summary,
		     const struct agent_status *status);
