/*
 * timeline.h: when each host reported, as runs of quanta. Coverage is worked out from these alone, so it
 * costs the same over a month as over a minute, and outlives the detail.
 */
#pragma once

#include "common/base/times.h"
#include "common/model/summary.h"
#include "common/report/selection.h"

/* What a host was at some time. A backend hands out one pointer for all equal profiles. */
struct profile {
	const char *host_group;
	struct labels labels;
	unsigned events;
	uint32_t id; /* the backend's own number for it; distinct among those that it hands out */
};

/* Where a span's data came from, which decides whether more was due after it. Stores keep these numbers. */
enum origin {
	ORIGIN_IMPORT,	/* due for as long as the group's other imported hosts go on */
	ORIGIN_AGENT,	/* due until now */
	ORIGIN_ENDED,	/* a replay, or a host that was forgotten: nothing more was due */
	ORIGIN_STOPPED, /* an agent's last before a clean stop: due for STOP_GRACE_NS more */
	ORIGIN_RETIRED, /* the same, of an agent that ran with --ephemeral: nothing more was due */
	ORIGIN_COUNT
};

/* How long a host that stopped cleanly is still expected, as for a reboot. */
#define STOP_GRACE_NS (30 * NS_PER_MINUTE)

extern const char *const origin_names[ORIGIN_COUNT];

static inline bool origin_is_agent(enum origin origin)
{
	return origin == ORIGIN_AGENT || origin == ORIGIN_STOPPED || origin == ORIGIN_RETIRED;
}

/* Quanta of one length with no gap between them. An empty span is a mark: lost quanta began there. */
struct span {
	uint64_t since_ns, until_ns, quantum_ns;
	/* The earliest time from which the retention of any of its quanta counts. */
	uint64_t fresh_ns;
	const struct profile *profile;
	enum origin origin;
	bool rolled_up; /* it came as a rollup, so the identities of its summaries are unknown */
};

static inline bool span_is_mark(const struct span *span)
{
	return span->since_ns == span->until_ns;
}

struct timeline {
	const char *host;
	struct span *spans; /* by since_ns. They may overlap. */
	size_t count;
};

/* By content; 0 if they are equal. */
int profile_compare(const struct profile *a, const struct profile *b);
/* Whether the summary has its group, labels and events. */
bool profile_describes(const struct profile *profile, const struct summary *summary);
/* Whether the selection has the host while it has this profile. Events do not count. */
static inline bool profile_is_selected(const struct profile *profile, const char *host,
				       const struct selection *selection)
{
	return selection_has_host(selection, profile->host_group, host, &profile->labels);
}

/* For qsort. */
int span_by_start(const void *a, const void *b);
int timeline_by_host(const void *a, const void *b);
/* The span's quanta that start between the two times; an empty span if there are none. */
struct span span_clip(struct span span, uint64_t since_ns, uint64_t until_ns);
/* Whether some quantum, by its start and length, is in both. */
bool span_shares_quanta(const struct span *a, const struct span *b);
/* Until when quanta were due if nothing follows the span; UINT64_MAX if its origin sets no end. */
uint64_t span_due_until_ns(const struct span *span);
/* Whether `a`, and not `b`, is the one that a gap after both would follow. */
bool span_reaches_further(const struct span *a, const struct span *b);
/* Whether the two would be one span if they touched. */
bool span_is_like(const struct span *a, const struct span *b);
/* Joins the spans that can be joined, and sorts them. */
void timeline_normalize(struct timeline *timeline);

/* Whether a time is too far after `now_ns` for any clock that is right. */
static inline bool is_dated_ahead(uint64_t time_ns, uint64_t now_ns)
{
	return time_ns > now_ns && time_ns - now_ns > 5 * NS_PER_MINUTE;
}

/*
 * `last` is the span that reaches furthest before a gap. The final gap has an `until_ns` of UINT64_MAX.
 * Spans that are dated ahead end no gap: nothing was due up to them.
 */
typedef void gap_visitor(void *context, const struct span *last, uint64_t until_ns);
void timeline_each_gap(const struct timeline *timeline, uint64_t now_ns, gap_visitor *visit, void *context);
/* The whole quanta that were due between its spans. */
uint64_t timeline_missing_quanta(const struct timeline *timeline, uint64_t now_ns);
