/* plan.h: which levels answer a window: the coarsest that is exact, and finer ones at its edges. */
#pragma once

#include "aggregator/store/backend.h"
#include "common/base/keymap.h"

/* A selection tests its names one by one, so a longer list costs a scan more than it spares. */
#define MAX_LISTED_HOSTS 64
/* A VM's presence and its host's measured time come from different readings of the clock. */
#define PRESENCE_SLACK_NS (500 * NS_PER_MS)

/* A part of a window, and the finest period that is left of it: PERIOD_COUNT if nothing is. */
struct stretch {
	struct range range;
	enum period finest;
};

/* What is left of one detail over the whole days around a window. */
struct plan {
	enum detail detail;
	struct stretch *stretches; /* in order, with no gap between them */
	size_t count;
};

/* The hosts that a query is about. Their timelines are read once, and only if they are needed. */
struct fleet {
	const struct selection *selection;
	struct arena *arena;
	struct timeline *timelines; /* of all hosts, selected or not */
	size_t count;
	bool loaded;
	const struct keymap *only_hosts; /* if not NULL, coverage is of no other hosts than these */
};

int fleet_load(struct fleet *fleet, struct store *store, struct range window, struct error *err);
/* Whether the query is about the host during that span, whatever events it measured then. */
bool fleet_has_host(const struct fleet *fleet, const struct timeline *timeline, const struct span *span);

/* The least detail that tells apart all that is selected and needed. */
enum detail plan_detail(const struct selection *selection, const struct report_needs *needs);
/* Its memory comes from the fleet's arena. */
int plan_new(struct plan *plan, struct store *store, enum detail detail, struct fleet *fleet,
	     struct range window, struct error *err);

/* The smallest window around this one whose edges can be told exactly. */
struct range plan_widen(const struct plan *plan, struct range window);
/* The first time from `time_ns` on that can be the edge of a window. */
uint64_t plan_next_edge(const struct plan *plan, uint64_t time_ns);
/* The coarsest period that some part of the window has been reduced to. */
enum period plan_coarsest(const struct plan *plan, struct range window);

/* The part of the window of which nothing is left at this detail; its end is 0 if there is none. */
struct range plan_expired(const struct plan *plan, struct range window);

/* Plans and does a scan, widened to exact edges, within a read that has begun. */
int plan_and_scan(struct store *store, struct scan scan, struct range window, struct error *err);
/* Does the scan, whose level and window are set here, over a window with exact edges. */
int plan_scan(const struct plan *plan, struct store *store, struct scan scan, struct range window,
	      struct error *err);
