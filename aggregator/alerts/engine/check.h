/*
 * check.h: one thing that a rule watches for. It is pure: it is given the summaries of a step, and then
 * told to judge it, and so does the same live and in a backtest.
 */
#pragma once

#include "aggregator/alerts/engine/gauges.h"
#include "aggregator/alerts/engine/tracker.h"
#include "aggregator/store/store.h"

struct step {
	uint64_t start_ns, end_ns;
	bool only_learn; /* it is too old to alert on */

	/* Live only: the hosts that the store knows now, and since when they could have reported. */
	bool live;
	const struct host *hosts;
	size_t host_count;
	uint64_t now_ns, listening_since_ns;
};

struct check;

struct check_ops {
	/* Optional: a check without it needs no summaries. */
	int (*add)(struct check *check, const struct summary *summary, struct error *err);
	/* Raises findings, and gives verdicts on those that there are. */
	void (*judge)(struct check *check, const struct step *step);
	/* Sets the figures, summary and description. The findings come with the worst first. */
	void (*describe)(struct check *check, struct alert *alert, struct finding **findings, size_t count,
			 struct arena *arena);
	/* Optional. Frees all but the check itself. */
	void (*release)(struct check *check);
	/* Optional. Ends every step, after its alerts were described. */
	void (*learn)(struct check *check, const struct step *step);
};

/* The first member of each kind's own struct. */
struct check {
	const struct check_ops *ops;
	const struct rules *rules;
	const struct rule *rule;
	struct tracker tracker; /* its name is the check's: "default/latency/vmexit" */
	struct report_needs needs;
	uint64_t history_ns;	     /* how much of the past it learns from */
	struct baselines *baselines; /* or NULL */
	VECTOR(struct gauge) gauges; /* of the last step */
	bool has_judged;	     /* anything at all, in any step */
	uint64_t fed_until_ns;
	uint64_t behind_since_ns; /* when it began to catch up with history; 0 once it has */
	uint64_t wait_ns;	  /* for stragglers, in the next step */

	/* A stand-in reads nothing until the check of its rule has met a host that needs it. */
	const struct check *woken_by;
	unsigned other_events; /* a bit for each kind that was met on a host with no vmexit */
};

struct checks {
	VECTOR(struct check *) list;
};

/* All that the rules ask for. Borrows `rules`. */
struct checks checks_new(const struct rules *rules);
void checks_release(struct checks *checks);
bool check_is_dormant(const struct check *check);
/* After the step's summaries were added. What fires and what ended is then in the tracker. */
void check_finish_step(struct check *check, const struct step *step);

/* For the kinds: */
struct check *latency_check_new(const struct rule *rule);
struct check *limit_check_new(const struct rule *rule, const struct limit *limit);
struct check *silent_check_new(const struct rule *rule);
struct check *lossy_check_new(const struct rule *rule);
bool check_has_host(const struct check *check, const char *host_group, const char *host,
		    const struct labels *labels);

/* In describe.c. The first takes the check as its context. */
alert_describer check_describe;
/* "VM db-05 on hv05", "hv05", "12 hosts of prod" */
const char *alert_place(const struct alert *alert, struct arena *arena);
/* "hv05 (4.9x), hv02 (2.0x) and 3 more", with each value as `show` puts it. */
const char *findings_list(const struct alert *alert, struct finding *const *findings, size_t count,
			  const char *(*show)(const struct check *, double, struct arena *),
			  const struct check *check, struct arena *arena);
